package records

import (
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/random"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// RunsOf reads the latest of a project's direct runs that meet the conditions, oldest first.
func RunsOf(into *[]Task, project string, conds ...driver.Cond) Part {
	where := append([]driver.Cond{driver.Is(driver.Run, true), driver.Is(driver.Project, project)}, conds...)
	const maxRuns = 10_000
	newest := Some(into, driver.Select{Where: where, OrderBy: driver.Order, Descending: true, Limit: maxRuns})
	return Part{newest.selects, func(found [][]driver.Record) {
		newest.fill(found)
		slices.Reverse(*into)
	}}
}

// UnfinishedRun is the condition for a run that is running or frozen.
func UnfinishedRun() driver.Cond {
	return driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: []string{driver.InProgress, string(fleet.Frozen)}}
}

// StartRun records a run: a task that is born claimed and never handed on.
func (tx *Tx) StartRun(a *Agent, project string, loop int) Task {
	t := tx.newRun(a, project, loop)
	tx.saveTask(&t)
	tx.changeTo(&t).LinkTo = a.Name
	return t
}

func (tx *Tx) newRun(a *Agent, project string, loop int) Task {
	tx.SaveAgent(a)
	tx.changeTo(a) // linking locks the agent, so it has to take its place in the order
	return Task{Own: true, IsRun: true, Loop: loop, Order: tx.Now.UnixNano(), Task: fleet.Task{
		ID: random.ID(), Type: "run", Description: fmt.Sprintf("run of %s in %s, loop %d", a.Name, project, loop),
		Status: fleet.InProgress, Project: project, ClaimedBy: a.Name, CreatedAt: tx.Now, ClaimedAt: tx.Now, Token: 1,
	}}
}

// CompleteRun ends the agent's latest running run; runs are its runs in the
// project, oldest first. A late completion leaves a run frozen, and one with
// no start records a run of no length.
func (tx *Tx) CompleteRun(a *Agent, project string, runs []Task, status fleet.TaskStatus) Task {
	for _, run := range slices.Backward(runs) {
		switch run.Status {
		case fleet.Frozen:
			return run
		case fleet.InProgress:
			tx.EndRun(&run, status)
			return run
		}
	}
	run := tx.newRun(a, project, 0)
	tx.finish(&run, status)
	return run
}

// EndRun ends a running run, or freezes it if it is too late.
func (tx *Tx) EndRun(t *Task, status fleet.TaskStatus) {
	switch {
	case t.Status != fleet.InProgress:
	case tx.Overdue(t):
		tx.Freeze(t)
	default:
		tx.dropClaim(t)
		tx.finish(t, status)
	}
}

// Overdue reports whether a held task or run is past its timeout.
func (v View) Overdue(t *Task) bool {
	timeout := t.Timeout(v.Policy)
	return t.Status == fleet.InProgress && timeout > 0 && !t.ClaimedAt.IsZero() && v.Now.Sub(t.ClaimedAt) > timeout
}

// Freeze marks an overdue run. Its problem stays open until the run is reset, which the policy may do at once.
func (tx *Tx) Freeze(t *Task) {
	timeout := t.Timeout(tx.Policy)
	detail := fmt.Sprintf("the run of %s in %s (loop %d) is frozen: %s", t.ClaimedBy, t.Project, t.Loop, Overran(timeout))
	if tx.Policy.AutoResetFrozen {
		tx.ResetRun(t, &Problem{})
		tx.Record(fleet.CodeTaskTimeout, fleet.Critical, t.ID, fleet.Action, detail+"; the policy has reset it")
		return
	}
	tx.markFrozen(t)
	tx.saveTask(t)
	tx.Raise(&Problem{}, Finding{
		Code: fleet.CodeTaskTimeout, Severity: fleet.Critical, Subject: t.ID,
		Detail: detail + ". To reset it: lubdub run reset " + human.Quote(t.Project),
	})
}

func (tx *Tx) markFrozen(t *Task) {
	t.TimeoutSeconds = t.Timeout(tx.Policy).Seconds() // the policy may change before anyone asks
	t.Status, t.FrozenAt, t.EndedAt, t.Own = fleet.Frozen, tx.Now, tx.Now, true
	tx.dropClaim(t)
}

// ResetRun ends a run that is frozen or overdue, and resolves its problem.
func (tx *Tx) ResetRun(t *Task, problem *Problem) {
	if t.Status == fleet.InProgress {
		tx.markFrozen(t)
	}
	tx.finish(t, fleet.ResetAfterTimeout)
	tx.Resolve(problem, "the run was reset")
}

// Run returns a run as callers see it.
func (v View) Run(t *Task) fleet.Run {
	end := v.Now
	if !t.CompletedAt.IsZero() {
		end = t.CompletedAt
	}
	return fleet.Run{
		ID: t.ID, Project: t.Project, Agent: t.ClaimedBy, Loop: t.Loop, Status: t.Status,
		StartedAt: t.ClaimedAt, EndedAt: t.CompletedAt, FrozenAt: t.FrozenAt,
		ElapsedSeconds: max(end.Sub(t.ClaimedAt), time.Duration(0)).Seconds(), TimeoutSeconds: t.Timeout(v.Policy).Seconds(),
		Overdue: t.Status == fleet.Frozen || v.Overdue(t),
	}
}

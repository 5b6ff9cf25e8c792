package records

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// RunsOf reads the latest of a project's direct runs that meet the conditions, oldest first.
func RunsOf(into *[]Task, project string, conds ...driver.Cond) Part {
	where := append([]driver.Cond{driver.Is(driver.Run, true), driver.Is(driver.Project, project)}, conds...)
	const maxRuns = 10_000
	newest := Some(into, driver.Select{Where: where, OrderBy: driver.Order, Descending: true, Limit: maxRuns})
	return Part{newest.Selects, func(found [][]driver.Record) {
		newest.Fill(found)
		slices.Reverse(*into)
	}}
}

// UnfinishedRun is the condition for a run that is running or frozen.
func UnfinishedRun() driver.Cond {
	return driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: []string{driver.InProgress, string(fleet.Frozen)}}
}

// LastEndedRun reads the run of an agent in a project that ended last, if any.
func LastEndedRun(into *[]Task, project, agent string) Part {
	return Some(into, driver.Select{OrderBy: driver.EndedAt, Descending: true, Limit: 1, Where: []driver.Cond{
		driver.Is(driver.Run, true), driver.Is(driver.Project, project), driver.Is(ClaimedByProp, agent),
		{Field: driver.EndedAt, Op: driver.Present},
	}})
}

// RunSpec is what a caller says of a run. Only the Project is needed.
type RunSpec struct {
	ID       string
	Project  string
	Loop     int
	Instance string
}

func (s RunSpec) names(t *Task) bool { return s.ID != "" && s.ID == t.ID }

// CheckRunID refuses an id that is taken by anything but a run of the agent in the project.
func CheckRunID(spec RunSpec, agent string, found []Task) error {
	for _, t := range found {
		if spec.names(&t) && (!t.IsRun || t.ClaimedBy != agent || t.Project != spec.Project) {
			return errs.New(fleet.ErrWrongState, "the id %s is taken, and not by a run of %s in %s", t.ID, agent, spec.Project).
				WithHint("Runs and tasks share their ids; use a new one.")
		}
	}
	return nil
}

// StartRun records a run: a task that is born claimed and never handed on. runs are the agent's own in the project that
// the start may repeat: with an id the one that has it, and otherwise those that are running. A repeat changes nothing.
func (tx *Tx) StartRun(a *Agent, spec RunSpec, runs []Task) Task {
	for _, run := range runs {
		sameLoop := run.IsRun && run.Loop == spec.Loop && run.Instance == spec.Instance && !tx.Overdue(&run)
		if spec.names(&run) || sameLoop {
			return run
		}
	}
	t := tx.newRun(a, spec)
	t.Instance = spec.Instance
	tx.saveTask(&t)
	tx.changeTo(&t).LinkTo = a.Name
	return t
}

func (tx *Tx) newRun(a *Agent, spec RunSpec) Task {
	if spec.ID == "" {
		spec.ID = random.ID()
		a.LatestRun = spec.ID
	}
	tx.SaveAgent(a)
	tx.changeTo(a) // linking locks the agent, so it has to take its place in the order
	return Task{Own: true, IsRun: true, Loop: spec.Loop, Order: tx.Now.UnixNano(), Task: fleet.Task{
		ID: spec.ID, Type: "run", Description: fmt.Sprintf("run of %s in %s, loop %d", a.Name, spec.Project, spec.Loop),
		Status: fleet.InProgress, Project: spec.Project, ClaimedBy: a.Name, CreatedAt: tx.Now, ClaimedAt: tx.Now, Token: 1,
	}}
}

// repeatWithin is how long after a run's end a completion with no id and the same status counts as a repeat.
const repeatWithin = 10 * time.Minute

// CompleteRun ends a run. runs are the agent's own in the project that it may mean, the likeliest last: with an id the
// one that has it, and otherwise the one that ended last and then the unfinished. A late completion leaves
// a run frozen, a repeat changes nothing, and one with no start records a run of no length.
func (tx *Tx) CompleteRun(a *Agent, spec RunSpec, runs []Task, status fleet.TaskStatus) Task {
	for _, run := range slices.Backward(runs) {
		unfinished := run.Status == fleet.InProgress || run.Status == fleet.Frozen
		repeated := run.Status == status && tx.Now.Sub(run.EndedAt) <= repeatWithin
		if spec.names(&run) || unfinished || repeated {
			if status == fleet.Completed && unfinished && run.LateAt.IsZero() {
				tx.noteSuccess(a.Name)
			}
			tx.endRun(&run, status)
			tx.noteIfLate(&run, status)
			return run
		}
	}
	run := tx.newRun(a, spec)
	tx.finish(&run, status)
	if status == fleet.Completed {
		tx.noteSuccess(a.Name)
	}
	return run
}

// noteIfLate records the completion of a run that was frozen first, so that nobody goes looking for a hang.
func (tx *Tx) noteIfLate(t *Task, status fleet.TaskStatus) {
	if t.FrozenAt.IsZero() || !t.LateAt.IsZero() {
		return
	}
	t.LateAt, t.LateStatus = tx.Now, status
	tx.saveTask(t)
	timeout := t.Timeout(tx.Policy)
	detail := fmt.Sprintf("the run of %s in %s (loop %d) has ended as %s, %s after its timeout of %s",
		t.ClaimedBy, t.Project, t.Loop, status, human.Rough(tx.Now.Sub(t.ClaimedAt)-timeout), human.Duration(timeout))
	if t.Status == fleet.Frozen {
		detail += ". It stays frozen until: lubdub run reset --id " + human.Quote(t.ID)
		problem := &Problem{Key: ProblemKey(fleet.CodeTaskTimeout, t.ID)}
		tx.set(problem, &problem.Detail, detail)
	}
	tx.Record(fleet.CodeTaskTimeout, fleet.Info, t.ID, fleet.Action, detail)
}

// AbandonRun ends a run that nobody will complete: its instance is gone, or a clock has run out.
func (tx *Tx) AbandonRun(t *Task, end Ending, code fleet.Code) {
	if tx.Overdue(t) {
		tx.Freeze(t)
		return
	}
	status, severity := fleet.Failed, fleet.Critical
	if end.Outcome == Returned {
		status, severity = fleet.Cancelled, fleet.Info
	}
	t.ErrorMessage = limits.Ends(end.Why, limits.MaxError)
	tx.endRun(t, status)
	tx.Record(code, severity, t.ID, fleet.Action,
		fmt.Sprintf("the run of %s in %s (loop %d) has ended as %s: %s", t.ClaimedBy, t.Project, t.Loop, status, end.Why))
}

// endRun ends a running run, or freezes it if it is too late.
func (tx *Tx) endRun(t *Task, status fleet.TaskStatus) {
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
		Detail: detail + ". To reset it: lubdub run reset --id " + human.Quote(t.ID),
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
	end := cmp.Or(t.LateAt, t.CompletedAt, v.Now)
	return fleet.Run{
		ID: t.ID, Project: t.Project, Agent: t.ClaimedBy, Loop: t.Loop, Status: t.Status,
		StartedAt: t.ClaimedAt, EndedAt: t.CompletedAt, FrozenAt: t.FrozenAt,
		LateStatus: t.LateStatus, LateAt: t.LateAt,
		ElapsedSeconds: max(end.Sub(t.ClaimedAt), time.Duration(0)).Seconds(), TimeoutSeconds: t.Timeout(v.Policy).Seconds(),
		Overdue: t.Status == fleet.Frozen || v.Overdue(t),
	}
}

package heartbeat

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// StartRun records that the agent has begun a run in a project, for an
// orchestrator with no queue. Loop is the orchestrator's own number for the
// round, and is only recorded. A run needs no heartbeats and is never handed to
// another agent. Past the agent's timeout it is frozen until someone resets it.
// Each call starts a new run, unless it repeats one of this Agent's whose reply was lost.
func (a *Agent) StartRun(ctx context.Context, project string, loop int) (run fleet.Run, err error) {
	if err := cmp.Or(a.invalid, limits.Name("project", project)); err != nil {
		return run, err
	}
	if loop < 0 {
		return run, errs.Invalidf("the loop is %d; it cannot be negative", loop)
	}
	var agent records.Agent
	return a.writeRun(ctx, runSlot{project, loop, fleet.InProgress}, func(tx *records.Tx, earlier *records.Task) records.Task {
		if earlier.Status == fleet.InProgress && !tx.Overdue(earlier) {
			return *earlier
		}
		return tx.StartRun(&agent, project, loop)
	}, records.One(&agent, a.name))
}

// runSlot is what a write to a run asks for, by which a repeat is known.
type runSlot struct {
	project string
	loop    int
	status  fleet.TaskStatus
}

// writeRun gives decide the run that the same request wrote to, if its reply was lost.
func (a *Agent) writeRun(ctx context.Context, slot runSlot, decide func(*records.Tx, *records.Task) records.Task, parts ...records.Part) (fleet.Run, error) {
	a.mu.Lock()
	run := fleet.Run{ID: a.lostRuns[slot]}
	a.mu.Unlock()
	var earlier records.Task
	err := a.store.Update(ctx, func(tx *records.Tx) error {
		run = tx.Run(new(decide(tx, &earlier)))
		return nil
	}, append(parts, records.One(&earlier, run.ID))...)

	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil { // the project has moved on, so nothing that follows is a repeat
		maps.DeleteFunc(a.lostRuns, func(lost runSlot, _ string) bool { return lost.project == slot.project })
		return run, nil
	}
	if run.ID != "" {
		a.lostRuns[slot] = run.ID
	}
	return fleet.Run{}, err
}

// CompleteRun ends the agent's latest unfinished run in a project, as
// [fleet.Completed], [fleet.Failed] or [fleet.Cancelled]. A run that is past its
// timeout stays frozen. With no run started, it records one of no length.
func (a *Agent) CompleteRun(ctx context.Context, project string, status fleet.TaskStatus) (run fleet.Run, err error) {
	if err := cmp.Or(a.invalid, limits.Name("project", project)); err != nil {
		return run, err
	}
	if status = human.Tidy(status); status != fleet.Completed && status != fleet.Failed && status != fleet.Cancelled {
		return run, errs.Invalidf("a run cannot end as %.64q; use completed, failed or cancelled", status)
	}
	var agent records.Agent
	var runs []records.Task
	return a.writeRun(ctx, runSlot{project: project, status: status}, func(tx *records.Tx, earlier *records.Task) records.Task {
		if earlier.Exists() && earlier.Status != fleet.InProgress {
			return *earlier
		}
		return tx.CompleteRun(&agent, project, runs, status)
	}, records.One(&agent, a.name), records.RunsOf(&runs, project, driver.Is(records.ClaimedByProp, a.name), records.UnfinishedRun()))
}

// Run records work as a run, from start to end. The context given to work ends
// at the agent's timeout, with the cause [fleet.ErrTimeout], which Run then
// returns. Otherwise it returns work's error, or the store's.
func (a *Agent) Run(ctx context.Context, project string, loop int, work func(context.Context) error) error {
	run, err := a.StartRun(ctx, project, loop)
	if err != nil {
		return err
	}
	bounded, timeout := ctx, human.FromSeconds(run.TimeoutSeconds)
	if timeout > 0 {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeoutCause(ctx, timeout, overran(timeout))
		defer cancel()
	}
	status, workErr := fleet.Completed, work(bounded)
	timedOut := ctx.Err() == nil && bounded.Err() != nil
	if timedOut {
		workErr = context.Cause(bounded)
	}
	if workErr != nil {
		status = fleet.Failed
	}
	var task records.Task
	err = a.store.Update(context.WithoutCancel(ctx), func(tx *records.Tx) error {
		if timedOut && task.Status == fleet.InProgress {
			tx.Freeze(&task)
		}
		tx.EndRun(&task, status)
		return nil
	}, records.One(&task, run.ID))
	if workErr == nil && !task.FrozenAt.IsZero() { // the store's clock is the one that counts
		workErr = overran(human.FromSeconds(task.TimeoutSeconds))
	}
	return cmp.Or(workErr, err)
}

func overran(timeout time.Duration) error {
	return errs.New(fleet.ErrTimeout, "%s", records.Overran(timeout))
}

package heartbeat

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// RunOption configures [Agent.StartRun] or [Agent.CompleteRun].
type RunOption func(*records.RunSpec)

// WithRunID names the run, which tells overlapping runs apart and makes both calls
// safe to repeat from any process. Runs and tasks share their ids.
func WithRunID(id string) RunOption { return func(spec *records.RunSpec) { spec.ID = id } }

func (a *Agent) runSpec(project string, loop int, options []RunOption) (records.RunSpec, error) {
	spec := records.RunSpec{Project: project, Loop: loop}
	for _, option := range options {
		option(&spec)
	}
	if loop < 0 {
		return spec, errs.Invalidf("the loop is %d; it cannot be negative", loop)
	}
	return spec, cmp.Or(a.invalid, limits.Name("project", project), limits.OptionalName("run id", spec.ID))
}

// StartRun records that the agent has begun a run in a project, for an
// orchestrator with no queue. Loop is the orchestrator's own number for the
// round. A run needs no heartbeats and is never handed to another agent. It belongs
// to an instance as a claim does, and ends with it. Past the agent's timeout it is frozen until someone resets it.
//
// A repeat returns the run and changes nothing. With no [WithRunID], that is a start of a loop that is still running.
func (a *Agent) StartRun(ctx context.Context, project string, loop int, options ...RunOption) (fleet.Run, error) {
	spec, err := a.runSpec(project, loop, options)
	if err != nil {
		return fleet.Run{}, err
	}
	var instances []records.Instance
	var runs []records.Task
	earlier := records.HeldTasks(&runs, driver.Is(driver.Project, project), driver.Is(records.ClaimedByProp, a.name))
	if spec.ID != "" {
		earlier = records.Some(&runs, driver.Select{Keys: []string{spec.ID}})
	}
	run, err := a.writeRun(ctx, func(tx *records.Tx, agent *records.Agent) (records.Task, error) {
		spec.Instance = a.instanceAmong(tx.View, instances)
		return tx.StartRun(agent, spec, runs), records.CheckRunID(spec, a.name, runs)
	}, append(a.candidateInstances(&instances), earlier)...)
	if err != nil {
		return fleet.Run{}, err
	}
	a.forgetLostCompletions(project)
	return run, nil
}

// CompleteRun ends a run as [fleet.Completed], [fleet.Failed] or [fleet.Cancelled]: the one
// that [WithRunID] names, or else the agent's latest unfinished one in the project. A run that is
// past its timeout stays frozen. With no run started, it records one of no length.
//
// A repeat returns the run and changes nothing. With no id, that is a call that finds
// no unfinished run, within 10 minutes of one that ended with the same status.
func (a *Agent) CompleteRun(
	ctx context.Context, project string, status fleet.TaskStatus, options ...RunOption,
) (fleet.Run, error) {
	spec, err := a.runSpec(project, 0, options)
	if err != nil {
		return fleet.Run{}, err
	}
	status = human.Tidy(status)
	if status != fleet.Completed && status != fleet.Failed && status != fleet.Cancelled {
		return fleet.Run{}, errs.Invalidf("a run cannot end as %.64q; use completed, failed or cancelled", status)
	}
	named, slot := spec.ID != "", runSlot{project, status}
	a.mu.Lock()
	spec.ID = cmp.Or(spec.ID, a.lostRuns[slot])
	a.mu.Unlock()

	var ended, runs []records.Task
	parts := []records.Part{records.Some(&runs, driver.Select{Keys: []string{spec.ID}})}
	if spec.ID == "" {
		parts = []records.Part{
			records.RunsOf(&runs, project, driver.Is(records.ClaimedByProp, a.name), records.UnfinishedRun()),
			records.LastEndedRun(&ended, project, a.name),
		}
	}
	run, err := a.writeRun(ctx, func(tx *records.Tx, agent *records.Agent) (records.Task, error) {
		return tx.CompleteRun(agent, spec, slices.Concat(ended, runs), status), records.CheckRunID(spec, a.name, runs)
	}, parts...)
	if err == nil {
		a.forgetLostCompletions(project)
		return run, nil
	}
	if !named && run.ID != "" {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.lostRuns[slot] = run.ID
	}
	return fleet.Run{}, err
}

// runSlot is what a completion with no id asks for. If its reply is lost, the next such call means the same run.
type runSlot struct {
	project string
	status  fleet.TaskStatus
}

// forgetLostCompletions is for a project that has moved on, so that nothing that follows is a repeat.
func (a *Agent) forgetLostCompletions(project string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.lostRuns, func(lost runSlot, _ string) bool { return lost.project == project })
}

// runRule returns the run that it has written to, or that needs no write.
type runRule func(*records.Tx, *records.Agent) (records.Task, error)

// writeRun returns the run that it chose even if the write fails.
func (a *Agent) writeRun(ctx context.Context, decide runRule, parts ...records.Part) (run fleet.Run, err error) {
	var agent records.Agent
	err = a.store.Update(ctx, func(tx *records.Tx) error {
		task, refused := decide(tx, &agent)
		run = tx.Run(&task)
		return refused
	}, append([]records.Part{records.One(&agent, a.name)}, parts...)...)
	return run, err
}

// Run records work as a run, from start to end. The context given to work ends
// at the agent's timeout, with the cause [fleet.ErrTimeout], which Run then
// returns. Otherwise it returns work's error, or the store's.
func (a *Agent) Run(ctx context.Context, project string, loop int, work func(context.Context) error) error {
	run, err := a.StartRun(ctx, project, loop, WithRunID(random.ID()))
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

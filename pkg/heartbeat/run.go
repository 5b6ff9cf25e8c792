package heartbeat

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// RunOption configures [Agent.StartRun] or [Agent.CompleteRun].
type RunOption func(*runSettings)

type runSettings struct{ id string }

// WithRunID names the run, which tells overlapping runs apart and makes both calls
// safe to repeat from any process. Runs and tasks share their ids.
func WithRunID(id string) RunOption { return func(s *runSettings) { s.id = id } }

func runID(options []RunOption) string {
	var s runSettings
	for _, option := range options {
		option(&s)
	}
	return s.id
}

// StartRun records that the agent has begun a run in a project, for an
// orchestrator with no queue. Loop is the orchestrator's own number for the
// round. A run needs no heartbeats and is never handed to another agent. It belongs
// to an instance as a claim does, and ends with it. Past the agent's timeout it is frozen until someone resets it.
//
// A repeat returns the run and changes nothing. With no [WithRunID], that is a start of a loop that is still running.
func (a *Agent) StartRun(ctx context.Context, project string, loop int, options ...RunOption) (fleet.Run, error) {
	if err := cmp.Or(a.invalid, limits.Name("project", project)); err != nil {
		return fleet.Run{}, err
	}
	return a.api.StartRun(ctx, project, agentapi.StartRunRequest{Agent: a.name, Loop: loop, ID: runID(options)})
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
	if err := cmp.Or(a.invalid, limits.Name("project", project)); err != nil {
		return fleet.Run{}, err
	}
	return a.api.CompleteRun(ctx, project, agentapi.CompleteRunRequest{Agent: a.name, Status: status, ID: runID(options)})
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
	end := agentapi.CompleteRunRequest{Agent: a.name, Status: status, ID: run.ID, TimedOut: timedOut}
	run, err = a.api.CompleteRun(context.WithoutCancel(ctx), project, end)
	if workErr == nil && !run.FrozenAt.IsZero() { // the store's clock is the one that counts
		workErr = overran(human.FromSeconds(run.TimeoutSeconds))
	}
	return cmp.Or(workErr, err)
}

func overran(timeout time.Duration) error {
	return errs.New(fleet.ErrTimeout, "%s", records.Overran(timeout))
}

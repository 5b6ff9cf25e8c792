package host

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// runner checks a run's request, and returns who makes it.
func (v *Verbs) runner(agent, instance string, spec records.RunSpec) (*claimer, error) {
	if spec.Loop < 0 {
		return nil, errs.Invalidf("the loop is %d; it cannot be negative", spec.Loop)
	}
	if err := cmp.Or(limits.Name("project", spec.Project), limits.OptionalName("run id", spec.ID)); err != nil {
		return nil, err
	}
	return v.claimer(agent, agentapi.ClaimRequest{Instance: instance})
}

// StartRun implements [agentapi.API].
func (v *Verbs) StartRun(ctx context.Context, project string, r agentapi.StartRunRequest) (fleet.Run, error) {
	spec := records.RunSpec{ID: r.ID, Project: project, Loop: r.Loop}
	a, err := v.runner(r.Agent, r.Instance, spec)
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

// CompleteRun implements [agentapi.API].
func (v *Verbs) CompleteRun(ctx context.Context, project string, r agentapi.CompleteRunRequest) (fleet.Run, error) {
	spec := records.RunSpec{ID: r.ID, Project: project}
	a, err := v.runner(r.Agent, "", spec)
	if err != nil {
		return fleet.Run{}, err
	}
	status := human.Tidy(r.Status)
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
		if r.TimedOut && named && len(runs) == 1 && runs[0].Status == fleet.InProgress {
			tx.Freeze(&runs[0])
		}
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
func (a *claimer) forgetLostCompletions(project string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.lostRuns, func(lost runSlot, _ string) bool { return lost.project == project })
}

// runRule returns the run that it has written to, or that needs no write.
type runRule func(*records.Tx, *records.Agent) (records.Task, error)

// writeRun returns the run that it chose even if the write fails.
func (a *claimer) writeRun(ctx context.Context, decide runRule, parts ...records.Part) (run fleet.Run, err error) {
	var agent records.Agent
	err = a.store.Update(ctx, func(tx *records.Tx) error {
		task, refused := decide(tx, &agent)
		run = tx.Run(&task)
		return refused
	}, append([]records.Part{records.One(&agent, a.name)}, parts...)...)
	return run, err
}

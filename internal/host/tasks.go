package host

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// taskOf checks a request and returns the task that it asks for.
func taskOf(r agentapi.TaskRequest) (fleet.Task, error) {
	task := fleet.Task{
		ID: cmp.Or(r.ID, random.ID()), Type: cmp.Or(r.Type, "task"), Description: r.Description, AssignedTo: r.To,
		Priority: cmp.Or(human.Tidy(r.Priority), fleet.PriorityNormal), Project: r.Project, DelegatedBy: r.DelegatedBy,
		TimeoutSeconds: float64(r.Timeout),
	}
	if strings.EqualFold(r.To, limits.Pool) {
		task.AssignedTo = ""
	}
	switch {
	case strings.TrimSpace(r.Description) == "":
		return task, errs.Invalidf("the task's description is empty")
	case !slices.Contains(records.Priorities(), task.Priority):
		return task, errs.Invalidf("%.64q is not a priority; use one of %s", r.Priority, human.Join(records.Priorities()))
	case task.AssignedTo != "":
		if err := limits.AgentName(task.AssignedTo); err != nil {
			return task, err
		}
	}
	return task, cmp.Or(limits.Text("description", r.Description, limits.MaxText), limits.Name("task id", task.ID),
		limits.Name("task type", task.Type), limits.OptionalName("project", r.Project),
		limits.OptionalName("delegator", r.DelegatedBy), r.Timeout.Check("timeout"), r.Delay.Check("delay"))
}

// Enqueue implements [agentapi.API].
func (v *Verbs) Enqueue(ctx context.Context, request agentapi.TaskRequest) (agentapi.QueuedReply, error) {
	return v.enqueue(ctx, request, "")
}

// enqueue takes the agent that the task was meant for, if it goes to another.
func (v *Verbs) enqueue(ctx context.Context, request agentapi.TaskRequest, lender string) (queued agentapi.QueuedReply, _ error) {
	spec, err := taskOf(request)
	if err != nil {
		return queued, err
	}
	var known records.Task
	var agent records.Agent
	var dispatch records.Dispatch // read after the task, so that it knows of a prune that has just freed the id
	err = v.store.Update(ctx, func(tx *records.Tx) error {
		queued.Task, queued.Created, queued.UnknownAgent = known.Task, !known.Exists(), spec.AssignedTo != "" && !agent.Exists()
		if queued.Created {
			tx.Dispatch, spec.NotBefore = dispatch, tx.Now.Add(request.Delay.Duration())
			queued.Task = tx.LendTask(spec, lender).Task
		}
		return nil
	}, records.One(&known, spec.ID), records.One(&agent, spec.AssignedTo), records.One(&dispatch, driver.DispatchKey))
	if err != nil {
		return agentapi.QueuedReply{}, err
	}
	return queued, nil
}

// Delegate implements [agentapi.API].
func (v *Verbs) Delegate(ctx context.Context, request agentapi.DelegateRequest) (agentapi.Decision, error) {
	task, err := taskOf(request.TaskRequest)
	if err != nil {
		return agentapi.Decision{}, err
	}
	decision, err := choose(ctx, v.store, task)
	if err != nil || request.DryRun {
		return decision, err
	}
	var lender string
	if len(decision.Skipped) > 0 && decision.Skipped[0].Agent != decision.Queue {
		lender = decision.Skipped[0].Agent
	}
	request.To = decision.Queue
	queued, err := v.enqueue(ctx, request.TaskRequest, lender)
	if err != nil {
		return agentapi.Decision{}, err
	}
	known := agentapi.Decision{Agent: queued.Task.AssignedTo, Queue: queued.Task.AssignedTo, Skipped: []agentapi.Skip{}}
	switch {
	case queued.Task.Description != request.Description:
		decision, decision.Reason = known, "a task with this id and other text exists already"
	case queued.Task.AssignedTo != decision.Queue:
		decision, decision.Reason = known, "a task with this id was already queued"
	}
	decision.Task, decision.Created = &queued.Task, queued.Created
	return decision, nil
}

// Task implements [agentapi.API].
func (v *Verbs) Task(ctx context.Context, id string, wait time.Duration) (fleet.Task, error) {
	giveUp := time.Now().Add(wait)
	for every := 50 * time.Millisecond; ; every = min(2*every, timing.Interval) { // many tasks end quickly
		story, err := views.Of(v.store).Task(ctx, id)
		task, left := story.Task, time.Until(giveUp)
		if err != nil || left <= 0 || task.Status != fleet.Pending && task.Status != fleet.InProgress {
			return task, err
		}
		if every < timing.Interval {
			left = min(left, every)
		}
		v.store.Await(ctx, wake.Want{Tasks: map[string]wake.TaskState{id: storeio.StateOf(&task)}, Every: timing.Interval}, left)
		if ctx.Err() != nil {
			return task, nil //nolint:nilerr // the end of ctx only cuts the wait short
		}
	}
}

// Package delegation hands work to agents.
//
// [Enqueue] queues a task as asked. [Route] works out who should take it, and why
// not the others; [Delegate] does both. A task is never refused because nobody
// is available: it waits for its first choice, and the result says so.
//
// A request with an ID is safe to repeat after a lost reply.
package delegation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Request describes a task. Only Description is needed.
type Request struct {
	Description string // at most 1 MiB
	// To names the agent. With none, Enqueue uses the pool and Route chooses.
	To string
	// ID is the task's id; a known one adds nothing. The default is a new one.
	ID          string
	Priority    fleet.Priority // default normal
	Type        string
	Project     string
	DelegatedBy string
	// Timeout overrides the agent's.
	Timeout time.Duration
	// Delay keeps the task from being claimed for that long, by the store's clock.
	Delay time.Duration
}

// task checks a request and returns the task that it asks for.
func (r Request) task() (fleet.Task, error) {
	task := fleet.Task{
		ID: cmp.Or(r.ID, random.ID()), Type: cmp.Or(r.Type, "task"), Description: r.Description, AssignedTo: r.To,
		Priority: cmp.Or(human.Tidy(r.Priority), fleet.PriorityNormal), Project: r.Project, DelegatedBy: r.DelegatedBy,
		TimeoutSeconds: r.Timeout.Seconds(),
	}
	if strings.EqualFold(r.To, limits.Pool) {
		task.AssignedTo = ""
	}
	switch {
	case strings.TrimSpace(r.Description) == "":
		return task, errs.Invalidf("the task's description is empty")
	case !slices.Contains(records.Priorities(), task.Priority):
		return task, errs.Invalidf("%.64q is not a priority; use one of %s", r.Priority, human.Join(records.Priorities()))
	case r.Timeout < 0 || r.Timeout > human.MaxDuration:
		return task, errs.Invalidf("the timeout %s is out of range", r.Timeout)
	case r.Delay < 0 || r.Delay > human.MaxDuration:
		return task, errs.Invalidf("the delay %s is out of range", r.Delay)
	case task.AssignedTo != "":
		if err := limits.AgentName(task.AssignedTo); err != nil {
			return task, err
		}
	}
	return task, cmp.Or(limits.Text("description", r.Description, limits.MaxText), limits.Name("task id", task.ID),
		limits.Name("task type", task.Type), limits.OptionalName("project", r.Project),
		limits.OptionalName("delegator", r.DelegatedBy))
}

// Queued is the result of [Enqueue].
type Queued struct {
	Task fleet.Task
	// Created is false if a task with that id was there already. Task is then that one.
	Created bool
	// UnknownAgent is true if the task is for an agent that has not registered, perhaps a typing mistake.
	UnknownAgent bool
}

// Enqueue adds a task to an agent's queue, or to the pool that every agent takes from.
func Enqueue(ctx context.Context, db *fleet.DB, request Request) (Queued, error) {
	return enqueue(ctx, db, request, "")
}

// enqueue takes the agent that the task was meant for, if it goes to another.
func enqueue(ctx context.Context, db *fleet.DB, request Request, lender string) (Queued, error) {
	spec, err := request.task()
	if err != nil {
		return Queued{}, err
	}
	var queued Queued
	var known records.Task
	var agent records.Agent
	var dispatch records.Dispatch // read after the task, so that it knows of a prune that has just freed the id
	err = storeio.From(db).Update(ctx, func(tx *records.Tx) error {
		queued = Queued{Task: known.Task, Created: !known.Exists(), UnknownAgent: spec.AssignedTo != "" && !agent.Exists()}
		if queued.Created {
			tx.Dispatch, spec.NotBefore = dispatch, tx.Now.Add(request.Delay)
			queued.Task = tx.LendTask(spec, lender).Task
		}
		return nil
	}, records.One(&known, spec.ID), records.One(&agent, spec.AssignedTo), records.One(&dispatch, driver.DispatchKey))
	if err != nil {
		return Queued{}, err
	}
	return queued, nil
}

// Delegate routes a task and queues it. The task follows its first choice's role,
// so it is not left behind if the standby fails too, or the role moves back.
func Delegate(ctx context.Context, db *fleet.DB, request Request) (Decision, error) {
	decision, err := Route(ctx, db, request)
	if err != nil {
		return Decision{}, err
	}
	var lender string
	if len(decision.Skipped) > 0 && decision.Skipped[0].Agent != decision.Queue {
		lender = decision.Skipped[0].Agent
	}
	request.To = decision.Queue
	queued, err := enqueue(ctx, db, request, lender)
	if err != nil {
		return Decision{}, err
	}
	known := Decision{Agent: queued.Task.AssignedTo, Queue: queued.Task.AssignedTo, Skipped: []Skip{}}
	switch {
	case queued.Task.Description != request.Description:
		decision, decision.Reason = known, "a task with this id and other text exists already"
	case queued.Task.AssignedTo != decision.Queue:
		decision, decision.Reason = known, "a task with this id was already queued"
	}
	decision.Task, decision.Created = &queued.Task, queued.Created
	return decision, nil
}

// Wait polls until a task has ended, or ctx has, and returns the task. Its
// error is nil only if the task completed; otherwise it is [fleet.ErrTaskFailed],
// [fleet.ErrCancelled] or the reason for giving up. It rides out a store that is away.
//
// Under a handler's context, the wait is no silence of that handler's claim, however long it lasts.
func Wait(ctx context.Context, db *fleet.DB, taskID string) (fleet.Task, error) {
	if err := limits.Name("task id", taskID); err != nil {
		return fleet.Task{}, err
	}
	defer timing.BeginWait(ctx, "task "+taskID)()
	var task records.Task
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		switch _, err := storeio.From(db).Read(ctx, records.One(&task, taskID)); {
		case errors.Is(err, fleet.ErrUnavailable):
		case err != nil:
			return task.Task, err
		case !task.Exists():
			return fleet.Task{}, records.NoSuchTask(taskID)
		default:
			if over, failure := records.Over(task.Task, !task.FrozenAt.IsZero()); over {
				return task.Task, failure
			}
		}
		if !timing.Sleep(ctx, pause) {
			return task.Task, context.Cause(ctx)
		}
	}
}

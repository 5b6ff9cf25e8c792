// Package delegation hands work to agents.
//
// [Enqueue] queues a task as asked. [Route] works out who should take it, and why
// not the others; [Delegate] does both. A task is never refused because nobody
// is available: it waits for its first choice, and the result says so.
//
// A request with an ID is safe to repeat after a lost reply.
package delegation

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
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

func (r Request) wire() agentapi.TaskRequest {
	return agentapi.TaskRequest{
		Description: r.Description, To: r.To, ID: r.ID, Priority: r.Priority, Type: r.Type, Project: r.Project,
		DelegatedBy: r.DelegatedBy, Timeout: agentapi.SecondsOf(r.Timeout), Delay: agentapi.SecondsOf(r.Delay),
	}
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
	queued, err := host.Reach(db, "", "").Enqueue(ctx, request.wire())
	return Queued(queued), err
}

// Decision says who gets a task, and why.
type Decision struct {
	Agent string `json:"agent"`
	// Available is false if nobody could take it now, so that it waits for the first choice.
	Available bool   `json:"available"`
	Reason    string `json:"reason"`
	Skipped   []Skip `json:"skipped"`
	// Queue is the agent in whose queue it waits: the first choice, whose queue goes with its role.
	// A standby that does not hold the role yet gets it in its own, until a monitor finds the role served again.
	Queue string `json:"queue"`
	// Task is the queued task. It is nil from Route.
	Task *fleet.Task `json:"task"`
	// Created is false if a task with that id was there already. Task is then that one, whatever its text.
	Created bool `json:"created"`
}

// Skip is an agent that was passed over.
type Skip struct {
	Agent  string `json:"agent"`
	Reason string `json:"reason"`
}

// Route chooses an agent, and writes nothing. The first choice is the agent
// that the request names, else the first that its text @mentions, else the one
// with the most keywords in it, else "main". If that one is not available, the
// holder of its role is tried, and then its standbys in order.
func Route(ctx context.Context, db *fleet.DB, request Request) (Decision, error) {
	return decide(ctx, db, agentapi.DelegateRequest{TaskRequest: request.wire(), DryRun: true})
}

// Delegate routes a task and queues it. The task follows its first choice's role,
// so it is not left behind if the standby fails too, or the role moves back.
func Delegate(ctx context.Context, db *fleet.DB, request Request) (Decision, error) {
	return decide(ctx, db, agentapi.DelegateRequest{TaskRequest: request.wire()})
}

func decide(ctx context.Context, db *fleet.DB, request agentapi.DelegateRequest) (Decision, error) {
	d, err := host.Reach(db, "", "").Delegate(ctx, request)
	if err != nil {
		return Decision{}, err
	}
	skipped := make([]Skip, len(d.Skipped))
	for i, skip := range d.Skipped {
		skipped[i] = Skip(skip)
	}
	return Decision{d.Agent, d.Available, d.Reason, skipped, d.Queue, d.Task, d.Created}, nil
}

// Wait waits until a task has ended, or ctx has, and returns the task. Its
// error is nil only if the task completed; otherwise it is [fleet.ErrTaskFailed],
// [fleet.ErrCancelled] or the reason for giving up. It rides out a store that is away.
//
// Under a handler's context, the wait is no silence of that handler's claim, however long it lasts.
func Wait(ctx context.Context, db *fleet.DB, taskID string) (fleet.Task, error) {
	if err := limits.Name("task id", taskID); err != nil {
		return fleet.Task{}, err
	}
	defer timing.BeginWait(ctx, "task "+taskID)()
	return agentapi.WaitForTask(ctx, host.Reach(db, "", ""), taskID)
}

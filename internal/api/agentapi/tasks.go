package agentapi

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TaskRequest is exported only because huma passes over an embedded struct that is not.
type TaskRequest struct {
	Description string         `json:"description" doc:"At most 1 MiB."`
	To          string         `json:"to,omitempty"`
	ID          string         `json:"id,omitempty" doc:"A known id adds nothing, which makes the request safe to repeat."`
	Priority    fleet.Priority `json:"priority,omitempty" doc:"critical, high, normal (the default) or low."`
	Type        string         `json:"type,omitempty" empty:"ok"`
	Project     string         `json:"project,omitempty" empty:"ok"`
	DelegatedBy string         `json:"delegated_by,omitempty" empty:"ok"`
	Timeout     Seconds        `json:"timeout_seconds,omitempty"`
	Delay       Seconds        `json:"delay_seconds,omitempty" empty:"ok" doc:"How long until it can be claimed."`
}

func (r TaskRequest) request() delegation.Request {
	return delegation.Request{
		Description: r.Description, To: r.To, ID: r.ID, Priority: r.Priority,
		Type: r.Type, Project: r.Project, DelegatedBy: r.DelegatedBy, Timeout: r.Timeout.Duration(), Delay: r.Delay.Duration(),
	}
}

func taskRequestOf(r delegation.Request) TaskRequest {
	return TaskRequest{
		Description: r.Description, To: r.To, ID: r.ID, Priority: r.Priority,
		Type: r.Type, Project: r.Project, DelegatedBy: r.DelegatedBy,
		Timeout: Seconds(r.Timeout.Seconds()), Delay: Seconds(r.Delay.Seconds()),
	}
}

type queuedReply struct {
	Task         fleet.Task `json:"task"`
	Created      bool       `json:"created" doc:"False if a task with that id was there already."`
	UnknownAgent bool       `json:"unknown_agent" doc:"The task is for an agent that has not registered."`
}

func (a *API) addTask(ctx context.Context, _ string, r TaskRequest) (queuedReply, error) {
	queued, err := delegation.Enqueue(ctx, a.DB, r.request())
	return queuedReply{queued.Task, queued.Created, queued.UnknownAgent}, err
}

type delegateRequest struct {
	TaskRequest
	DryRun bool `json:"dry_run,omitempty" doc:"Only say who would get it."`
}

func (a *API) delegate(ctx context.Context, _ string, r delegateRequest) (delegation.Decision, error) {
	if r.DryRun {
		return delegation.Route(ctx, a.DB, r.request())
	}
	return delegation.Delegate(ctx, a.DB, r.request())
}

type taskQuery struct {
	Wait Seconds `json:"wait_seconds,omitempty" maximum:"60" doc:"Wait this long for the task to end."`
}

func (a *API) task(ctx context.Context, id string, query taskQuery) (task fleet.Task, err error) {
	busy := a.longPoll(ctx, query.Wait.Duration(), func() bool {
		task, err = failover.NewOperator(a.DB).Task(ctx, id)
		return err != nil || task.Status != fleet.Pending && task.Status != fleet.InProgress
	})
	return task, cmp.Or(busy, err)
}

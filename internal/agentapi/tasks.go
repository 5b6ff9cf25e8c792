package agentapi

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TaskRequest describes a task to queue.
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

// QueuedReply has the task that was queued.
type QueuedReply struct {
	Task         fleet.Task `json:"task"`
	Created      bool       `json:"created" doc:"False if a task with that id was there already."`
	UnknownAgent bool       `json:"unknown_agent" doc:"The task is for an agent that has not registered."`
}

// DelegateRequest describes a task for which to choose an agent.
type DelegateRequest struct {
	TaskRequest
	DryRun bool `json:"dry_run,omitempty" doc:"Only say who would get it."`
}

// Decision says who gets a task, and why. Package delegation explains its fields.
type Decision struct {
	Agent     string      `json:"agent"`
	Available bool        `json:"available"`
	Reason    string      `json:"reason"`
	Skipped   []Skip      `json:"skipped"`
	Queue     string      `json:"queue"`
	Task      *fleet.Task `json:"task"`
	Created   bool        `json:"created"`
}

// Skip is an agent that was passed over.
type Skip struct {
	Agent  string `json:"agent"`
	Reason string `json:"reason"`
}

// WaitForTask returns a task once it has ended, with an error unless it completed, or as last seen when ctx ends.
// It rides out a store that is away.
func WaitForTask(ctx context.Context, api API, id string) (task fleet.Task, _ error) {
	// Each new call shows the host that the waiter has not frozen.
	const eachCall = 10 * time.Second
	for {
		seen, err := api.Task(ctx, id, eachCall)
		if err == nil {
			task = seen
		}
		switch over, failure := records.Over(task, task.Status == fleet.Frozen || task.Status == fleet.ResetAfterTimeout); {
		case over:
			return task, failure
		case ctx.Err() != nil:
			return task, context.Cause(ctx)
		case errors.Is(err, socket.ErrDead), err != nil && !errors.Is(err, fleet.ErrUnavailable):
			return task, err
		}
		timing.Sleep(ctx, timing.Interval/5) // a host that is away or stopping answers at once
	}
}

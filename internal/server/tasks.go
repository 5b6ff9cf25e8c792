package server

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const maxListed = 1000

type call[B any] struct{ Body B }

// TaskRequest is exported only because huma passes over an embedded struct that is not.
type TaskRequest struct {
	Description string         `json:"description" doc:"At most 1 MiB."`
	To          string         `json:"to,omitempty"`
	ID          string         `json:"id,omitempty" doc:"A known id adds nothing, which makes the request safe to repeat."`
	Priority    fleet.Priority `json:"priority,omitempty" doc:"critical, high, normal (the default) or low."`
	Type        string         `json:"type,omitempty" empty:"ok"`
	Project     string         `json:"project,omitempty" empty:"ok"`
	DelegatedBy string         `json:"delegated_by,omitempty" empty:"ok"`
	Timeout     seconds        `json:"timeout_seconds,omitempty"`
}

func (r TaskRequest) request() delegation.Request {
	return delegation.Request{
		Description: r.Description, To: r.To, ID: r.ID, Priority: r.Priority,
		Type: r.Type, Project: r.Project, DelegatedBy: r.DelegatedBy, Timeout: r.Timeout.duration(),
	}
}

type queuedReply struct {
	Task         fleet.Task `json:"task"`
	Created      bool       `json:"created" doc:"False if a task with that id was there already."`
	UnknownAgent bool       `json:"unknown_agent" doc:"The task is for an agent that has not registered."`
}

func (s *Server) addTask(ctx context.Context, in *call[TaskRequest]) (queuedReply, error) {
	queued, err := delegation.Enqueue(ctx, s.db, in.Body.request())
	return queuedReply{queued.Task, queued.Created, queued.UnknownAgent}, err
}

type delegateRequest struct {
	TaskRequest
	DryRun bool `json:"dry_run,omitempty" doc:"Only say who would get it."`
}

func (s *Server) delegate(ctx context.Context, in *call[delegateRequest]) (delegation.Decision, error) {
	if in.Body.DryRun {
		return delegation.Route(ctx, s.db, in.Body.request())
	}
	return delegation.Delegate(ctx, s.db, in.Body.request())
}

type tasksQuery struct {
	Status     fleet.TaskStatus `query:"status"`
	AssignedTo string           `query:"assigned_to"`
	ClaimedBy  string           `query:"claimed_by"`
	Project    string           `query:"project"`
	Limit      int              `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (s *Server) tasks(ctx context.Context, in *tasksQuery) ([]fleet.Task, error) {
	const maxText = 1 << 10
	tasks, err := s.operator.Tasks(ctx, failover.TaskFilter{
		Status: in.Status, AssignedTo: in.AssignedTo, ClaimedBy: in.ClaimedBy, Project: in.Project, Limit: in.Limit,
	})
	for i := range tasks {
		for _, text := range []*string{&tasks[i].Description, &tasks[i].Results, &tasks[i].Checkpoint, &tasks[i].ErrorMessage} {
			*text = limits.Cut(*text, maxText)
		}
	}
	return tasks, err
}

type taskQuery struct {
	ID   string  `path:"id"`
	Wait seconds `query:"wait_seconds" maximum:"60" doc:"Wait this long for the task to end, and then return it as it is."`
}

func (s *Server) task(ctx context.Context, in *taskQuery) (task fleet.Task, err error) {
	busy := s.longPoll(ctx, in.Wait.duration(), func() bool {
		task, err = s.operator.Task(ctx, in.ID)
		return err != nil || task.Status != fleet.Pending && task.Status != fleet.InProgress
	})
	return task, cmp.Or(busy, err)
}

type taskPath struct {
	ID string `path:"id"`
}

func (s *Server) changeTask(action failover.TaskAction) func(context.Context, *taskPath) (fleet.Task, error) {
	return func(ctx context.Context, in *taskPath) (fleet.Task, error) {
		return s.operator.ChangeTask(ctx, action, in.ID)
	}
}

type bulkRequest struct {
	Status     fleet.TaskStatus `json:"status,omitempty"`
	AssignedTo string           `json:"assigned_to,omitempty"`
	ClaimedBy  string           `json:"claimed_by,omitempty"`
	Project    string           `json:"project,omitempty"`
	All        bool             `json:"all,omitempty" doc:"Needed if there is no filter."`
	Limit      int              `json:"limit,omitempty" minimum:"1" maximum:"1000" doc:"The default is the most."`
}

type bulkCall struct {
	Action failover.TaskAction `path:"action" enum:"retry,release,cancel"`
	Body   bulkRequest
}

type bulkReply struct {
	Changed []string `json:"changed"`
}

func (s *Server) changeTasks(ctx context.Context, in *bulkCall) (bulkReply, error) {
	filter := failover.TaskFilter{Status: in.Body.Status, AssignedTo: in.Body.AssignedTo, ClaimedBy: in.Body.ClaimedBy, Project: in.Body.Project}
	filter.Status = human.Tidy(filter.Status)
	if filter == (failover.TaskFilter{}) && !in.Body.All {
		return bulkReply{}, invalid("no filter says which tasks to %s\nGive one, or \"all\": true.", in.Action)
	}
	filter.Limit = cmp.Or(in.Body.Limit, maxListed)
	changed, err := s.operator.ChangeTasks(ctx, in.Action, filter)
	return bulkReply{changed}, err
}

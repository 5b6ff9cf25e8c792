package server

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/server/apierror"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const maxListed = 1000

type call[B any] struct{ Body B }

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
		return bulkReply{}, apierror.Invalid("no filter says which tasks to %s\nGive one, or \"all\": true.", in.Action)
	}
	filter.Limit = cmp.Or(in.Body.Limit, maxListed)
	changed, err := s.operator.ChangeTasks(ctx, in.Action, filter)
	return bulkReply{changed}, err
}

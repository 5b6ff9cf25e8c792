package api

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const maxListed = 1000

type call[B any] struct{ Body B }

type taskAction struct {
	ID     string           `path:"id"`
	Status fleet.TaskStatus `query:"if_status" doc:"Refuse with 409 unless it still has this status."`
	Token  int64            `query:"if_token" default:"-1" minimum:"-1" doc:"Likewise, its token; -1 is any."`
}

func (in *taskAction) expected() failover.Expected {
	return failover.Expected{Status: in.Status, Token: unlessAny(in.Token)}
}

func unlessAny(number int64) *int64 {
	if number < 0 {
		return nil
	}
	return &number
}

func (s *Server) changeTask(action failover.TaskAction) func(context.Context, *taskAction) (fleet.Task, error) {
	return func(ctx context.Context, in *taskAction) (fleet.Task, error) {
		return s.operator.If(in.expected()).ChangeTask(ctx, action, in.ID)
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
	body := in.Body
	filter := failover.TaskFilter{
		Status: body.Status, AssignedTo: body.AssignedTo, ClaimedBy: body.ClaimedBy, Project: body.Project,
		All: body.All, Limit: cmp.Or(body.Limit, maxListed),
	}
	changed, err := s.operator.ChangeTasks(ctx, in.Action, filter)
	return bulkReply{changed}, err
}

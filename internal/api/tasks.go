package api

import (
	"cmp"
	"context"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const maxListed = 1000

type call[B any] struct{ Body B }

type taskAction struct {
	ID     string           `path:"id"`
	Status fleet.TaskStatus `query:"if_status" doc:"Refuse with 409 unless it still has this status."`
	Token  ifNumber         `query:"if_token" doc:"Likewise, its token; -1 is any."`
}

func (in *taskAction) expected() failover.Expected {
	return failover.Expected{Status: in.Status, Token: in.Token.unlessAny()}
}

// ifNumber is a number that an action may expect. It cannot have a default of -1: beside a body, huma would put that for a 0.
type ifNumber struct {
	Value int64
	given bool
}

func (*ifNumber) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeInteger, Minimum: new(-1.0)}
}

func (n *ifNumber) Receiver() reflect.Value { return reflect.ValueOf(&n.Value).Elem() }

func (n *ifNumber) OnParamSet(given bool, _ any) { n.given = given }

func (n ifNumber) unlessAny() *int64 {
	if !n.given || n.Value < 0 {
		return nil
	}
	return &n.Value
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

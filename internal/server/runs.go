package server

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type projectPath struct {
	Project string `path:"project"`
}

type projectCall[B any] struct {
	Project string `path:"project"`
	Body    B
}

type startRunRequest struct {
	Agent string `json:"agent"`
	Loop  int    `json:"loop,omitempty"`
}

func (s *Server) startRun(ctx context.Context, in *projectCall[startRunRequest]) (fleet.Run, error) {
	return s.agent(in.Body.Agent).StartRun(ctx, in.Project, in.Body.Loop)
}

type completeRunRequest struct {
	Agent  string           `json:"agent"`
	Status fleet.TaskStatus `json:"status,omitempty" doc:"completed (the default), failed or cancelled."`
}

func (s *Server) completeRun(ctx context.Context, in *projectCall[completeRunRequest]) (fleet.Run, error) {
	return s.agent(in.Body.Agent).CompleteRun(ctx, in.Project, cmp.Or(in.Body.Status, fleet.Completed))
}

func (s *Server) resetRuns(ctx context.Context, in *projectPath) ([]fleet.Run, error) {
	return s.operator.ResetRuns(ctx, in.Project)
}

func (s *Server) resetRun(ctx context.Context, in *taskAction) (fleet.Run, error) {
	return s.operator.If(in.expected()).ResetRun(ctx, in.ID)
}

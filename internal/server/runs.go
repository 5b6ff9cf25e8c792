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

type runsQuery struct {
	Project string `path:"project"`
	Frozen  bool   `query:"frozen" doc:"Only runs that are past their timeout and not reset."`
	Limit   int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

func (s *Server) runs(ctx context.Context, in *runsQuery) ([]fleet.Run, error) {
	list := s.operator.Runs
	if in.Frozen {
		list = s.operator.FrozenRuns
	}
	runs, err := list(ctx, in.Project)
	return runs[max(len(runs)-in.Limit, 0):], err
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

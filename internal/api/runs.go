package api

import (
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

func (s *Server) resetRuns(ctx context.Context, in *projectPath) ([]fleet.Run, error) {
	return s.operator.ResetRuns(ctx, in.Project)
}

func (s *Server) resetRun(ctx context.Context, in *taskAction) (fleet.Run, error) {
	return s.operator.If(in.expected()).ResetRun(ctx, in.ID)
}

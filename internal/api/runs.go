package api

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

type projectPath struct {
	Project string `path:"project"`
}

type projectCall[B any] struct {
	Project string `path:"project"`
	Body    B
}

type startRunRequest struct {
	Agent    string `json:"agent"`
	Loop     int    `json:"loop,omitempty"`
	ID       string `json:"id,omitempty" doc:"A known id changes nothing. Without one, so does a loop that is still running."`
	Instance string `json:"instance,omitempty" doc:"An instance that has beaten. The run ends with it."`
}

func (s *Server) startRun(ctx context.Context, in *projectCall[startRunRequest]) (fleet.Run, error) {
	agent := s.agent(in.Body.Agent, heartbeat.WithInstance(in.Body.Instance))
	return agent.StartRun(ctx, in.Project, in.Body.Loop, heartbeat.WithRunID(in.Body.ID))
}

type completeRunRequest struct {
	Agent  string           `json:"agent"`
	Status fleet.TaskStatus `json:"status,omitempty" doc:"completed (the default), failed or cancelled."`
	ID     string           `json:"id,omitempty" doc:"The default is the agent's latest unfinished run."`
}

func (s *Server) completeRun(ctx context.Context, in *projectCall[completeRunRequest]) (fleet.Run, error) {
	status := cmp.Or(in.Body.Status, fleet.Completed)
	return s.agent(in.Body.Agent).CompleteRun(ctx, in.Project, status, heartbeat.WithRunID(in.Body.ID))
}

func (s *Server) resetRuns(ctx context.Context, in *projectPath) ([]fleet.Run, error) {
	return s.operator.ResetRuns(ctx, in.Project)
}

func (s *Server) resetRun(ctx context.Context, in *taskAction) (fleet.Run, error) {
	return s.operator.If(in.expected()).ResetRun(ctx, in.ID)
}

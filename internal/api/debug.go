package api

// The shapes in this file are those that existing orchestrators parse. Do not add to them.

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func zoneless(t time.Time) string  { return t.UTC().Format("2006-01-02T15:04:05.000000") }
func timestamp(t time.Time) string { return t.UTC().Format(time.DateTime) }

type debugProject struct {
	Project string `path:"project_id"`
}

type projectUpdated struct {
	Status    string `json:"status" enum:"success"`
	Message   string `json:"message"`
	ProjectID string `json:"project_id"`
}

func updated(project string) projectUpdated {
	return projectUpdated{"success", "Project state updated for " + project, project}
}

type debugStartQuery struct {
	Project string `path:"project_id"`
	Agent   string `path:"agent"`
	Loop    int    `query:"loop"`
}

func (s *Server) debugStart(ctx context.Context, in *debugStartQuery) (projectUpdated, error) {
	_, err := s.agents.StartRun(ctx, in.Project, agentapi.StartRunRequest{Agent: in.Agent, Loop: in.Loop})
	return updated(in.Project), err
}

type debugCompleteQuery struct {
	Project string           `path:"project_id"`
	Agent   string           `path:"agent"`
	Status  fleet.TaskStatus `query:"status" default:"completed" doc:"completed, failed or cancelled."`
}

func (s *Server) debugComplete(ctx context.Context, in *debugCompleteQuery) (projectUpdated, error) {
	_, err := s.agents.CompleteRun(ctx, in.Project, agentapi.CompleteRunRequest{Agent: in.Agent, Status: in.Status})
	return updated(in.Project), err
}

type frozenAgent struct {
	Agent     string  `json:"agent"`
	Duration  float64 `json:"duration"`
	Timeout   float64 `json:"timeout"`
	Loop      int     `json:"loop"`
	StartTime string  `json:"start_time"`
}

func frozenAgentOf(run fleet.Run) frozenAgent {
	return frozenAgent{run.Agent, run.ElapsedSeconds, run.TimeoutSeconds, run.Loop, zoneless(run.StartedAt)}
}

type frozenAgents struct {
	ProjectID    string        `json:"project_id"`
	FrozenAgents []frozenAgent `json:"frozen_agents"`
	Count        int           `json:"count"`
	Timestamp    string        `json:"timestamp"`
}

func (s *Server) debugTimeout(ctx context.Context, in *debugProject) (frozenAgents, error) {
	runs, err := s.operator.FrozenRuns(ctx, in.Project)
	frozen := make([]frozenAgent, len(runs))
	for i, run := range runs {
		frozen[i] = frozenAgentOf(run)
	}
	return frozenAgents{in.Project, frozen, len(frozen), timestamp(time.Now())}, err
}

type execution struct {
	Agent     string   `json:"agent"`
	StartTime string   `json:"start_time"`
	EndTime   string   `json:"end_time,omitempty"`
	Status    string   `json:"status"`
	Duration  *float64 `json:"duration,omitempty"`
	Loop      int      `json:"loop"`
}

func executionOf(run fleet.Run) execution {
	e := execution{Agent: run.Agent, StartTime: zoneless(run.StartedAt), Status: string(run.Status), Loop: run.Loop}
	switch {
	case run.Overdue:
		e.Status = string(fleet.Frozen)
	case run.Status == fleet.InProgress:
		e.Status = "running"
	}
	if end := cmp.Or(run.EndedAt, frozenAt(run)); !end.IsZero() {
		e.EndTime, e.Duration = zoneless(end), new(max(end.Sub(run.StartedAt), 0).Seconds())
	}
	return e
}

// frozenAt is when a run froze, whether a monitor has marked it or not; zero if it never did.
func frozenAt(run fleet.Run) time.Time {
	if run.FrozenAt.IsZero() && run.Overdue {
		return run.StartedAt.Add(human.FromSeconds(run.TimeoutSeconds))
	}
	return run.FrozenAt
}

type loopAlert struct {
	Type         string        `json:"type" enum:"timeout"`
	Timestamp    string        `json:"timestamp"`
	FrozenAgents []frozenAgent `json:"frozen_agents"`
}

type projectExecutions struct {
	ProjectID       string                 `json:"project_id"`
	AgentExecutions map[string][]execution `json:"agent_executions"`
	CurrentStatus   map[string]string      `json:"current_status"`
	HasFrozenAgents bool                   `json:"has_frozen_agents"`
	LoopAlerts      []loopAlert            `json:"loop_alerts"`
}

func executionsOf(project string, runs []fleet.Run) projectExecutions {
	all := projectExecutions{project, map[string][]execution{}, map[string]string{}, false, []loopAlert{}}
	for _, run := range runs {
		e := executionOf(run)
		all.AgentExecutions[run.Agent], all.CurrentStatus[run.Agent] = append(all.AgentExecutions[run.Agent], e), e.Status
		all.HasFrozenAgents = all.HasFrozenAgents || run.Overdue
		if at := frozenAt(run); !at.IsZero() {
			all.LoopAlerts = append(all.LoopAlerts, loopAlert{"timeout", timestamp(at), []frozenAgent{frozenAgentOf(run)}})
		}
	}
	return all
}

type agentExecutions struct {
	ProjectID     string      `json:"project_id"`
	Agent         string      `json:"agent"`
	Executions    []execution `json:"executions"`
	CurrentStatus string      `json:"current_status"`
}

// executions is one of the two shapes.
type executions struct{ shape any }

func (e executions) MarshalJSON() ([]byte, error) { return json.Marshal(e.shape) }

func (executions) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		r.Schema(reflect.TypeFor[projectExecutions](), true, ""), r.Schema(reflect.TypeFor[agentExecutions](), true, ""),
	}}
}

type debugExecutionQuery struct {
	Project string `path:"project_id"`
	Agent   string `query:"agent"`
}

func (s *Server) debugExecution(ctx context.Context, in *debugExecutionQuery) (executions, error) {
	if err := limits.OptionalName("agent name", in.Agent); err != nil {
		return executions{}, err
	}
	runs, err := s.operator.Runs(ctx, in.Project)
	all := executionsOf(in.Project, runs)
	if in.Agent == "" {
		return executions{all}, err
	}
	own := append([]execution{}, all.AgentExecutions[in.Agent]...)
	return executions{agentExecutions{in.Project, in.Agent, own, cmp.Or(all.CurrentStatus[in.Agent], "never_run")}}, err
}

type projectReset struct {
	Status     string `json:"status" enum:"success"`
	Message    string `json:"message"`
	ResetCount int    `json:"reset_count"`
	ProjectID  string `json:"project_id"`
}

func (s *Server) debugReset(ctx context.Context, in *debugProject) (projectReset, error) {
	runs, err := s.operator.ResetRuns(ctx, in.Project)
	return projectReset{"success", fmt.Sprintf("Reset %d frozen agents", len(runs)), len(runs), in.Project}, err
}

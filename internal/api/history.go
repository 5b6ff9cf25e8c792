package api

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/store/views/page"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (s *Server) views() views.Reader { return views.Of(storeio.From(s.db)) }

// PageQuery is exported only because huma passes over an embedded struct that is not.
type PageQuery struct {
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor" maxLength:"2000" doc:"The Next-Cursor of a page, to get the one before it."`
}

type pageReply[T any] struct {
	Next string `header:"Next-Cursor" doc:"Absent if there is nothing earlier."`
	Body []T
}

func paged[T any](page views.Page[T], err error) (*pageReply[T], error) {
	return &pageReply[T]{page.Next, page.Items}, err
}

type eventsQuery struct {
	PageQuery
	From  int64      `query:"from" minimum:"0" doc:"The first seq to return. Without it, the latest events are."`
	Since seconds    `query:"since_seconds"`
	Agent string     `query:"agent" doc:"About this agent, or about a task while it was this agent's."`
	Task  string     `query:"task"`
	Code  fleet.Code `query:"code"`
}

func (s *Server) events(ctx context.Context, in *eventsQuery) (*pageReply[fleet.Event], error) {
	return paged(s.views().Events(ctx, views.EventFilter{
		From: in.From, Since: in.Since.duration(), Limit: in.Limit, Agent: in.Agent, Task: in.Task, Code: in.Code,
	}, in.Cursor))
}

type tasksQuery struct {
	PageQuery
	Status     fleet.TaskStatus `query:"status"`
	AssignedTo string           `query:"assigned_to"`
	ClaimedBy  string           `query:"claimed_by"`
	Project    string           `query:"project"`
}

func (s *Server) tasks(ctx context.Context, in *tasksQuery) (*pageReply[fleet.Task], error) {
	return paged(s.views().Tasks(ctx, views.TaskFilter{
		Status: in.Status, AssignedTo: in.AssignedTo, ClaimedBy: in.ClaimedBy, Project: in.Project, Limit: in.Limit,
	}, in.Cursor))
}

type runsQuery struct {
	PageQuery
	Status  fleet.TaskStatus `query:"status"`
	Agent   string           `query:"agent"`
	Project string           `query:"project"`
}

func (s *Server) runs(ctx context.Context, in *runsQuery) (*pageReply[fleet.Run], error) {
	filter := views.TaskFilter{Status: in.Status, ClaimedBy: in.Agent, Project: in.Project, Limit: in.Limit}
	return paged(s.views().Runs(ctx, filter, in.Cursor))
}

type projectRunsQuery struct {
	PageQuery
	Project string `path:"project"`
	Frozen  bool   `query:"frozen" doc:"Only runs that are past their timeout and not reset. They come in one page."`
}

func (s *Server) projectRuns(ctx context.Context, in *projectRunsQuery) (*pageReply[fleet.Run], error) {
	switch {
	case !in.Frozen:
		return s.runs(ctx, &runsQuery{PageQuery: in.PageQuery, Project: in.Project})
	case in.Cursor != "":
		return nil, apierror.Invalid("frozen runs come in one page; leave the cursor out")
	}
	runs, err := s.operator.FrozenRuns(ctx, in.Project)
	return &pageReply[fleet.Run]{Body: runs[max(len(runs)-in.Limit, 0):]}, err
}

type statsQuery struct {
	Since seconds `query:"since_seconds" default:"86400"`
}

func (s *Server) stats(ctx context.Context, in *statsQuery) ([]failover.AgentStats, error) {
	return s.operator.Stats(ctx, in.Since.duration())
}

func (s *Server) agentStory(ctx context.Context, in *agentPath) (page.AgentStory, error) {
	return page.ReadAgent(ctx, s.db, in.Agent)
}

type taskPath struct {
	ID string `path:"id"`
}

func (s *Server) taskStory(ctx context.Context, in *taskPath) (views.TaskStory, error) {
	return s.views().Task(ctx, in.ID)
}

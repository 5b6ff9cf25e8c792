package api

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/store/views/page"
)

type overviewQuery struct {
	Group  string `query:"group" doc:"Only the agents that are dead, stuck, unknown, degraded, quiet, paused or healthy."`
	Search string `query:"search" maxLength:"1000" doc:"Words that the name, state, mode or activity has to hold."`
	Limit  int    `query:"limit" default:"200" minimum:"0" maximum:"1000" doc:"How many agents to have, worst first."`
	Keep   string `query:"keep" doc:"An agent to have besides."`
}

type overview struct {
	page.Overview
	CanWrite bool         `json:"can_write" doc:"Whether this caller may change anything."`
	Monitor  monitorState `json:"monitor"`
}

func (s *Server) getOverview(ctx context.Context, in *overviewQuery) (overview, error) {
	o, err := s.overview.get(ctx, func(ctx context.Context) (page.Overview, error) { return page.ReadOverview(ctx, s.db) })
	if err == nil {
		o, err = o.Narrow(page.AgentFilter(*in))
	}
	canWrite, _ := ctx.Value(canWriteKey{}).(bool)
	return overview{o, canWrite, s.passes.state()}, err
}

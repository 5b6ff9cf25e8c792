package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type statusQuery struct {
	Agents              string  `query:"agents" doc:"Comma-separated. One that does not exist is dead."`
	Tier                string  `query:"tier" doc:"both (the default), infra or functional."`
	IdleOK              bool    `query:"idle_ok" doc:"Count a quiet agent as ok."`
	InfraThreshold      seconds `query:"infra_threshold_seconds"`
	FunctionalThreshold seconds `query:"functional_threshold_seconds"`
	RequireMonitor      bool    `query:"require_monitor"`
	Release             string  `query:"release" doc:"Count only instances of this release."`
}

type statusReply struct {
	Status int
	Body   failover.Report
}

func (s *Server) status(ctx context.Context, in *statusQuery) (*statusReply, error) {
	options := failover.CheckOptions{
		Tier: failover.Tier(in.Tier), IdleOK: in.IdleOK, RequireMonitor: in.RequireMonitor, Release: in.Release,
		InfraThreshold: in.InfraThreshold.duration(), FunctionalThreshold: in.FunctionalThreshold.duration(),
	}
	if in.Agents != "" {
		for name := range strings.SplitSeq(in.Agents, ",") {
			options.Agents = append(options.Agents, strings.TrimSpace(name))
		}
	}
	switch report, err := failover.Check(ctx, s.db, options); {
	case err == nil:
		return &statusReply{http.StatusOK, report}, nil
	case errors.Is(err, fleet.ErrInvalid):
		return nil, err
	default:
		return &statusReply{http.StatusServiceUnavailable, report}, nil
	}
}

func (s *Server) queues(ctx context.Context, _ *struct{}) (map[string]int, error) {
	return s.operator.Queues(ctx)
}

func (s *Server) cooldowns(ctx context.Context, _ *struct{}) ([]fleet.Cooldown, error) {
	return s.operator.Cooldowns(ctx)
}

func (s *Server) policy(ctx context.Context, _ *struct{}) (json.RawMessage, error) {
	return s.operator.Policy(ctx)
}

func (s *Server) roles(ctx context.Context, _ *struct{}) ([]fleet.Role, error) {
	return s.views().Roles(ctx)
}

type rolePath struct {
	Primary string `path:"primary"`
}

func (s *Server) role(ctx context.Context, in *rolePath) (fleet.Role, error) {
	return s.agents.Role(ctx, in.Primary, agentapi.RoleQuery{})
}

func (s *Server) mutes(ctx context.Context, _ *struct{}) ([]fleet.Mute, error) {
	return s.operator.Mutes(ctx)
}

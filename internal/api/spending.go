package api

import (
	"context"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type spendQuery struct {
	Since seconds `query:"since_seconds" default:"86400"`
	Agent string  `query:"agent" doc:"Only this agent's spending, with its budgets and the fleet's."`
}

func (s *Server) spend(ctx context.Context, in *spendQuery) (fleet.Spending, error) {
	if in.Agent != "" {
		return s.operator.Spending(ctx, in.Since.duration(), in.Agent)
	}
	return s.operator.Spending(ctx, in.Since.duration())
}

type brakeReply struct {
	Agents []string `json:"agents" doc:"Those that were stopped or resumed."`
}

func brakeReplyOf(agents []string, err error) (brakeReply, error) { return brakeReply{agents}, err }

func (s *Server) stopAgent(ctx context.Context, in *agentPath) (brakeReply, error) {
	return brakeReplyOf(s.operator.Stop(ctx, in.Agent))
}

func (s *Server) resumeAgent(ctx context.Context, in *agentPath) (brakeReply, error) {
	return brakeReplyOf(s.operator.Resume(ctx, in.Agent))
}

func (s *Server) stopAll(ctx context.Context, _ *struct{}) (brakeReply, error) {
	return brakeReplyOf(s.operator.Stop(ctx, failover.All))
}

func (s *Server) resumeAll(ctx context.Context, in *IfCount) (brakeReply, error) {
	return brakeReplyOf(s.operator.If(failover.Expected{Count: in.Count.unlessAny()}).Resume(ctx, failover.All))
}

package api

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type policyCall struct {
	DryRun  bool   `query:"dry_run" doc:"Only say what would change."`
	RawBody []byte `contentType:"application/yaml"` // of which JSON is a part
}

func (s *Server) apply(ctx context.Context, in *policyCall) (failover.Applied, error) {
	if err := input.FleetFile(in.RawBody); err != nil {
		return failover.Applied{}, err
	}
	if in.DryRun {
		return s.operator.Preview(ctx, in.RawBody)
	}
	return s.operator.Apply(ctx, in.RawBody)
}

type modeRequest struct {
	Mode fleet.Mode `json:"mode" doc:"active, draining, paused or retired."`
}

// IfCount is exported only because huma fills in no other embedded type.
type IfCount struct {
	Count ifNumber `query:"if_count" doc:"Refuse with 409 to end more cooldowns or stops; -1 is any."`
}

type modeCall struct {
	Agent   string         `path:"agent"`
	IfMode  fleet.Mode     `query:"if_mode" doc:"Refuse with 409 unless it is still in this mode."`
	IfState failover.State `query:"if_state" doc:"Likewise, its state."`
	IfCount
	Body modeRequest
}

func (s *Server) setMode(ctx context.Context, in *modeCall) error {
	expected := failover.Expected{Mode: in.IfMode, State: in.IfState, Count: in.Count.unlessAny()}
	return s.operator.If(expected).SetMode(ctx, in.Agent, in.Body.Mode)
}

type timeoutRequest struct {
	Timeout seconds `json:"timeout_seconds" doc:"Zero removes it. It lasts until a fleet file is next applied."`
}

func (s *Server) setTimeout(ctx context.Context, in *agentCall[timeoutRequest]) error {
	return s.operator.SetTimeout(ctx, in.Agent, in.Body.Timeout.duration())
}

type cooldownRequest struct {
	Reason     fleet.Reason `json:"reason" example:"rate_limit"`
	Model      string       `json:"model,omitempty"`
	RetryAfter seconds      `json:"retry_after_seconds,omitempty" doc:"Replaces the reason's ladder."`
}

func (s *Server) addCooldown(ctx context.Context, in *agentCall[cooldownRequest]) (fleet.Cooldown, error) {
	return s.operator.AddCooldown(ctx, failover.CooldownRequest{
		Agent: in.Agent, Reason: in.Body.Reason, Model: in.Body.Model, RetryAfter: in.Body.RetryAfter.duration(),
	})
}

type clearQuery struct {
	Agent   string    `path:"agent"`
	Model   string    `query:"model" doc:"Without it, all of the agent's cooldowns end."`
	IfUntil time.Time `query:"if_until" doc:"Refuse with 409 unless the last of them still ends then."`
	IfCount
}

func (s *Server) clearCooldowns(ctx context.Context, in *clearQuery) ([]fleet.Cooldown, error) {
	expected := failover.Expected{Until: in.IfUntil, Count: in.Count.unlessAny()}
	return s.operator.If(expected).ClearCooldowns(ctx, in.Agent, cmp.Or(in.Model, failover.All))
}

type switchRequest struct {
	To string `json:"to,omitempty" doc:"The default is the primary if the role is away, else the first available standby."`
}

type switchCall struct {
	Primary string   `path:"primary"`
	IfEpoch ifNumber `query:"if_epoch" doc:"Refuse with 409 unless it is still in this epoch; -1 is any."`
	Body    switchRequest
}

func (s *Server) switchRole(ctx context.Context, in *switchCall) (fleet.Role, error) {
	return s.operator.If(failover.Expected{Epoch: in.IfEpoch.unlessAny()}).SwitchRole(ctx, in.Primary, in.Body.To)
}

type holdReply struct {
	Ended bool `json:"ended" doc:"False if there was no hold."`
}

type holdQuery struct {
	IfUntil time.Time `query:"if_until" doc:"Refuse with 409 if the hold is not the one that ends then."`
}

func (s *Server) endHold(ctx context.Context, in *holdQuery) (holdReply, error) {
	ended, err := s.operator.If(failover.Expected{Until: in.IfUntil}).EndHold(ctx)
	return holdReply{ended}, err
}

type muteRequest struct {
	Subject string  `json:"subject,omitempty" doc:"An agent, a task id or a check. The default is every subject."`
	For     seconds `json:"for_seconds" doc:"Zero ends the mute. No other time shortens one that is running."`
}

type muteCall struct {
	IfUntil time.Time `query:"if_until" doc:"Refuse with 409 if the mute is not the one that ends then."`
	Body    muteRequest
}

func (s *Server) mute(ctx context.Context, in *muteCall) (fleet.Mute, error) {
	operator := s.operator.If(failover.Expected{Until: in.IfUntil})
	until, err := operator.Mute(ctx, cmp.Or(in.Body.Subject, failover.All), in.Body.For.duration())
	return fleet.Mute{Subject: in.Body.Subject, Until: until}, err
}

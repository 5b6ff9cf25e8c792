package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/server/agentapi"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// longPoll calls try until it is done, the time is up, the caller has gone or the server stops.
func (s *Server) longPoll(ctx context.Context, patience time.Duration, try func() (done bool)) (busy error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	var counted int64 // only a caller whose first try finds nothing counts as waiting
	defer func() { s.waiting.Add(-counted) }()
	loop.Poll(ctx, patience, func() bool {
		if try() || patience == 0 {
			return true
		}
		if counted == 0 {
			if counted = 1; s.waiting.Add(counted) > maxWaiting {
				busy = refuse(http.StatusTooManyRequests, "busy", "%d callers are waiting already\nTry again shortly, or run another monitor.", maxWaiting)
			}
		}
		return busy != nil
	})
	return busy
}

type claimRequest struct {
	ClaimID  string  `json:"claim_id,omitempty" doc:"New for each task. Repeating it after a lost reply returns the same task."`
	Instance string  `json:"instance,omitempty" doc:"An instance that has beaten. Its exit releases the claim."`
	Wait     seconds `json:"wait_seconds,omitempty" maximum:"60"`
	Expect   seconds `json:"expect_seconds,omitempty" doc:"How long the agent may be silent after the claim."`
	Tier     string  `json:"tier,omitempty" doc:"Claim only while a model of this tier is not cooling."`
}

type claimReply struct {
	Task   *fleet.Task `json:"task"`
	Model  string      `json:"model,omitempty"`
	Reason string      `json:"reason,omitempty" doc:"Why the task is null."`
}

func (s *Server) claim(ctx context.Context, in *agentCall[claimRequest]) (claimReply, error) {
	request := in.Body
	agent := s.agent(in.Agent, heartbeat.WithInstance(request.Instance), heartbeat.WithExpect(request.Expect.duration()), heartbeat.WithTier(request.Tier))
	var reply claimReply
	var busy error
	poll := func(try func() bool) { busy = s.longPoll(ctx, request.Wait.duration(), try) }
	err := agentapi.Claim(ctx, agent, request.ClaimID, poll, func(claim *heartbeat.Claim) error {
		reply = claimReply{Task: &claim.Task, Model: claim.Model}
		return nil
	})
	if errors.Is(err, fleet.ErrNoTask) {
		return claimReply{Reason: err.Error()}, busy
	}
	return reply, err
}

type taskCall[B any] struct {
	ID   string `path:"id"`
	Body B
}

// asOwner acts on the claim that a token stands for.
func (s *Server) asOwner(ctx context.Context, id string, token int64, act func(*heartbeat.Claim) error) error {
	claim, err := heartbeat.Resume(ctx, s.db, id, token)
	if err != nil {
		return err
	}
	return act(claim)
}

type progressRequest struct {
	Token      int64   `json:"token"`
	Step       string  `json:"step,omitempty"`
	Checkpoint string  `json:"checkpoint,omitempty" doc:"Handed to the next owner. At most 64 KiB."`
	Expect     seconds `json:"expect_seconds,omitempty" doc:"Declares a silence from now on."`
}

func (s *Server) progress(ctx context.Context, in *taskCall[progressRequest]) error {
	return s.asOwner(ctx, in.ID, in.Body.Token, func(claim *heartbeat.Claim) error {
		return claim.Progress(ctx, heartbeat.Progress{Step: in.Body.Step, Checkpoint: in.Body.Checkpoint, Expect: in.Body.Expect.duration()})
	})
}

type completeRequest struct {
	Token  int64  `json:"token"`
	Result string `json:"result,omitempty" doc:"At most 1 MiB."`
	Model  string `json:"model,omitempty" doc:"The model that did the work, whose ladders are reset."`
}

func (s *Server) complete(ctx context.Context, in *taskCall[completeRequest]) error {
	return s.asOwner(ctx, in.ID, in.Body.Token, func(claim *heartbeat.Claim) error {
		claim.Model = in.Body.Model
		return claim.Complete(ctx, in.Body.Result)
	})
}

type failRequest struct {
	Token      int64        `json:"token"`
	Error      string       `json:"error,omitempty"`
	Permanent  bool         `json:"permanent,omitempty" doc:"End the task as failed, whatever attempts it has left."`
	TimedOut   bool         `json:"timed_out,omitempty" doc:"The agent stopped the work at its timeout."`
	Reason     fleet.Reason `json:"reason,omitempty" example:"rate_limit" doc:"Starts a cooldown."`
	Model      string       `json:"model,omitempty"`
	RetryAfter seconds      `json:"retry_after_seconds,omitempty" doc:"A vendor's retry time. It needs a reason."`
}

func (s *Server) fail(ctx context.Context, in *taskCall[failRequest]) error {
	request := in.Body
	if err := limits.OptionalName("model", request.Model); err != nil {
		return err
	}
	failure := &heartbeat.Failure{Permanent: request.Permanent, Reason: request.Reason, Model: request.Model, RetryAfter: request.RetryAfter.duration()}
	switch {
	case request.TimedOut:
		failure.Err = errs.New(fleet.ErrTimeout, "%s", cmp.Or(request.Error, fleet.ErrTimeout.Error()))
	case request.Error != "":
		failure.Err = errors.New(request.Error)
	}
	return s.asOwner(ctx, in.ID, request.Token, func(claim *heartbeat.Claim) error { return claim.Fail(ctx, failure) })
}

type handBackRequest struct {
	Token int64 `json:"token"`
}

func (s *Server) handBack(ctx context.Context, in *taskCall[handBackRequest]) error {
	return s.asOwner(ctx, in.ID, in.Body.Token, func(claim *heartbeat.Claim) error { return claim.Release(ctx) })
}

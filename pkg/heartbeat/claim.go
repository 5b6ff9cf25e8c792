package heartbeat

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Claim is an agent's hold on a task. Each of its methods presents the token,
// stamps the agent's functional heartbeat in the same write, and is safe to
// repeat. With a stale token it returns [fleet.ErrClaimLost] and changes nothing.
// The methods are safe for concurrent use.
type Claim struct {
	// Task is the task as it was when claimed, with the checkpoint of its last owner.
	fleet.Task
	// Model is the model that the work uses, if known. [WithTier] sets it, and so
	// may a handler. A failure that names no model cools this one, and a success
	// resets only its ladders instead of every model's.
	// Do not set it while another goroutine calls the claim's methods.
	Model string `json:"model,omitempty"`

	api     agentapi.API
	held    activity.HeldClaim
	timeout time.Duration
	// ending is true from when the owner asks to end the claim, unless that fails.
	ending, ended atomic.Bool
	output        atomic.Pointer[string]
	waits         waits
}

func newClaim(api agentapi.API, reply agentapi.ClaimReply) *Claim {
	return &Claim{
		Task: *reply.Task, Model: reply.Model, api: api, timeout: human.FromSeconds(reply.Timeout),
		held: activity.HeldClaim{Task: reply.Task.ID, Token: reply.Task.Token, Serial: reply.Serial},
	}
}

func (c *Claim) owner() agentapi.Owner {
	return agentapi.Owner{Token: c.held.Token, Serial: c.held.Serial, Output: *cmp.Or(c.output.Load(), new(string))}
}

// Resume returns the claim that a task's id and token stand for, so that a
// process other than the claimer can go on with it. A stale token shows when the claim is used.
func Resume(ctx context.Context, db *fleet.DB, taskID string, token int64) (*Claim, error) {
	api := host.Reach(db, "", "")
	if err := limits.Name("task id", taskID); err != nil {
		return nil, err
	}
	state, err := api.ClaimState(ctx, taskID, agentapi.ClaimStateRequest{Token: token, Whole: true})
	if err != nil {
		return nil, err
	}
	claim := newClaim(api, agentapi.ClaimReply{Task: state.Task, Serial: state.Serial})
	claim.held.Token = token
	return claim, nil
}

// SetOutput keeps the last 4 KiB of what the work has printed so far, for the task's history.
// It writes nothing: the text is stored with the claim's next report, or with its end.
// The environment's secrets are masked in it, as in a failure's error.
func (c *Claim) SetOutput(text string) {
	c.output.Store(new(limits.Tail(secret.Mask(text), limits.MaxOutput)))
}

// Complete finishes the task with a result of at most 1 MiB, in one write.
// Keys and tokens of the environment are masked in it.
func (c *Claim) Complete(ctx context.Context, result string) error {
	request := agentapi.CompleteRequest{Owner: c.owner(), Result: result, Model: c.Model}
	return c.end(func() error { return c.api.Complete(ctx, c.held.Task, request) })
}

// Fail gives the task up because of cause. It uses an attempt, and the task is
// tried again after a delay, unless it was the last or a [Failure] says otherwise.
func (c *Claim) Fail(ctx context.Context, cause error) error {
	request := failRequest(cause)
	request.Owner, request.Model = c.owner(), c.Model
	return c.end(func() error { return c.api.Fail(ctx, c.held.Task, request) })
}

// Release hands the task back unfinished, with its checkpoint. It uses no attempt.
func (c *Claim) Release(ctx context.Context) error {
	return c.handBack(ctx, agentapi.HandBackRequest{})
}

func (c *Claim) handBack(ctx context.Context, request agentapi.HandBackRequest) error {
	request.Owner = c.owner()
	return c.end(func() error { return c.api.HandBack(ctx, c.held.Task, request) })
}

// end makes the claim's last write.
func (c *Claim) end(write func() error) error {
	c.ending.Store(true)
	err := write()
	if err == nil {
		c.ended.Store(true)
	}
	c.ending.Store(c.ended.Load())
	return err
}

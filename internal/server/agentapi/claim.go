package agentapi

import (
	"context"
	"errors"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Claim tries for a task as often as poll says, and gives it to deliver. The end of ctx never
// cuts a call to the store short, since that claim could land with nobody to work on it.
// An undelivered claim is handed back, unless it has an id by which the caller can ask again.
func Claim(
	ctx context.Context, agent *heartbeat.Agent, id string,
	poll func(try func() (done bool)), deliver func(*heartbeat.Claim) error,
) (err error) {
	unbroken := context.WithoutCancel(ctx)
	var claim *heartbeat.Claim
	poll(func() bool {
		claim, err = agent.Claim(unbroken, heartbeat.WithClaimID(id))
		return !errors.Is(err, fleet.ErrNoTask)
	})
	if err != nil {
		return err
	}
	if err = ctx.Err(); err == nil {
		err = deliver(claim)
	}
	if err != nil && id == "" {
		return errors.Join(err, claim.Release(unbroken))
	}
	return err
}

// ClaimRequest is the body of POST /agents/{agent}/claim.
type ClaimRequest struct {
	ClaimID  string  `json:"claim_id,omitempty" doc:"New for each task. Repeating it after a lost reply returns the same task."`
	Instance string  `json:"instance,omitempty" empty:"ok" doc:"An instance that has beaten. Its exit releases the claim."`
	Wait     Seconds `json:"wait_seconds,omitempty" maximum:"60"`
	Expect   Seconds `json:"expect_seconds,omitempty" empty:"ok" doc:"How long the agent may be silent after each report."`
	Tier     string  `json:"tier,omitempty" doc:"Claim only while a model of this tier is not cooling."`
}

// ClaimReply answers a ClaimRequest.
type ClaimReply struct {
	Task    *fleet.Task `json:"task"`
	Model   string      `json:"model,omitempty"`
	Timeout float64     `json:"timeout_seconds,omitempty" doc:"How long the work may take: the task's limit, else the agent's."`
	Reason  string      `json:"reason,omitempty" doc:"Why the task is null."`
}

func (a *API) claim(ctx context.Context, name string, r ClaimRequest) (reply ClaimReply, err error) {
	agent, err := a.agent(name, r.Instance, heartbeat.WithExpect(r.Expect.Duration()), heartbeat.WithTier(r.Tier))
	if err != nil {
		return reply, err
	}
	var busy error
	poll := func(try func() bool) { busy = a.longPoll(ctx, r.Wait.Duration(), try) }
	err = Claim(ctx, agent, r.ClaimID, poll, func(claim *heartbeat.Claim) error {
		timeout := (&records.Task{Task: claim.Task}).Timeout(records.From(a.DB).Policy().Policy)
		reply = ClaimReply{Task: &claim.Task, Model: claim.Model, Timeout: timeout.Seconds()}
		return nil
	})
	if errors.Is(err, fleet.ErrNoTask) {
		return ClaimReply{Reason: err.Error()}, busy
	}
	return reply, err
}

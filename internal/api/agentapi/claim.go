package agentapi

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Claim waits up to patience for a task, and gives it to deliver. The end of ctx never
// cuts a call to the store short, since that claim could land with nobody to work on it.
// An undelivered claim is handed back, unless it has an id by which the caller can ask again.
func Claim(
	ctx context.Context, agent *heartbeat.Agent, id string, patience time.Duration, deliver func(*heartbeat.Claim) error,
) error {
	unbroken := wake.WithGate(context.WithoutCancel(ctx), func() context.Context { return wake.Gated(ctx) })
	claim, err := agent.Claim(unbroken, heartbeat.WithClaimID(id), heartbeat.WithWait(patience))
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
	gate, leave := a.waitInLine(ctx)
	err = Claim(wake.WithGate(ctx, gate), agent, r.ClaimID, r.Wait.Duration(), func(claim *heartbeat.Claim) error {
		timeout := (&records.Task{Task: claim.Task}).Timeout(storeio.From(a.DB).Policy().Policy)
		reply = ClaimReply{Task: &claim.Task, Model: claim.Model, Timeout: timeout.Seconds()}
		return nil
	})
	busy := leave()
	if errors.Is(err, fleet.ErrNoTask) {
		return ClaimReply{Reason: err.Error()}, busy
	}
	return reply, err
}

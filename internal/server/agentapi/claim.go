// Package agentapi claims a task for a caller in another process, which may go away at any moment.
package agentapi

import (
	"context"
	"errors"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Claim tries for a task as often as poll says, and gives it to deliver. The end of ctx never
// cuts a call to the store short, since that claim could land with nobody to work on it.
// An undelivered claim is handed back, unless it has an id by which the caller can ask again.
func Claim(ctx context.Context, agent *heartbeat.Agent, id string, poll func(try func() (done bool)), deliver func(*heartbeat.Claim) error) (err error) {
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

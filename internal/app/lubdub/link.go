package lubdub

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// agentVerb is verb for what an agent needs. It reaches the fleet by [app.through], and so may never open the store.
func (a *app) agentVerb(use, short, example string, act action) *cobra.Command {
	return a.bareVerb(use, short, example, func(ctx context.Context, args []string) error {
		defer a.closeStore()
		return act(ctx, args)
	})
}

// through makes one call on the socket of the worker or sidecar that this program runs under.
// It uses the store if there is no socket, or if that cannot have acted and the store's settings are at hand.
func (a *app) through(onSocket func(agentapi.Client) error, onStore func() error) error {
	var refused error
	if path := socket.Offered(); path != "" && !a.store.Named() && a.db == nil {
		client := agentapi.NewClient(path)
		defer client.Close()
		refused = onSocket(client)
		if !errors.Is(refused, socket.ErrDead) && !errors.Is(refused, apierror.ErrNotServed) || !storeenv.AtHand() {
			return refused
		}
	}
	if err := a.openStore(); err != nil {
		return err
	}
	return onStore()
}

// asOwner is through for a call that presents a claim's token.
func (a *app) asOwner(
	ctx context.Context, id string, token int64, onSocket func(agentapi.Client) error, onStore func(*heartbeat.Claim) error,
) error {
	return a.through(onSocket, func() error {
		claim, err := heartbeat.Resume(ctx, a.db, id, token)
		if err != nil {
			return err
		}
		return onStore(claim)
	})
}

// readTask gets no running attempt from a socket.
func (a *app) readTask(ctx context.Context, id string) (story views.TaskStory, err error) {
	err = a.through(func(c agentapi.Client) (err error) {
		story.Task, err = c.Task(ctx, id, 0)
		return err
	}, func() (err error) {
		story, err = a.views().Task(ctx, id)
		return err
	})
	return story, err
}

// waitForTask is [delegation.Wait], on either path.
func (a *app) waitForTask(ctx context.Context, id string) (task fleet.Task, err error) {
	err = a.through(func(c agentapi.Client) error {
		for ctx.Err() == nil {
			seen, err := c.Task(ctx, id, agentapi.MaxWait)
			if err == nil {
				task = seen
			}
			switch over, failure := records.Over(task, task.Status == fleet.Frozen || task.Status == fleet.ResetAfterTimeout); {
			case err == nil && over:
				return failure
			case errors.Is(err, socket.ErrDead), err != nil && !errors.Is(err, fleet.ErrUnavailable):
				return err
			}
			timing.Sleep(ctx, timing.Interval/5)
		}
		return context.Cause(ctx)
	}, func() (err error) {
		task, err = delegation.Wait(ctx, a.db, id)
		return err
	})
	return task, err
}

// claimThrough is [agentapi.Claim] on a socket, where one call can wait only so long.
func claimThrough(
	ctx context.Context, c agentapi.Client, agent string, request agentapi.ClaimRequest, patience time.Duration,
	deliver func(*heartbeat.Claim) error,
) error {
	for giveUp := time.Now().Add(patience); ; {
		request.Wait = seconds(min(max(time.Until(giveUp), 0), agentapi.MaxWait))
		reply, err := c.Claim(ctx, agent, request)
		switch {
		case err != nil:
			return cmp.Or(ctx.Err(), err)
		case reply.Task == nil && time.Now().Before(giveUp):
			continue
		case reply.Task == nil:
			return errs.New(fleet.ErrNoTask, "%s", reply.Reason)
		}
		err = deliver(&heartbeat.Claim{Task: *reply.Task, Model: reply.Model})
		if err != nil && request.ClaimID == "" {
			return errors.Join(err, c.HandBack(context.WithoutCancel(ctx), reply.Task.ID, reply.Task.Token))
		}
		return err
	}
}

func seconds(d time.Duration) agentapi.Seconds { return agentapi.Seconds(d.Seconds()) }

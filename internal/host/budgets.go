package host

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/host/succession"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// keepTurns gives the Manager the last process's counts of spending, and returns its Run.
func (h *Host) keepTurns() func(context.Context) {
	journal := succession.OpenJournal(h.store.String(), h.Turns.Binding().Agents)
	h.Turns.Meter().SetJournal(journal)
	return func(ctx context.Context) {
		defer journal.Close()
		h.Turns.Run(ctx)
	}
}

// Claim implements [agentapi.API]. The request's budget then also holds for the agent's turns here,
// which is how a worker's own limits reach the sidecar above it.
func (h *Host) Claim(ctx context.Context, agent string, r agentapi.ClaimRequest) (agentapi.ClaimReply, error) {
	limits, err := spend.ParseLimits(r.Budget)
	if err != nil {
		return agentapi.ClaimReply{}, err
	}
	// A claimer with no budget must not lift that of another, whose task is still running.
	if h.Turns.Binding().Has(agent) && (len(limits) > 0 || len(h.Held(agent)) == 0) {
		h.Turns.Meter().SetLimits(agent, limits)
	}
	if len(limits) > 0 {
		h.startTurns(ctx)
	}
	r.Budget = slices.Concat(h.budget, r.Budget)
	reply, err := h.Verbs.Claim(ctx, agent, r)
	if reply.Task != nil && h.Turns.HasProxy() {
		h.forgetAbandoned(ctx, agent)
	}
	return reply, err
}

// forgetAbandoned forgets the claims whose workers have died, since a proxy's turns serve an agent's only claim.
func (h *Host) forgetAbandoned(ctx context.Context, agent string) {
	if held := h.Held(agent); len(held) > 1 {
		_, _ = h.awaitLoss(ctx, activity.Batch{Claims: held}) // it forgets those that are lost; the new claim stands either way
	}
}

// Fail implements [agentapi.API]. After an outage it must not overtake the news that a brake was the cause,
// or the task would use an attempt. Its caller tries again, as in the outage itself.
func (h *Host) Fail(ctx context.Context, id string, r agentapi.FailRequest) error {
	meter := h.Turns.Meter()
	if meter.Settle(ctx); !meter.Settled(id) {
		return errs.New(fleet.ErrUnavailable, "%s does not know yet that task %s was braked", h.store, id).WithHint("Try again.")
	}
	return h.Verbs.Fail(ctx, id, r)
}

// Complete implements [agentapi.API]. It fails the attempt instead if the proxy has stopped its model calls.
func (h *Host) Complete(ctx context.Context, id string, r agentapi.CompleteRequest) error {
	abort, found := h.Turns.ProxyAbort(id, r.Token)
	if !found {
		return h.Verbs.Complete(ctx, id, r)
	}
	why := agentapi.AbortError(abort)
	if err := h.Fail(ctx, id, agentapi.FailRequest{Owner: r.Owner, Error: why.Error(), Looped: abort.Loop}); err != nil {
		return err
	}
	return errs.New(fleet.ErrClaimLost, "task %s is not completed, since its work was cut short: %s", id, why)
}

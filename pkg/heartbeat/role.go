package heartbeat

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// HoldsRole reports whether the agent holds primary's role now, and who does, in which epoch.
func (a *Agent) HoldsRole(ctx context.Context, primary string) (fleet.Role, bool, error) {
	if err := cmp.Or(a.invalid, limits.AgentName(primary)); err != nil {
		return fleet.Role{}, false, err
	}
	role, err := a.api.Role(ctx, primary, agentapi.RoleQuery{})
	if err != nil {
		return fleet.Role{}, false, err
	}
	return role, role.Holder == a.name, nil
}

// RoleContext returns a context that ends, with the cause [fleet.ErrRoleLost],
// within a second of the role's next move, or when the store has been out of
// reach for so long that it may have moved. It fails with that error if the
// agent does not hold the role now. Call cancel when done.
//
// For that second two agents can act as the holder. Where that matters, fence
// the outside resource with the epoch from [Agent.HoldsRole].
func (a *Agent) RoleContext(ctx context.Context, primary string) (_ context.Context, cancel context.CancelFunc, _ error) {
	role, holds, err := a.HoldsRole(ctx, primary)
	if err != nil {
		return nil, nil, err
	}
	if !holds {
		return nil, nil, roleLost(role)
	}
	ctx, end := context.WithCancelCause(ctx)
	go func() { end(a.awaitRoleLoss(ctx, role)) }()
	return ctx, func() { end(nil) }, nil
}

func (a *Agent) awaitRoleLoss(ctx context.Context, held fleet.Role) error {
	for confirmed := time.Now(); timing.Sleep(ctx, timing.Interval/5); {
		thresholds := agentapi.LimitsNow(ctx, a.api, a.name)
		patience := min(thresholds.Infra, thresholds.Functional).Duration()
		doubt := confirmed.Add(patience)
		bounded, cancel := context.WithDeadline(ctx, doubt)
		query := agentapi.RoleQuery{Epoch: held.Epoch, Wait: min(patience/20, time.Until(doubt)/2)}
		role, err := a.api.Role(bounded, held.Primary, query)
		cancel()
		switch {
		case err == nil && role.Epoch != held.Epoch:
			return roleLost(role)
		case err == nil:
			confirmed = time.Now()
		case !time.Now().Before(doubt):
			return errs.New(fleet.ErrRoleLost, "the role of %s may have moved: %w", held.Primary, err)
		}
	}
	return nil
}

func roleLost(role fleet.Role) error {
	return errs.New(fleet.ErrRoleLost, "%s holds the role of %s, in epoch %d", role.Holder, role.Primary, role.Epoch)
}

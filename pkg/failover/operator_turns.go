package failover

import (
	"cmp"
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AbortTurn tells one of an agent's open turns to end. Its process hears of that within a few seconds, and the turn
// is open until the process has ended it. It is safe to repeat. It refuses an id that is open on several instances.
func (o *Operator) AbortTurn(ctx context.Context, agent, turn string) error {
	return o.AbortTurnOn(ctx, "", agent, turn)
}

// AbortTurnOn is [Operator.AbortTurn] for the turn on one instance, or on any if that is "".
func (o *Operator) AbortTurnOn(ctx context.Context, instance, agent, turn string) error {
	if err := cmp.Or(limits.Name("turn id", turn), limits.OptionalName("instance id", instance)); err != nil {
		return err
	}
	var instances []records.Instance
	return o.updateAgent(ctx, agent, func(tx *records.Tx, _ *records.Agent) error {
		var open, places []string
		var found *records.Instance
		for n := range instances {
			i := &instances[n]
			if instance != "" && i.ID != instance {
				continue
			}
			ids := i.TurnsOf(agent)
			open = append(open, ids...)
			if slices.Contains(ids, turn) || slices.Contains(i.OmittedTurns[agent], activity.Mark(turn)) {
				found, places = i, append(places, i.ID+" ("+i.Label()+")")
			}
		}
		switch len(places) {
		case 0:
			return noSuchTurn(agent, turn, open)
		case 1:
			tx.AbortTurn(found, agent, turn)
			return nil
		default:
			return errs.Invalidf("%s has a turn %q on %d instances", agent, turn, len(places)).
				WithHint("Name one with --instance: %s.", human.Join(places[:min(len(places), maxListed)]))
		}
	}, records.OpenInstances(&instances))
}

// maxListed is how many turns or instances a hint names.
const maxListed = 5

func noSuchTurn(agent, turn string, open []string) error {
	err := errs.New(fleet.ErrNotFound, "%s has no open turn %q", agent, turn)
	if len(open) == 0 {
		return err.WithHint("It has none at all; a new one shows within 5 s.")
	}
	return err.WithHint("Its open turns include %s.", human.Join(open[:min(len(open), maxListed)]))
}

package failover

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AbortTurn tells one of the open turns in an agent's report to end. Its process hears of that within
// a few seconds, and the turn is open until the process has ended it. It is safe to repeat.
func (o *Operator) AbortTurn(ctx context.Context, agent, turn string) error {
	if err := limits.Name("turn id", turn); err != nil {
		return err
	}
	var instances []records.Instance
	return o.updateAgent(ctx, agent, func(tx *records.Tx, _ *records.Agent) error {
		var open []string
		for _, instance := range instances {
			instance.Turns = slices.Clone(instance.Turns)
			for i, stored := range instance.Turns {
				if stored.Agent == agent {
					open = append(open, stored.ID)
				}
				if stored.Agent == agent && stored.ID == turn && stored.Aborted == "" {
					const why = "an operator asked for it"
					instance.Turns[i].Aborted = why
					tx.RecordAbort(activity.Abort{Agent: agent, Turn: turn, Reason: why}, fleet.Info)
					tx.Save(&instance)
				}
			}
		}
		if slices.Contains(open, turn) {
			return nil
		}
		return noSuchTurn(agent, turn, open)
	}, records.OpenInstances(&instances))
}

func noSuchTurn(agent, turn string, open []string) error {
	const maxListed = 5
	err := errs.New(fleet.ErrNotFound, "%s has no open turn %q", agent, turn)
	if len(open) == 0 {
		return err.WithHint("It has none at all; a new one shows within 5 s.")
	}
	return err.WithHint("Its open turns include %s.", human.Join(open[:min(len(open), maxListed)]))
}

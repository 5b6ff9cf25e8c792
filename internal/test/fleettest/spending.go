package fleettest

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Spend stores a call of ten tokens of an agent, as its host would.
func (f *Fleet) Spend(agent, model string, dollars spend.Money) {
	var agents []records.Agent
	var shares records.FleetShares
	f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
		call := spend.Charge{Agent: agent, Model: model, At: tx.Now, Spent: spend.Spent{Tokens: 10, Cost: dollars * spend.Dollar}}
		tx.Charge([]spend.Charge{call}, records.Accounts{
			Agents: records.AgentsNamed([]string{agent}, agents), Shares: &shares,
			Limits: func(string) []spend.Limit { return nil },
		})
		return nil
	}, records.Where(&agents), shares.Part()))
}

// Stats returns an agent's statistics of the last month.
func (f *Fleet) Stats(agent string) failover.AgentStats {
	for _, stats := range Must(failover.NewOperator(f.direct).Stats(f.Store.onClock(f.Ctx), 31*24*time.Hour)) {
		if stats.Agent == agent {
			return stats
		}
	}
	return failover.AgentStats{Agent: agent}
}

// Runaway runs a turn whose calls cost a dollar each, and returns how many it made before it was stopped, or else nine.
func (f *Fleet) Runaway(turns *heartbeat.Turns) (made int) {
	_ = turns.Run(f.Ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
		for call := turn.Model("m"); ctx.Err() == nil && made < 9; call = turn.Model("m") {
			made++
			call.End(heartbeat.Result{Usage: fleet.Usage{CostUSD: 1}})
		}
		return ctx.Err()
	})
	return made
}

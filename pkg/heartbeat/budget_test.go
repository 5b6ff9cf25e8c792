package heartbeat_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAWorkersOwnBudgetsStopItsRunaways(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("first", "second")
		agent, calls := f.Agent("a", heartbeat.WithBudget("$3/task", "$5/day")), 0
		turns := openTurns(f, agent)
		ctx, cancel := context.WithTimeout(f.Ctx, time.Hour)
		defer cancel()
		f.OK(agent.Work(ctx, func(ctx context.Context, _ *heartbeat.Claim) (string, error) {
			return "", turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
				for call := turn.Model("m"); ctx.Err() == nil; call = turn.Model("m") {
					calls++
					call.End(heartbeat.Result{Usage: fleet.Usage{CostUSD: 1}})
				}
				return ctx.Err()
			})
		}))
		assert.Equal(t, 5, calls)
		first, second := f.Task("first"), f.Task("second")
		assert.Equal(t, fleet.Failed, first.Status)
		assert.Equal(t, []any{fleet.Pending, 0, 1}, []any{second.Status, second.Attempts, len(second.Ended)})
		assert.Contains(t, f.Problems(), "BUDGET_SPENT/a")

		_, err := f.Agent("a", heartbeat.WithBudget("20")).Claim(f.Ctx)
		assert.ErrorIs(t, err, fleet.ErrInvalid)
	})
}

func TestATaskThatIsBrakedInAnOutageUsesNoAttempt(t *testing.T) {
	for outage := 10 * time.Second; outage < 20*time.Second; outage += time.Second {
		fleettest.Bubble(t, func(f *fleettest.Fleet) {
			f.Apply("agents: {a: {budget: {day: $1}}}")
			f.Add("t")
			agent := f.Agent("a")
			turns := openTurns(f, agent)
			ctx, cancel := context.WithTimeout(f.Ctx, time.Minute)
			defer cancel()
			f.OK(agent.Work(ctx, func(ctx context.Context, _ *heartbeat.Claim) (string, error) {
				_ = turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
					call := turn.Model("m")
					f.Store.FailWith(fleettest.ErrAway)
					call.End(heartbeat.Result{Usage: fleet.Usage{CostUSD: 1}})
					assert.False(t, timing.Sleep(ctx, time.Second))
					return nil
				})
				time.Sleep(outage)
				f.Store.FailWith(nil)
				return "", errors.New("the model refused")
			}))
			assert.Equal(t, []any{fleet.Pending, 0}, []any{f.Task("t").Status, f.Task("t").Attempts}, outage)
		})
	}
}

func TestAnAgentsOwnBudgetHoldsWithNoClaim(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		calls := func(agent *heartbeat.Agent) int { return f.Runaway(openTurns(f, agent)) }
		assert.Equal(t, 3, calls(f.Agent("a", heartbeat.WithBudget("$3/day"))))
		assert.Equal(t, 9, calls(f.Agent("b")), "and for no other agent of its process")

		_, err := f.Agent("c", heartbeat.WithBudget("20")).OpenTurns(f.Ctx)
		assert.ErrorIs(t, err, fleet.ErrInvalid)
	})
}

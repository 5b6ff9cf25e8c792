package views_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const oneDay = 24 * time.Hour

// complete stores n tasks that agent a has just completed, which took 1 to n seconds.
func complete(f *fleettest.Fleet, n int) {
	now := f.Store.Now()
	var changes []driver.Change
	for i := 1; i <= n; i++ {
		changes = append(changes, driver.Change{Kind: driver.Task, Key: fmt.Sprint(now.Unix(), "-", i), Expect: driver.New,
			Set: driver.Props{
				driver.Status: "completed", driver.Own: true, driver.ClaimedBy: "a", driver.EndedAt: now,
				"claimed_at": now.Add(-time.Duration(i) * time.Second), "completed_at": now,
			}})
	}
	f.Write(changes...)
}

func TestRollupsCountEachAttemptOnce(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		stats := func(period time.Duration) views.AgentStats {
			all := fleettest.Must(reader(f).Stats(f.Ctx, period))
			require.Len(f, all, 1)
			return all[0]
		}
		f.Apply("policy: {retention: 48h}")
		f.Add("retried")
		f.OK(f.Claim("a").Fail(f.Ctx, errors.New("boom")))
		complete(f, 99)
		f.Store.Advance(time.Minute)
		f.Store.Calls()
		before := stats(oneDay)
		assert.Zero(f, f.Store.Calls().Commits)
		f.Pass()
		assert.Len(f, f.Dump(driver.Rollup), 2, "an hour and a day")
		assert.Equal(f, before, stats(oneDay))

		f.OK(f.Claim("a").Complete(f.Ctx, "done"))
		for _, pause := range []time.Duration{time.Hour, 25 * time.Hour, 25 * time.Hour, 25 * time.Hour} {
			f.Store.Advance(pause)
			complete(f, 123)
			f.Pass() // which has to leave them, since more may be on their way
			f.Store.Advance(time.Minute)
			f.Pass()
		}
		week := stats(7 * oneDay)
		assert.Equal(f, []int{593, 592, 1}, []int{week.Runs, week.Completed, week.Failures}, "also those that were pruned")
		assert.Equal(f, []float64{59, 120, 123}, []float64{week.P50Seconds, week.P95Seconds, week.MaxSeconds})
		assert.Equal(f, 4*123, stats(75*time.Hour+30*time.Minute).Runs)

		f.Store.Advance(20 * time.Minute)
		complete(f, 5)
		f.Store.Advance(time.Minute)
		f.Pass()
		assert.Equal(f, 5, stats(10*time.Minute).Runs, "a short period is exact")
	})
}

func TestSpendingIsTheSameBeforeAndAfterItIsRolledUp(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		began := f.Store.Now()
		for range 6 {
			f.Spend("cheap, \"quoted\"", "m1", 1)
			f.Spend("dear", "m1", 1)
			f.Spend("dear", "m2", 2)
			f.Store.Advance(11 * time.Hour)
		}
		read := func(period time.Duration) fleet.Spending { return fleettest.Must(reader(f).Spending(f.Ctx, period)) }
		day, week := read(oneDay), read(7*oneDay)
		assert.Equal(f, []fleet.Cost{{CostUSD: 8, Tokens: 60}, {CostUSD: 24, Tokens: 180}}, []fleet.Cost{day.Cost, week.Cost})
		assert.Equal(f, []string{"dear", "m2", "m1"},
			[]string{day.Agents[0].Agent, day.Agents[0].Models[0].Model, day.Agents[0].Models[1].Model})
		assert.Len(f, day.Series, 4)
		assert.Contains(f, day.Series,
			fleet.SpendingStep{At: began.Add(44 * time.Hour), Agent: "dear", Cost: fleet.Cost{CostUSD: 3, Tokens: 20}})

		f.Pass()
		assert.Len(f, f.Dump(driver.Rollup), 5+3, "the last hour is still on the agents")
		assert.Equal(f, day, read(oneDay))
		assert.Equal(f, week, read(7*oneDay))
		assert.InDelta(f, 18, fleettest.Must(reader(f).Spending(f.Ctx, 7*oneDay, "dear")).CostUSD, 0)
		assert.ErrorIs(f, errorOf(reader(f).Spending(f.Ctx, oneDay, "deer")), fleet.ErrNotFound)

		f.Apply("policy: {retention: 1h}")
		f.Store.Advance(29 * oneDay)
		f.Pass()
		assert.Equal(f, week.Cost, read(32*oneDay).Cost, "a month is kept, whatever the retention")
		assert.Equal(f, read(32*oneDay).From, read(90*oneDay).From, "it claims no period that it cannot know")
		f.Store.Advance(4 * oneDay)
		f.Pass()
		assert.Empty(f, f.Dump(driver.Rollup))
	})
}

func TestOnlyTheDearestAgentsHaveASeriesOfTheirOwn(t *testing.T) {
	f := fleettest.Stopped(t)
	for i := range 10 {
		f.Spend(fmt.Sprint("a", i), "m", spend.Money(i+1))
	}
	costs := map[string]float64{}
	for _, step := range fleettest.Must(reader(f).Spending(f.Ctx, oneDay)).Series {
		costs[step.Agent] = step.CostUSD
	}
	assert.Equal(t, map[string]float64{"": 3, "a2": 3, "a3": 4, "a4": 5, "a5": 6, "a6": 7, "a7": 8, "a8": 9, "a9": 10}, costs)
}

func TestARunawayComesFirstInTheStatistics(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {over: {budget: {day: $2}}}")
	for agent, dollars := range map[string]spend.Money{"cheap": 1, "dear": 60, "over": 2} {
		f.Spend(agent, "m", dollars)
	}
	var order []string
	for _, stats := range fleettest.Must(reader(f).Stats(f.Ctx, oneDay)) {
		order = append(order, stats.Agent)
	}
	assert.Equal(t, []string{"over", "dear", "cheap"}, order)
}

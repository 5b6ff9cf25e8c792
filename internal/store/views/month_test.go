package views_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

const monthsAgents = 1000

// busyRollup has each agent's attempts, in 20 lengths, two models and three dearest tasks.
func busyRollup(span records.Span, at time.Time) records.Rollup {
	var sheet rollup.Sheet
	r := records.RollupOf(span, at)
	last := r.From.Add(span.Length() - time.Second)
	used := rollup.Counts{Spent: spend.Spent{Tokens: 1_234_567, Cost: spend.Dollar}, Cached: 1_000_000, Output: 34_567}
	for i := range monthsAgents {
		agent := fmt.Sprint("agent-", i)
		for n := range 20 {
			took := rollup.LengthOf(time.Duration(n) * time.Second)
			sheet.Add(rollup.Row{Agent: agent, At: last, Counts: rollup.Counts{Turns: 1, Completed: 1}, Lengths: took})
		}
		for _, model := range []string{"large", "small"} {
			sheet.Add(rollup.Row{Agent: agent, Model: model, At: last, Counts: used})
		}
		for n := range 3 {
			sheet.Add(rollup.Row{Agent: agent, Task: fmt.Sprint(r.Key, "-", i, "-", n), At: last, Counts: used})
		}
	}
	r.Rows = sheet.Text()
	return r
}

// BenchmarkAMonth reads 30 days of 1,000 agents that were busy in every hour.
func BenchmarkAMonth(b *testing.B) {
	for name, open := range map[string]func(testing.TB) storetest.Store{"SQLite": storetest.SQLite, "Neo4j": storetest.Neo4j} {
		b.Run(name, func(b *testing.B) { readAMonth(b, storeio.From(open(b).Open(b))) })
	}
}

func readAMonth(b *testing.B, store storeio.Store) {
	const month = 30 * oneDay
	put := func(r records.Rollup) {
		require.NoError(b, store.Update(b.Context(), func(tx *records.Tx) error {
			tx.Put(&r)
			return nil
		}))
	}
	start := time.Now().Add(-month)
	for day := range 31 {
		put(busyRollup(records.Daily, start.Add(time.Duration(day)*oneDay)))
	}
	for hour := range 24 { // a period reads hours only up to its first midnight
		put(busyRollup(records.Hourly, start.Add(time.Duration(hour)*time.Hour)))
	}
	b.Run("spend", func(b *testing.B) {
		for b.Loop() {
			spending, err := views.Of(store).Spending(b.Context(), month)
			require.NoError(b, err)
			require.Len(b, spending.Agents, monthsAgents)
			require.GreaterOrEqual(b, spending.CostUSD, 30*2.0*monthsAgents)
		}
	})
	b.Run("stats", func(b *testing.B) {
		for b.Loop() {
			stats, err := views.Of(store).Stats(b.Context(), month)
			require.NoError(b, err)
			require.Len(b, stats, monthsAgents)
			require.GreaterOrEqual(b, stats[0].Runs, 30*20)
		}
	})
}

package views

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
)

// AgentStats sums up an agent's period.
type AgentStats struct {
	Agent     string
	Runs      int
	Completed int
	Failures  int
	Timeouts  int

	P50Seconds, P95Seconds, P99Seconds, MaxSeconds float64

	Turns, TurnErrors, Tokens, Crashes, Restarts, Deaths int64

	Aborts, BudgetsSpent int64
	CostUSD              float64
}

// Stats sums up the period that ends now, with the most troublesome agent first, and of equals the dearest.
// Given names, it has only those agents.
func (r Reader) Stats(ctx context.Context, period time.Duration, only ...string) ([]AgentStats, error) {
	start, err := r.startOf(ctx, period)
	if err != nil {
		return nil, err
	}
	c, err := r.countedSince(ctx, start, false, only)
	if err != nil {
		return nil, err
	}
	// An hour's rollup is too coarse for a period that is no longer, so its attempts all come from their tasks.
	short, unrolled := period <= time.Hour, records.Latest(start, c.rolled.Until)
	if short {
		unrolled = start
	}
	attempts, err := r.Attempts(ctx, unrolled)
	if err != nil {
		return nil, err
	}
	var sums rollup.Sheet
	add := func(row rollup.Row) {
		if row.Model = ""; row.Task == "" && (only == nil || slices.Contains(only, row.Agent)) {
			sums.Add(row)
		}
	}
	for row := range c.rows(start) {
		if short {
			row.Completed, row.Failures, row.Timeouts, row.Lengths = 0, 0, 0, nil
		}
		add(row)
	}
	for _, row := range attempts {
		add(row)
	}
	stats := []AgentStats{}
	for _, sum := range sums.Rows() {
		if sum.Counts != (rollup.Counts{}) {
			stats = append(stats, statsOf(sum))
		}
	}
	slices.SortStableFunc(stats, func(a, b AgentStats) int {
		return cmp.Or(cmp.Compare(b.trouble(), a.trouble()), cmp.Compare(b.CostUSD, a.CostUSD), cmp.Compare(b.Tokens, a.Tokens))
	})
	return stats, nil
}

// trouble is the share of what happened that went wrong. A runaway's turns may all succeed, so a spent budget comes first.
func (s AgentStats) trouble() float64 {
	bad := int64(s.Runs-s.Completed) + s.TurnErrors + s.Aborts + s.Deaths
	return min(float64(bad)/float64(max(int64(s.Runs)+s.Turns+s.Deaths, 1)), 1) + 2*float64(s.BudgetsSpent)
}

func statsOf(sum rollup.Row) AgentStats {
	s := AgentStats{
		Agent: sum.Agent, Completed: int(sum.Completed), Failures: int(sum.Failures), Timeouts: int(sum.Timeouts),
		Turns: sum.Turns, TurnErrors: sum.TurnErrors, Aborts: sum.Aborts, BudgetsSpent: sum.BudgetsSpent,
		Tokens: sum.Tokens, CostUSD: sum.Cost.USD(), Crashes: sum.Crashes, Restarts: sum.Restarts, Deaths: sum.Deaths,
	}
	s.Runs = s.Completed + s.Failures + s.Timeouts
	bins := sum.Lengths.Bins()
	percentile := func(p float64) float64 {
		rank := int64(math.Ceil(p * float64(s.Runs) / 100))
		for _, bin := range bins {
			if rank -= bin.Count; rank <= 0 {
				return float64(bin.Length) / 1000
			}
		}
		return 0
	}
	s.P50Seconds, s.P95Seconds, s.P99Seconds, s.MaxSeconds = percentile(50), percentile(95), percentile(99), percentile(100)
	return s
}

package failover

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// EventFilter selects events. Empty fields select all.
type EventFilter struct {
	// From is the first Seq to return. To follow the log, pass one more than the last seen.
	From int64
	// Since leaves out events older than this.
	Since time.Duration
	// Limit is how many to take: the first with From, else the latest. Zero is no limit.
	Limit int
	// Agent selects the events about an agent, and about the tasks that it held.
	Agent string
	Task  string
	Code  fleet.Code
}

// Events lists events in the order in which they were stored.
func (o *Operator) Events(ctx context.Context, filter EventFilter) ([]fleet.Event, error) {
	page, err := views.Of(o.store).Events(ctx, views.EventFilter(filter), "")
	return page.Items, err
}

// AgentStats sums up what an agent did in a period.
type AgentStats struct {
	Agent string `json:"agent"`
	// Runs are the claims and direct runs that it ended. Those handed back through no fault, or cancelled, are left out.
	Runs      int `json:"runs"`
	Completed int `json:"completed"`
	Failures  int `json:"failures"` // errors, crashes and hangs
	Timeouts  int `json:"timeouts"`

	// The percentiles are exact to two digits.
	P50Seconds float64 `json:"p50_seconds"`
	P95Seconds float64 `json:"p95_seconds"`
	P99Seconds float64 `json:"p99_seconds"`
	MaxSeconds float64 `json:"max_seconds"`

	Turns      int64 `json:"turns"`
	TurnErrors int64 `json:"turn_errors"`
	Tokens     int64 `json:"tokens"`
	Crashes    int64 `json:"crashes"`
	Restarts   int64 `json:"restarts"` // by its sidecar, as hung
	Deaths     int64 `json:"deaths"`   // times that a monitor found it dead

	// Aborts counts the turns that were aborted as hung, as looping, or at a budget of their own or their task's.
	Aborts int64 `json:"aborts"`
	// BudgetsSpent counts the times that it used up a budget for an hour, a day or a month.
	BudgetsSpent int64   `json:"budgets_spent"`
	CostUSD      float64 `json:"cost_usd"`
}

// Stats sums up the period that ends now, with the most troublesome agent first. Counts are kept by the hour,
// so it may take in the rest of the hour in which it starts. The runs of a period of up to an hour are exact.
func (o *Operator) Stats(ctx context.Context, period time.Duration) ([]AgentStats, error) {
	found, err := views.Of(o.store).Stats(ctx, period)
	stats := make([]AgentStats, len(found))
	for i := range found {
		stats[i] = AgentStats(found[i])
	}
	return stats, err
}

// Spending sums up what model calls have cost in the period that ends now: those of some agents, or else of all.
func (o *Operator) Spending(ctx context.Context, period time.Duration, agents ...string) (fleet.Spending, error) {
	return views.Of(o.store).Spending(ctx, period, agents...)
}

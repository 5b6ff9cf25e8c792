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

	// The percentiles are exact to two digits when the fleet has over 10,000 runs in the period.
	P50Seconds float64 `json:"p50_seconds"`
	P95Seconds float64 `json:"p95_seconds"`
	P99Seconds float64 `json:"p99_seconds"`
	MaxSeconds float64 `json:"max_seconds"`

	// These may take in up to a minute, or an eighth of the period, from before it.
	Turns      int64 `json:"turns"`
	TurnErrors int64 `json:"turn_errors"`
	Tokens     int64 `json:"tokens"`
	Crashes    int64 `json:"crashes"`
	Restarts   int64 `json:"restarts"` // by its sidecar, as hung
	Deaths     int64 `json:"deaths"`   // times that a monitor found it dead
}

// Stats sums up the period that ends now, with the most troublesome agent first.
func (o *Operator) Stats(ctx context.Context, period time.Duration) ([]AgentStats, error) {
	found, err := views.Of(o.store).Stats(ctx, period)
	stats := make([]AgentStats, len(found))
	for i := range found {
		stats[i] = AgentStats(found[i])
	}
	return stats, err
}

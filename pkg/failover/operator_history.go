package failover

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/records"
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
}

// Events lists events in the order in which they were stored.
func (o *Operator) Events(ctx context.Context, filter EventFilter) ([]fleet.Event, error) {
	if err := checkLimit(filter.Limit); err != nil {
		return nil, err
	}
	sel := driver.Select{
		Where:   []driver.Cond{{Field: driver.Seq, Op: driver.AtLeast, Value: filter.From}},
		OrderBy: driver.Seq, Descending: filter.From == 0, Limit: filter.Limit,
	}
	if filter.Since != 0 {
		start, err := o.startOf(ctx, filter.Since)
		if err != nil {
			return nil, err
		}
		sel.Where = append(sel.Where, driver.Cond{Field: driver.At, Op: driver.AtLeast, Value: start})
	}
	var found []records.Event
	_, err := o.store.Read(ctx, records.Some(&found, sel))
	events := make([]fleet.Event, len(found))
	for i := range found {
		events[i] = found[i].Event
	}
	slices.SortFunc(events, func(a, b fleet.Event) int { return cmp.Compare(a.Seq, b.Seq) })
	return events, err
}

// startOf returns the start of a period that ends now, by the store's clock.
func (o *Operator) startOf(ctx context.Context, period time.Duration) (time.Time, error) {
	if period <= 0 || period > human.MaxDuration {
		return time.Time{}, errs.Invalidf("the period %s is out of range", period)
	}
	view, err := o.store.Read(ctx)
	return view.Now.Add(-period), err
}

// AgentStats sums up the claims and direct runs that an agent ended in a period.
// Those handed back through no fault, or cancelled, are left out.
type AgentStats struct {
	Agent     string `json:"agent"`
	Runs      int    `json:"runs"`
	Completed int    `json:"completed"`
	Failures  int    `json:"failures"` // errors, crashes and hangs
	Timeouts  int    `json:"timeouts"`

	P50Seconds float64 `json:"p50_seconds"`
	P95Seconds float64 `json:"p95_seconds"`
	P99Seconds float64 `json:"p99_seconds"`
	MaxSeconds float64 `json:"max_seconds"`
}

// Stats sums up the period that ends now, with the most troublesome agent first.
func (o *Operator) Stats(ctx context.Context, period time.Duration) ([]AgentStats, error) {
	start, err := o.startOf(ctx, period)
	if err != nil {
		return nil, err
	}
	byAgent := map[string][]records.Attempt{}
	for _, own := range []bool{true, false} {
		err := o.eachTaskEndedSince(ctx, own, start, func(task *records.Task) {
			for _, attempt := range task.Attempted() {
				if !attempt.End.Before(start) && attempt.Outcome != records.Returned {
					byAgent[attempt.Agent] = append(byAgent[attempt.Agent], attempt)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	stats := []AgentStats{}
	for _, agent := range slices.Sorted(maps.Keys(byAgent)) {
		stats = append(stats, sumUp(agent, byAgent[agent]))
	}
	slices.SortStableFunc(stats, func(a, b AgentStats) int { return (b.Runs-b.Completed)*a.Runs - (a.Runs-a.Completed)*b.Runs })
	return stats, nil
}

// eachTaskEndedSince reads in pages, so that no one call is large. A page is also
// short when tasks are pruned under it, so it is the last only if it has nothing new.
func (o *Operator) eachTaskEndedSince(ctx context.Context, own bool, start time.Time, visit func(*records.Task)) error {
	seen := map[string]bool{}
	var end time.Time
	for size := 1000; ; {
		var page []records.Task
		view, err := o.store.Read(ctx, records.Some(&page, driver.Select{
			Where:   []driver.Cond{driver.Is(driver.Own, own), {Field: driver.EndedAt, Op: driver.AtLeast, Value: start}},
			OrderBy: driver.EndedAt, Limit: size, Omit: records.BulkyProps(),
		}))
		known := len(seen)
		for i := range page {
			if !seen[page[i].ID] {
				seen[page[i].ID] = true
				visit(&page[i])
			}
		}
		if err != nil || len(page) < size && len(seen) == known {
			return err
		}
		end = cmp.Or(end, view.Now)
		switch last := page[len(page)-1].EndedAt; {
		case last.After(end): // a busy fleet would never run out of pages
			return nil
		case last.After(start):
			start = last
		default:
			size *= 2 // a whole page ended at one instant
		}
	}
}

func sumUp(agent string, attempts []records.Attempt) AgentStats {
	stats := AgentStats{Agent: agent, Runs: len(attempts)}
	seconds := make([]float64, len(attempts))
	for i, attempt := range attempts {
		seconds[i] = max(attempt.End.Sub(attempt.Start), 0).Round(time.Millisecond).Seconds()
		switch attempt.Outcome {
		case records.Succeeded:
			stats.Completed++
		case records.TimedOut:
			stats.Timeouts++
		default:
			stats.Failures++
		}
	}
	slices.Sort(seconds)
	percentile := func(p float64) float64 { return seconds[int(math.Ceil(p*float64(len(seconds))/100))-1] }
	stats.P50Seconds, stats.P95Seconds, stats.P99Seconds, stats.MaxSeconds = percentile(50), percentile(95), percentile(99), percentile(100)
	return stats
}

package views

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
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
}

// Stats sums up the period that ends now, with the most troublesome agent first. Given names, it has only those agents.
func (r Reader) Stats(ctx context.Context, period time.Duration, only ...string) ([]AgentStats, error) {
	start, err := r.startOf(ctx, period)
	if err != nil {
		return nil, err
	}
	sums, err := r.sumsSince(ctx, start)
	if err != nil {
		return nil, err
	}
	byAgent := map[string]AgentStats{}
	for agent, sum := range sums {
		if only == nil || slices.Contains(only, agent) {
			byAgent[agent] = statsOf(sum)
		}
	}
	var agents []records.Agent
	a := &records.Agent{}
	log := records.Names(a, &a.CountLog)
	counted := driver.Select{Keys: only, Where: []driver.Cond{{Field: log[0], Op: driver.Present}}, Only: log}
	if _, err := r.store.Read(ctx, records.Some(&agents, counted)); err != nil {
		return nil, err
	}
	for i := range agents {
		if c := agents[i].CountsSince(start); c != (records.Counts{}) {
			s := byAgent[agents[i].Name]
			s.Turns, s.TurnErrors, s.Tokens = c.Turns, c.TurnErrors, c.Tokens
			s.Crashes, s.Restarts, s.Deaths = c.Crashes, c.Restarts, c.Deaths
			byAgent[agents[i].Name] = s
		}
	}
	stats := make([]AgentStats, 0, len(byAgent))
	for agent, s := range byAgent {
		s.Agent = agent
		stats = append(stats, s)
	}
	slices.SortFunc(stats, func(a, b AgentStats) int {
		return cmp.Or(cmp.Compare(b.trouble(), a.trouble()), cmp.Compare(a.Agent, b.Agent))
	})
	return stats, nil
}

// trouble is the share of what happened that went wrong.
func (s AgentStats) trouble() float64 {
	bad := int64(s.Runs-s.Completed) + s.TurnErrors + s.Deaths
	return float64(bad) / float64(max(int64(s.Runs)+s.Turns+s.Deaths, 1))
}

func statsOf(sum *records.Sum) AgentStats {
	s := AgentStats{Completed: sum.Completed, Failures: sum.Failures, Timeouts: sum.Timeouts}
	s.Runs = s.Completed + s.Failures + s.Timeouts
	sum.Sort()
	percentile := func(p float64) float64 {
		rank := int64(math.Ceil(p * float64(s.Runs) / 100))
		for _, pair := range sum.Lengths {
			if rank -= pair[1]; rank <= 0 {
				return float64(min(pair[0], sum.Longest)) / 1000
			}
		}
		return 0
	}
	s.P50Seconds, s.P95Seconds, s.P99Seconds = percentile(50), percentile(95), percentile(99)
	s.MaxSeconds = float64(sum.Longest) / 1000
	return s
}

// backlog is the attempts that the tallies lack.
type backlog struct {
	samples []records.Sample // by their end
	// All that ended before settledBy are sure to be among them. They are those of so many tasks.
	settledBy    time.Time
	settledTasks int
}

// backlogSince reads the attempts that ended from a time on. now is the store's time of an earlier read.
func (r Reader) backlogSince(ctx context.Context, start, now time.Time) (backlog, error) {
	b := backlog{settledBy: now.Add(-3 * driver.CallTimeout).Truncate(time.Millisecond)}
	for _, own := range []bool{true, false} {
		err := r.eachTaskEndedSince(ctx, own, start, func(task *records.Task) {
			if task.EndedAt.Before(b.settledBy) {
				b.settledTasks++
			}
			for _, attempt := range task.Attempted() {
				if !attempt.End.Before(start) && attempt.Outcome != records.Returned {
					b.samples = append(b.samples, attempt.Sample())
				}
			}
		})
		if err != nil {
			return b, err
		}
	}
	slices.SortFunc(b.samples, func(a, b records.Sample) int { return cmp.Compare(a.End, b.End) })
	return b, nil
}

// eachTaskEndedSince reads in pages, so that no one call is large. A page is also short when tasks change
// under it, so it is the last only if it is short and has nothing from before the walk began.
func (r Reader) eachTaskEndedSince(ctx context.Context, own bool, start time.Time, visit func(*records.Task)) error {
	t := &records.Task{}
	needed := records.Names(t, &t.Status, &t.ClaimedBy, &t.ClaimedAt, &t.CompletedAt, &t.EndedAt, &t.Ended, &t.IsRun, &t.FrozenAt)
	seen := map[string]bool{}
	var began time.Time
	for size := batch; ; {
		var page []records.Task
		view, err := r.store.Read(ctx, records.Some(&page, driver.Select{
			Where:   []driver.Cond{driver.Is(driver.Own, own), atLeast(driver.EndedAt, start)},
			OrderBy: driver.EndedAt, Limit: size, Only: needed,
		}))
		began = cmp.Or(began, view.Now)
		behind := false
		for i := range page {
			if !seen[page[i].ID] {
				seen[page[i].ID], behind = true, behind || !page[i].EndedAt.After(began)
				visit(&page[i])
			}
		}
		if err != nil || len(page) < size && !behind {
			return err
		}
		if last := page[len(page)-1].EndedAt; last.After(start) {
			start = last
		} else {
			size *= 2 // a whole page ended at one instant
		}
	}
}

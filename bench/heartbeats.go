package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/bench/subject/load"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func (l *lab) beats(ctx context.Context) (rows []row) {
	for _, size := range []struct{ agents, warmUps, rounds int }{{6, 2500, 501}, {1000, 40, 61}, {10_000, 4, 15}} {
		l.wipe(ctx)
		l.onBoth(func(s site) { seedAgents(ctx, s, size.agents) })
		names := slices.Sorted(slices.Values(agentNames(size.agents)))
		sides, stop := l.subjects("beat", size.agents)
		bare := timed(func() { l.graph.run(ctx, l.baseline["beat"], params{"names": names}) })
		took, peers := alternate(size.warmUps, size.rounds, sides, bare)
		stop()
		work, times := "One beat, "+count(size.agents)+" agents", ratio(took[0], peers[0])
		rows = append(rows, noWorse(work, took), row{
			work, show(took[0]), show(took[1]), "bare UNWIND " + show(peers[0]),
			"within 1.3×", verdict(times <= 1.3, "%.2f×", times),
		})
	}
	return rows
}

func (l *lab) checks(ctx context.Context) (rows []row) {
	// Each exits with 0 only if it finds every agent healthy.
	whole := func(cmd func() *exec.Cmd) side { return timed(func() { check(cmd().Run()) }) }
	for _, size := range []struct {
		agents, warmUps, rounds int
		target                  float64
	}{{6, 1000, 101, 15}, {10_000, 10, 11, 5}} {
		l.wipe(ctx)
		l.onBoth(func(s site) { seedAgents(ctx, s, size.agents) })
		for range size.warmUps { // the server compiles its hot code only after many calls
			must(failover.Check(ctx, l.graph.db(), failover.CheckOptions{}))
			l.graph.run(ctx, l.baseline["read"], params{})
		}
		took, _ := alternate(size.warmUps/10, size.rounds, inTurn(l, func(s site) side {
			return whole(func() *exec.Cmd { return l.program(s, "failover-check") })
		}))
		baseline := interleave(1, 5, whole(func() *exec.Cmd { return l.python("check") }))[0]
		work, faster := "`failover-check`, "+count(size.agents)+" agents", ratio(baseline, took[0])
		rows = append(rows, noWorse(work, took), row{
			work, show(took[0]), show(took[1]), "baseline " + show(baseline),
			fmt.Sprintf("%g× faster", size.target), verdict(faster >= size.target, "%.1f×", faster),
		})
	}
	return rows
}

func (l *lab) sidecars(context.Context) []row {
	const settle, watch = 2 * time.Second, 2 * time.Minute // four beats
	var sidecars []*process
	for _, cmd := range []*exec.Cmd{
		l.program(l.graph, "heartbeat-writer"), l.program(l.file, "heartbeat-writer"), l.python("sidecar"),
	} {
		sidecars = append(sidecars, start(cmd))
		time.Sleep(settle) // in turn, since the baseline would make twins of agents that are being registered
	}
	var before []time.Duration
	for _, p := range sidecars {
		before = append(before, p.cpu())
	}
	time.Sleep(watch)
	var resident []int64
	var busy []float64
	for i, p := range sidecars {
		resident, busy = append(resident, p.memory("VmRSS")), append(busy, 100*ratio(p.cpu()-before[i], watch))
		p.kill()
	}
	share := float64(resident[0]) / float64(resident[2])
	percent := func(i int) string { return fmt.Sprintf("%.3f%%", busy[i]) }
	return []row{
		{
			"Sidecar, resident memory", megabytes(resident[0]), megabytes(resident[1]),
			"baseline " + megabytes(resident[2]), "25% of it", verdict(share <= 0.25, "%.1f%%", 100*share),
		},
		{
			"Sidecar, idle CPU", percent(0), percent(1), "baseline " + percent(2),
			"under 0.1%", verdict(max(busy[0], busy[1]) < 0.1, ""),
		},
	}
}

// seedBusyAgents registers n agents that hold a task each.
func seedBusyAgents(ctx context.Context, s site, n int) {
	seedAgents(ctx, s, n)
	enqueue(ctx, s.db(), "")
	template := must(heartbeat.NewAgent(s.db(), agentNames(1)[0]).Claim(ctx)).ID
	s.clone(ctx, template, 2, n, template+"-", map[string]string{
		driver.ClaimID: template + "-", "claimed_by": load.AgentPrefix, "lubdub_claimant": load.AgentPrefix,
	})
}

func (l *lab) passes(ctx context.Context) (rows []row) {
	bareRead := afterGC(timed(func() {
		// As one row each, which the driver reads faster than a row for each record.
		l.graph.run(ctx, "MATCH (a:Agent) RETURN collect(properties(a))", nil)
		l.graph.run(ctx, "MATCH (t:Task {status: 'in_progress'}) RETURN collect(properties(t))", nil)
	}))
	var took [][]time.Duration
	for _, size := range []struct{ agents, warmUps, rounds int }{{1000, 15, 21}, {10_000, 2, 7}} {
		l.wipe(ctx)
		l.onBoth(func(s site) { seedBusyAgents(ctx, s, size.agents) })
		sides, stop := l.subjects("pass", 0)
		passes, peers := alternate(size.warmUps, size.rounds, sides, bareRead)
		stop()
		t, work := []time.Duration{passes[0], passes[1], peers[0]}, "Monitor pass, "+count(size.agents)+" agents and tasks"
		times := ratio(t[0], t[2])
		took, rows = append(took, t), append(rows, noWorse(work, passes), row{
			work, show(t[0]), show(t[1]),
			"bare read " + show(t[2]), "within 3×", verdict(times <= 3, "%.2f×", times),
		})
	}
	growth := func(i int) float64 { return ratio(took[1][i], took[0][i]) }
	times := func(i int) string { return fmt.Sprintf("%.1f×", growth(i)) }
	peak := fromBoth(l, func(s site) int64 {
		monitor := start(l.program(s, "lubdub", "monitor"))
		defer monitor.kill()
		time.Sleep(8 * time.Second)
		return monitor.memory("VmHWM")
	})
	return append(rows,
		row{
			"Monitor pass, growth from 1,000 to 10,000", times(0), times(1), "bare read " + times(2),
			"linear (at most 12×)", verdict(max(growth(0), growth(1)) <= 12, ""),
		},
		row{
			"`lubdub monitor` on those 10,000, peak memory", megabytes(peak[0]), megabytes(peak[1]),
			"", "under 200 MB", verdict(slices.Max(peak) < 200e6, ""),
		})
}

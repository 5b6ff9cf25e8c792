package main

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func (l *lab) beats(ctx context.Context) (rows []row) {
	for _, size := range []struct{ agents, warmUps, rounds int }{{6, 2500, 501}, {1000, 40, 61}, {10_000, 4, 15}} {
		l.wipe(ctx)
		sides := fromBoth(l, func(s site) side {
			writer := seedAgents(ctx, s, size.agents)
			return timed(func() { check(writer.Beat(ctx)) })
		})
		names := slices.Sorted(slices.Values(agentNames(size.agents)))
		bare := timed(func() { l.graph.run(ctx, l.baseline["beat"], params{"names": names}) })
		took, peers := alternate(size.warmUps, size.rounds, sides, bare)
		rows = append(rows, rowOf("One beat, "+count(size.agents)+" agents", took, show, "bare UNWIND "+show(peers[0])))
	}
	return rows
}

func (l *lab) checks(ctx context.Context) (rows []row) {
	// Each exits with 0 only if it finds every agent healthy.
	whole := func(cmd func() *exec.Cmd) side { return timed(func() { check(cmd().Run()) }) }
	for _, size := range []struct{ agents, warmUps, rounds int }{{6, 1000, 101}, {10_000, 10, 11}} {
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
		rows = append(rows, rowOf("`failover-check`, "+count(size.agents)+" agents", took, show, "baseline "+show(baseline)))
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
	percent := func(i int) string { return fmt.Sprintf("%.3f%%", busy[i]) }
	return []row{
		{"Sidecar, resident memory", megabytes(resident[0]), megabytes(resident[1]), "baseline " + megabytes(resident[2])},
		{"Sidecar, idle CPU", percent(0), percent(1), "baseline " + percent(2)},
	}
}

// seedBusyAgents registers n agents that hold a task each.
func seedBusyAgents(ctx context.Context, s site, n int) {
	seedAgents(ctx, s, n)
	enqueue(ctx, s.db(), "")
	template := must(heartbeat.NewAgent(s.db(), agentNames(1)[0]).Claim(ctx)).ID
	s.clone(ctx, template, 2, n, template+"-", map[string]string{
		driver.ClaimID: template + "-", "claimed_by": agentPrefix, "lubdub_claimant": agentPrefix,
	})
}

func (l *lab) passes(ctx context.Context) (rows []row) {
	bareRead := afterGC(timed(func() {
		// As one row each, which the driver reads faster than a row for each record.
		l.graph.run(ctx, "MATCH (a:Agent) RETURN collect(properties(a))", nil)
		l.graph.run(ctx, "MATCH (t:Task {status: 'in_progress'}) RETURN collect(properties(t))", nil)
	}))
	for _, size := range []struct{ agents, warmUps, rounds int }{{1000, 15, 21}, {10_000, 2, 7}} {
		l.wipe(ctx)
		l.onBoth(func(s site) { seedBusyAgents(ctx, s, size.agents) })
		took, peers := alternate(size.warmUps, size.rounds, inTurn(l, func(s site) side { return quietPass(ctx, s) }), bareRead)
		work := "Monitor pass, " + count(size.agents) + " agents and tasks"
		rows = append(rows, rowOf(work, took, show, "bare read "+show(peers[0])))
	}
	peak := fromBoth(l, func(s site) int64 {
		monitor := start(l.program(s, "lubdub", "monitor"))
		defer monitor.kill()
		time.Sleep(8 * time.Second)
		return monitor.memory("VmHWM")
	})
	return append(rows, rowOf("`lubdub monitor` on those 10,000, peak memory", peak, megabytes, ""))
}

func quietPass(ctx context.Context, s site) side {
	monitor := must(failover.NewMonitor(s.db(), failover.MonitorOptions{}))
	return afterGC(timed(func() {
		if report := must(monitor.Pass(ctx)); len(report.Events) > 0 {
			panic("the seeded fleet is not healthy: " + report.Events[0].Detail)
		}
	}))
}

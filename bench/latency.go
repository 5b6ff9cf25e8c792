package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// roundTrips times each operation on a Neo4j that is 30 ms away.
func (l *lab) roundTrips(ctx context.Context) (rows []row) {
	proxy := must(faultproxy.New(strings.TrimPrefix(l.graph.uri, "bolt://")))
	defer proxy.Close()
	far := openGraph(ctx, "bolt://"+proxy.Addr(), l.graph.password)
	defer func() { check(errors.Join(far.db().Close(), far.driver.Close(ctx))) }()
	l.tour(ctx, far, func(_ string, operation func()) { operation() }) // the server plans each statement

	proxy.Delay(30 * time.Millisecond)
	var names []string
	took, trips := map[string][]time.Duration{}, map[string][]int{}
	const rounds = 3
	for range rounds {
		l.tour(ctx, far, func(name string, operation func()) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
			before := proxy.RoundTrips()
			took[name] = append(took[name], timed(operation)())
			trips[name] = append(trips[name], proxy.RoundTrips()-before)
		})
	}
	for _, name := range names {
		slices.Sort(trips[name])
		rows = append(rows, row{work: "30 ms away: " + name,
			neo4j: fmt.Sprintf("%s; round trips: %d", show(median(took[name])), trips[name][rounds/2])})
	}
	return rows
}

// tour passes each operation to step, on a new fleet.
func (l *lab) tour(ctx context.Context, far *graph, step func(name string, operation func())) {
	l.graph.wipe(ctx)
	db, name := far.db(), agentNames(1)[0]
	writer, agent := seedAgents(ctx, far, 6), heartbeat.NewAgent(db, name)
	monitor := must(failover.NewMonitor(db, failover.MonitorOptions{}))
	must(monitor.Pass(ctx))
	var first, second *heartbeat.Claim

	step("a beat", func() { check(writer.Beat(ctx)) })
	step("a check", func() { must(failover.Check(ctx, db, failover.CheckOptions{})) })
	step("`failover-check`, with its login", func() { check(l.program(far, "failover-check").Run()) })
	step("a pass that finds nothing", func() { must(monitor.Pass(ctx)) })
	step("a poll that finds nothing", func() {
		if _, err := agent.Claim(ctx); !errors.Is(err, fleet.ErrNoTask) {
			check(errors.Join(errors.New("the queue is not empty"), err))
		}
	})
	step("enqueue", func() { enqueue(ctx, db, "") })
	step("delegate", func() { must(delegation.Delegate(ctx, db, delegation.Request{Description: description, To: name})) })
	step("a claim", func() { first = must(agent.Claim(ctx)) })
	step("a claim within 1 s of the last", func() { second = must(agent.Claim(ctx)) })
	step("progress", func() { check(first.Progress(ctx, heartbeat.Progress{Step: "reading"})) })
	step("complete", func() { check(first.Complete(ctx, "done")) })
	step("fail", func() { check(second.Fail(ctx, errors.New("no luck"))) })
	step("an exit report", func() { check(writer.ReportExit(ctx, heartbeat.Exit{})) })
}

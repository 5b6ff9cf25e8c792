package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const crowdSize = 200

// crowdCost is what a crowd of idle workers costs, and how soon one of them starts a task in the pool.
type crowdCost struct {
	busy  float64
	start time.Duration
}

func (l *lab) clearLocks() { check(os.RemoveAll(filepath.Join(l.folder, "locks"))) }

func (l *lab) watchCrowd(ctx context.Context, s site) crowdCost {
	c := l.hire(ctx, s, crowdSize)
	defer c.dismiss()
	l.clearLocks()               // which ends the search for predecessors, as its two minutes would
	time.Sleep(10 * time.Second) // they count each other
	return crowdCost{percentBusy(s, beatInterval, c.processes...), c.timeStarts(ctx, s, "", 41, 100*time.Millisecond)}
}

func (l *lab) crowds(ctx context.Context) []row {
	l.warmIdle(ctx)
	costs := inTurn(l, func(s site) crowdCost { return l.watchCrowd(ctx, s) })
	return []row{
		rowOf("CPU of 200 idle workers, with the server", costs, func(c crowdCost) string { return percent(c.busy) }, ""),
		rowOf("Adding a task to its start, in their pool", costs, func(c crowdCost) string { return show(c.start) }, ""),
	}
}

// coldStarts starts a crowd on a Neo4j that has run no statement, and says when all had beaten and what they complained of.
func (l *lab) coldStarts(ctx context.Context) []row {
	const patience = 70 * time.Second
	l.clearLocks()
	for _, verb := range []string{"kill", "restart"} {
		check(exec.CommandContext(ctx, "scripts/neo4j.sh", verb).Run())
	}
	log := must(os.CreateTemp(l.folder, "log"))
	defer func() { check(log.Close()) }()
	began := time.Now()
	var c crew
	for _, name := range agentNames(crowdSize) {
		cmd := l.program(l.graph, "worker", name)
		cmd.Stderr = log
		c.processes = append(c.processes, start(cmd))
	}
	defer c.dismiss()
	var beaten int64
	for beaten < crowdSize && time.Since(began) < patience {
		time.Sleep(time.Second)
		asking, cancel := context.WithDeadline(ctx, began.Add(patience))
		if rows, err := l.graph.try(asking, "MATCH (a:Agent) RETURN count(a.infra_heartbeat)", nil); err == nil {
			beaten, _ = rows[0].Values[0].(int64)
		}
		cancel()
	}
	lost := strings.Count(string(must(os.ReadFile(log.Name()))), "heartbeat not stored")
	return []row{{
		work:  "First beats of 200 workers, on a Neo4j that has just started",
		neo4j: fmt.Sprintf("%d in %.0f s, %d warned", beaten, time.Since(began).Seconds(), lost),
	}}
}

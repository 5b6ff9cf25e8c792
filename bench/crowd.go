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

// crowdRows measures both builds on one store, since both stores would take too long for one name.
func (l *lab) crowdRows(ctx context.Context, s site) []row {
	now, before := l.watchCrowd(ctx, s), l.watchCrowd(ctx, released{s})
	busy, late := now.busy/before.busy, ratio(now.start, before.start)
	rows := []row{
		{"CPU of 200 idle workers, with the server", percent(now.busy), "", "release " + percent(before.busy),
			"a quarter of the release's", verdict(busy <= 0.25, "%.2f×", busy)},
		{"Adding a task to its start, in the pool of those 200", show(now.start), "", "release " + show(before.start),
			"no worse", verdict(late <= 1, "%.2f×", late)},
	}
	if s == l.file {
		for i := range rows {
			rows[i].neo4j, rows[i].sqlite = "", rows[i].neo4j
		}
	}
	return rows
}

func (l *lab) crowds(ctx context.Context) []row {
	l.warmIdle(ctx)
	return l.crowdRows(ctx, l.graph)
}

func (l *lab) fileCrowds(ctx context.Context) []row { return l.crowdRows(ctx, l.file) }

// coldStart starts a crowd on a Neo4j that has run no statement, and says when all had beaten and what they complained of.
func (l *lab) coldStart(ctx context.Context, s site) (outcome string, clean bool) {
	const patience = 70 * time.Second
	l.clearLocks()
	s.wipe(ctx)
	for _, verb := range []string{"kill", "restart"} {
		check(exec.CommandContext(ctx, "scripts/neo4j.sh", verb).Run())
	}
	log := must(os.CreateTemp(l.folder, "log"))
	defer func() { check(log.Close()) }()
	began := time.Now()
	var c crew
	for _, name := range agentNames(crowdSize) {
		cmd := l.program(s, "subject", name)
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
	return fmt.Sprintf("%d in %.0f s, %d warned", beaten, time.Since(began).Seconds(), lost), beaten == crowdSize && lost == 0
}

func (l *lab) coldStarts(ctx context.Context) []row {
	now, clean := l.coldStart(ctx, l.graph)
	before, _ := l.coldStart(ctx, released{l.graph})
	return []row{{"First beats of 200 workers, on a Neo4j that has just started", now, "", "release " + before,
		"none fails", verdict(clean, "")}}
}

package main

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/bench/subject/load"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// The bare locked claim has a label of its own, so that it pays for none of lubdub's indexes.
// It does what the baseline's claim does, and lets only one worker win. Outside a
// subquery, the search for the head would sort the whole queue.
const (
	bareClaim = `CYPHER replan=skip
MATCH (q:BareQueue {name: $queue}) USING INDEX SEEK q:BareQueue(name) SET q.lock = true REMOVE q.lock
WITH q
CALL () {
  MATCH (t:BareTask) USING INDEX SEEK t:BareTask(status, queue, rank, created_at)
  WHERE t.status = 'pending' AND t.queue = $queue AND t.rank >= 0 AND t.created_at IS NOT NULL
  RETURN t ORDER BY t.status, t.queue, t.rank, t.created_at LIMIT 1
}
SET t.lock = true REMOVE t.lock
WITH t WHERE t.status = 'pending'
SET t.status = 'in_progress', t.claimed_by = $agent, t.claimed_at = $now
WITH t MATCH (a:Agent {name: $agent}) USING INDEX SEEK a:Agent(name) SET a.last_heartbeat = $now
RETURN t.id`
	bareComplete = `CYPHER replan=skip
MATCH (t:BareTask {id: $id}) USING INDEX SEEK t:BareTask(id) SET t.lock = true REMOVE t.lock
WITH t WHERE t.status = 'in_progress'
SET t.status = 'completed', t.completed_at = $now
WITH t MATCH (a:Agent {name: t.claimed_by}) USING INDEX SEEK a:Agent(name) SET a.last_heartbeat = $now
RETURN t.id`
	bareSeed = `
MERGE (:BareQueue {name: 'any'}) WITH 1 AS one UNWIND range(1, $n) AS i
CREATE (:BareTask {id: randomUUID(), description: $description, status: 'pending', queue: 'any', rank: 2,
  created_at: $now + duration({nanoseconds: i})})`
)

func (g *graph) createBareSchema(ctx context.Context) {
	g.run(ctx, "CREATE CONSTRAINT IF NOT EXISTS FOR (q:BareQueue) REQUIRE q.name IS UNIQUE", nil)
	g.run(ctx, "CREATE CONSTRAINT IF NOT EXISTS FOR (t:BareTask) REQUIRE t.id IS UNIQUE", nil)
	g.run(ctx, "CREATE INDEX IF NOT EXISTS FOR (t:BareTask) ON (t.status, t.queue, t.rank, t.created_at)", nil)
	g.run(ctx, "CALL db.awaitIndexes()", nil)
}

const pendingTasks = 3000

func (g *graph) cypherWorker(ctx context.Context, claim, complete string) func(string) load.Worker {
	return func(name string) load.Worker {
		return func() string {
			rows := g.run(ctx, claim, params{"agent": name, "queue": "any"})
			if len(rows) == 0 {
				return ""
			}
			id := rows[0].Values[0].(string)
			g.run(ctx, complete, params{"id": id})
			return id
		}
	}
}

func rate(each time.Duration) string { return count(int(time.Second/each)) + "/s" }

// drains returns, for each build and for the bare statement, a side that gives the time for each task.
func (l *lab) drains(ctx context.Context, workers int) (sides builds[side], bare side, stop func()) {
	fresh := func(s site) {
		s.wipe(ctx)
		seedAgents(ctx, s, workers)
	}
	l.wipe(ctx)
	l.graph.createBareSchema(ctx)
	orders, stop := l.subjects("drain", workers)
	for i, s := range slices.Repeat(l.sites(), 2) {
		sides[i] = func() time.Duration {
			fresh(s)
			seedPending(ctx, s, pendingTasks)
			return orders[i]()
		}
	}
	return sides, func() time.Duration {
		fresh(l.graph)
		l.graph.run(ctx, bareSeed, params{"n": pendingTasks, "description": description})
		return load.Drain(workers, 1500*time.Millisecond, l.graph.cypherWorker(ctx, bareClaim, bareComplete))
	}, stop
}

// warm runs sides while Java's compiler speeds each of them up severalfold.
func warm(period time.Duration, sides ...side) {
	for start := time.Now(); time.Since(start) < period; {
		interleave(0, 1, sides...)
	}
}

func (l *lab) claims(ctx context.Context) []row {
	sides, bare, stop := l.drains(ctx, 6)
	defer stop()
	warm(70*time.Second, sides[0], sides[2], bare)
	took, peers := alternate(0, 7, sides, bare)
	asynq := interleave(0, 3, l.asynqDrain(ctx, false), l.asynqDrain(ctx, true))
	const six = "Claim and complete, 6 workers"
	rates, share := each(took, rate), ratio(peers[0], took[0])
	return []row{
		beside(six, rates, "no worse", within(1, took)),
		{
			six, rates[0], rates[1], "bare locked " + rate(peers[0]),
			"62% of its rate", verdict(share >= 0.62, "%.0f%%", 100*share),
		},
		{six, rates[0], rates[1], "Asynq " + rate(asynq[0]) + "; with fsync " + rate(asynq[1]), "", ""},
	}
}

func (l *lab) contention(ctx context.Context) []row {
	six, _, stopSix := l.drains(ctx, 6)
	defer stopSix()
	more, bare, stop := l.drains(ctx, 32)
	defer stop()
	warm(45*time.Second, six[0], more[0], bare)
	onGraph, onFile := interleave(0, 5, six[0], more[0], bare), interleave(0, 3, six[1], more[1])
	kept := min(ratio(onGraph[0], onGraph[1]), ratio(onFile[0], onFile[1]))
	return []row{{
		"Claim and complete, 32 workers", rate(onGraph[1]), rate(onFile[1]), "bare locked " + rate(onGraph[2]),
		"no collapse (70% of 6 workers')", verdict(kept >= 0.7, "%.0f%%", 100*kept),
	}}
}

// claimCosts times one worker's claims, and keeps its queue near the length that it has.
func claimCosts(ctx context.Context, s site, period time.Duration) (samples []time.Duration) {
	const batch = 100
	agent := heartbeat.NewAgent(s.db(), agentNames(1)[0])
	for start := time.Now(); time.Since(start) < period; {
		seedPending(ctx, s, batch)
		for range batch {
			var claim *heartbeat.Claim
			samples = append(samples, timed(func() { claim = must(agent.Claim(ctx)) })())
			check(claim.Complete(ctx, "done"))
		}
	}
	return samples
}

func (l *lab) backlogs(ctx context.Context) (rows []row) {
	// A period that takes in two of lubdub's scans for other programs' tasks.
	const period = 8 * time.Second
	measure := func(warmUp time.Duration) (samples [][]time.Duration) {
		for _, s := range l.sites() {
			claimCosts(ctx, s, warmUp)
			samples = append(samples, claimCosts(ctx, s, period))
		}
		return samples
	}
	l.onBoth(func(s site) {
		seedAgents(ctx, s, 1)
		seedPending(ctx, s, 1000)
	})
	few := measure(period / 2)
	l.onBoth(func(s site) { seedPending(ctx, s, 99_000) })
	manyPending := measure(period / 2)
	l.onBoth(func(s site) {
		s.drop(ctx, fleet.Pending)
		seedPending(ctx, s, 1000)
		template := load.Lubdub(ctx, s.db())(agentNames(1)[0])()
		s.clone(ctx, template, 1, 250_000, "done-", map[string]string{driver.ClaimID: "done-"})
	})
	manyFinished := measure(period / 2)

	cell := func(samples []time.Duration) string {
		return show(median(samples)) + " (mean " + show(mean(samples)) + ")"
	}
	compare := func(work string, many [][]time.Duration) row {
		// The mean takes in the scan, which the median hides.
		onGraph, onFile := ratio(mean(many[0]), mean(few[0])), ratio(mean(many[1]), mean(few[1]))
		judged := verdict(max(onGraph, onFile) <= 1.5, "%.2f×, %.2f×", onGraph, onFile)
		return row{work, cell(many[0]), cell(many[1]), "", "mean within 1.5× of 1,000's", judged}
	}
	return []row{
		{work: "One claim, 1,000 pending", neo4j: cell(few[0]), sqlite: cell(few[1])},
		compare("One claim, 100,000 pending", manyPending),
		compare("One claim, 250,000 finished", manyFinished),
	}
}

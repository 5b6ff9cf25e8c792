package main

import (
	"context"
	"time"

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

func (g *graph) cypherWorker(ctx context.Context, claim, complete string) func(string) worker {
	return func(name string) worker {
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

// drains returns, for each store and for the bare statement, a side that gives the time for each task.
func (l *lab) drains(ctx context.Context, workers int) (sides pair[side], bare side) {
	fresh := func(s site) {
		s.wipe(ctx)
		seedAgents(ctx, s, workers)
	}
	l.wipe(ctx)
	l.graph.createBareSchema(ctx)
	sides = inTurn(l, func(s site) side {
		return func() time.Duration {
			fresh(s)
			seedPending(ctx, s, pendingTasks)
			return drain(workers, libraryWorker(ctx, s.db()))
		}
	})
	return sides, func() time.Duration {
		fresh(l.graph)
		l.graph.run(ctx, bareSeed, params{"n": pendingTasks, "description": description})
		return drain(workers, l.graph.cypherWorker(ctx, bareClaim, bareComplete))
	}
}

// warm runs sides while Java's compiler speeds each of them up severalfold.
func warm(period time.Duration, sides ...side) {
	for start := time.Now(); time.Since(start) < period; {
		interleave(0, 1, sides...)
	}
}

func (l *lab) claims(ctx context.Context) []row {
	sides, bare := l.drains(ctx, 6)
	warm(70*time.Second, sides[0], bare)
	took, peers := alternate(0, 7, sides, bare)
	asynq := interleave(0, 3, l.asynqDrain(ctx, false), l.asynqDrain(ctx, true))
	return []row{rowOf("Claim and complete, 6 workers", took, rate,
		"bare locked "+rate(peers[0])+"; Asynq "+rate(asynq[0])+", with fsync "+rate(asynq[1]))}
}

func (l *lab) contention(ctx context.Context) []row {
	sides, bare := l.drains(ctx, 32)
	warm(45*time.Second, sides[0], bare)
	took, peers := alternate(0, 5, sides, bare)
	return []row{rowOf("Claim and complete, 32 workers", took, rate, "bare locked "+rate(peers[0]))}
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
	measure := func(work string) {
		// The mean takes in the scan, which the median would hide.
		rows = append(rows, rowOf("One claim, "+work+", mean", inTurn(l, func(s site) time.Duration {
			claimCosts(ctx, s, period/2)
			return mean(claimCosts(ctx, s, period))
		}), show, ""))
	}
	l.onBoth(func(s site) {
		seedAgents(ctx, s, 1)
		seedPending(ctx, s, 1000)
	})
	measure("1,000 pending")
	l.onBoth(func(s site) { seedPending(ctx, s, 99_000) })
	measure("100,000 pending")
	l.onBoth(func(s site) {
		s.drop(ctx, fleet.Pending)
		seedPending(ctx, s, 1000)
		template := libraryWorker(ctx, s.db())(agentNames(1)[0])()
		s.clone(ctx, template, 1, 250_000, "done-", map[string]string{driver.ClaimID: "done-"})
	})
	measure("250,000 finished")
	return rows
}

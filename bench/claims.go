package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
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
CREATE (:BareTask {id: randomUUID(), description: $description, status: 'pending', queue: 'any', rank: 2, created_at: $now + duration({nanoseconds: i})})`
	plainSeed = `
UNWIND range(1, $n) AS i
CREATE (:Task {id: randomUUID(), description: $description, status: 'pending', priority: 'normal', created_at: $now + duration({nanoseconds: i})})`
)

func (g *graph) createBareSchema(ctx context.Context) {
	g.run(ctx, "CREATE CONSTRAINT IF NOT EXISTS FOR (q:BareQueue) REQUIRE q.name IS UNIQUE", nil)
	g.run(ctx, "CREATE CONSTRAINT IF NOT EXISTS FOR (t:BareTask) REQUIRE t.id IS UNIQUE", nil)
	g.run(ctx, "CREATE INDEX IF NOT EXISTS FOR (t:BareTask) ON (t.status, t.queue, t.rank, t.created_at)", nil)
	g.run(ctx, "CALL db.awaitIndexes()", nil)
}

const pendingTasks = 3000

// worker claims and completes one task, and returns its id, or "" if there was none.
type worker func() string

// drain runs a worker for each agent until the queue is empty or the time is up,
// and returns the time for each distinct task, and how many were claimed more than once.
func drain(agents int, limit time.Duration, hire func(agent string) worker) (each time.Duration, repeats int) {
	var mu sync.Mutex
	var running sync.WaitGroup
	won, start := map[string]int{}, time.Now()
	for _, name := range agentNames(agents) {
		work := hire(name)
		running.Go(func() {
			for id := work(); id != ""; id = work() {
				mu.Lock()
				if won[id]++; won[id] == 2 {
					repeats++
				}
				mu.Unlock()
				if time.Since(start) > limit {
					return
				}
			}
		})
	}
	running.Wait()
	return time.Since(start) / time.Duration(len(won)), repeats
}

func lubdubWorker(ctx context.Context, s site) func(string) worker {
	return func(name string) worker {
		agent := heartbeat.NewAgent(s.db(), name)
		return func() string {
			claim, err := agent.Claim(ctx)
			if errors.Is(err, fleet.ErrNoTask) {
				return ""
			}
			check(must(claim, err).Complete(ctx, "done"))
			return claim.ID
		}
	}
}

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

func (l *lab) claims(ctx context.Context) []row {
	g := l.graph
	g.createBareSchema(ctx)
	once := func(each time.Duration, repeats int) time.Duration {
		if repeats > 0 {
			check(fmt.Errorf("%d tasks were claimed twice", repeats))
		}
		return each
	}
	lubdub := func(s site, workers int, limit time.Duration) side {
		return func() time.Duration {
			s.wipe(ctx)
			seedAgents(ctx, s, workers)
			seedPending(ctx, s, pendingTasks)
			return once(drain(workers, limit, lubdubWorker(ctx, s)))
		}
	}
	seed := func(cypher string, workers int) {
		g.wipe(ctx)
		seedAgents(ctx, g, workers)
		g.run(ctx, cypher, params{"n": pendingTasks, "description": description})
	}
	bare := func(workers int, limit time.Duration) side {
		return func() time.Duration {
			seed(bareSeed, workers)
			return once(drain(workers, limit, g.cypherWorker(ctx, bareClaim, bareComplete)))
		}
	}
	// Every side gets the same time, since the baseline speeds up as its queue empties.
	const limit = 1500 * time.Millisecond
	baseline := func() time.Duration {
		seed(plainSeed, 6)
		each, _ := drain(6, limit, g.cypherWorker(ctx, l.baseline["claim"], l.baseline["complete"]))
		return each
	}

	// On two cores, Java's compiler takes a quarter of the server's time for minutes, and every side speeds up severalfold.
	for start := time.Now(); time.Since(start) < 4*time.Minute; {
		interleave(0, 1, lubdub(g, 6, 3*limit), bare(6, 3*limit), baseline, lubdub(g, 32, limit), bare(32, limit))
	}
	t := interleave(0, 9, lubdub(g, 6, limit), bare(6, limit), baseline, lubdub(g, 32, limit), bare(32, limit))
	ours, locked, plain, ours32, locked32 := t[0], t[1], t[2], t[3], t[4]
	t = interleave(0, 3, lubdub(l.file, 6, limit), lubdub(l.file, 32, limit), l.asynqDrain(ctx, false), l.asynqDrain(ctx, true))
	onFile, onFile32, asynq, asynqSynced := t[0], t[1], t[2], t[3]

	const six = "Claim and complete, 6 workers"
	faster, share, kept := ratio(plain, ours), ratio(locked, ours), min(ratio(ours, ours32), ratio(onFile, onFile32))
	return []row{
		{six, rate(ours), rate(onFile), "baseline " + rate(plain), "7× its rate", verdict(faster >= 7, "%.1f×", faster)},
		{six, rate(ours), rate(onFile), "bare locked " + rate(locked), "60% of its rate", verdict(share >= 0.6, "%.0f%%", 100*share)},
		{six, rate(ours), rate(onFile), "Asynq " + rate(asynq) + "; with fsync " + rate(asynqSynced), "", ""},
		{"Claim and complete, 32 workers", rate(ours32), rate(onFile32), "bare locked " + rate(locked32), "no collapse (70% of 6 workers')", verdict(kept >= 0.7, "%.0f%%", 100*kept)},
	}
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
	// A period that takes in three of lubdub's scans for other programs' tasks.
	const period = 12 * time.Second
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
		template := lubdubWorker(ctx, s)(agentNames(1)[0])()
		s.clone(ctx, template, 1, 1_000_000, "done-", map[string]string{driver.ClaimID: "done-"})
	})
	manyFinished := measure(period / 2)

	cell := func(samples []time.Duration) string {
		return show(median(samples)) + " (mean " + show(mean(samples)) + ")"
	}
	compare := func(work string, many [][]time.Duration) row {
		// The mean takes in the scan, which the median hides.
		onGraph, onFile := ratio(mean(many[0]), mean(few[0])), ratio(mean(many[1]), mean(few[1]))
		return row{work, cell(many[0]), cell(many[1]), "", "mean within 1.5× of 1,000's", verdict(max(onGraph, onFile) <= 1.5, "%.2f×, %.2f×", onGraph, onFile)}
	}
	return []row{
		{work: "One claim, 1,000 pending", neo4j: cell(few[0]), sqlite: cell(few[1])},
		compare("One claim, 100,000 pending", manyPending),
		compare("One claim, 1,000,000 finished", manyFinished),
	}
}

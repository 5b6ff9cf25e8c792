package adoption_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// goWorkers claims and completes tasks as each agent until stop is called, which returns the ids that were won.
func (g graph) goWorkers(agents ...string) (stop func() []string) {
	ctx, cancel := context.WithCancel(g.Context())
	db := g.open()
	var workers sync.WaitGroup
	var mu sync.Mutex
	var won []string
	for _, name := range agents {
		workers.Go(func() {
			for agent := heartbeat.NewAgent(db, name); ctx.Err() == nil; {
				claim, err := agent.Claim(g.Context(), heartbeat.WithWait(10*time.Millisecond))
				if err != nil {
					assert.True(g, errors.Is(err, fleet.ErrNoTask) || errors.Is(err, context.DeadlineExceeded) ||
						ctx.Err() != nil, "%v", err)
					continue
				}
				mu.Lock()
				won = append(won, claim.ID)
				mu.Unlock()
				for err = fleet.ErrUnavailable; errors.Is(err, fleet.ErrUnavailable) && g.Context().Err() == nil; {
					err = claim.Complete(g.Context(), name)
				}
				assert.NoError(g, err)
			}
		})
	}
	stop = func() []string {
		cancel()
		workers.Wait()
		return won
	}
	g.Cleanup(func() { stop() })
	return stop
}

func guidesClaim(g graph) {
	command, module := g.pythonCommand(), g.sh.Write("safe.py", g.guideBlocks("python")[0])
	// A task that is never ready keeps the claimers polling, and shows that they respect a retry delay.
	g.run("CREATE (:Task {id: 'delayed', status: 'pending', priority: 'critical', " +
		"lubdub_not_before: datetime() + duration('P1D')})")
	stop := g.goWorkers("go1", "go2")
	all := []string{"first"}
	g.run("CREATE (:Task {id: 'first', description: 'first', status: 'pending'})")
	programtest.Until(g, "the server to have planned lubdub's statements", func() bool {
		return g.value("RETURN EXISTS { (:Task {status: 'completed'}) } AS v") == true
	})
	var pythons []*programtest.Process
	for _, agent := range []string{"py1", "py2"} {
		g.run("CREATE (:Agent {name: '" + agent + "'})")
		pythons = append(pythons, g.sh.Start(append(command, "work", agent, module)...))
	}

	programtest.Until(g, "both sides to have won many tasks", func() bool {
		if g.value("RETURN COUNT { (:Task {status: 'pending'}) } AS v") == int64(1) {
			// They are born adopted, so that Python has no head start.
			const batch = `UNWIND range(%d, %d) AS i
				CREATE (t:Task {id: toString(i), status: 'pending', created_at: datetime({epochSeconds: 1700000000 + i}),
					lubdub_queue: 'any', lubdub_rank: 4, lubdub_order: i + 1, lubdub_filed_to: '', lubdub_filed_priority: ''})
					RETURN t.id AS id`
			for _, row := range g.run(fmt.Sprintf(batch, len(all), len(all)+49)) {
				all = append(all, row["id"].(string))
			}
		}
		return g.value(
			`RETURN all(side IN ['py', 'go'] WHERE COUNT { (t:Task) WHERE t.results STARTS WITH side } >= 20) AS v`) == true
	})
	g.run("MATCH (t:Task {id: 'delayed'}) DELETE t")

	var won []string
	for _, python := range pythons {
		result := python.Wait()
		require.Zero(g, result.Status, result.Stderr)
		won = append(won, strings.Fields(result.Stdout)...)
	}
	assert.ElementsMatch(g, all, append(won, stop()...))
}

func guidesFailure(g graph) {
	g.run("CREATE (:Agent {name: 'py'}), (:Task {id: 't', assigned_to: 'py', status: 'pending'})")
	g.ok(append(g.pythonCommand(), "fail", "py", g.sh.Write("safe.py", g.guideBlocks("python")[0]))...)
	assert.Equal(g, []any{"failed", int64(3), "failure 3"},
		g.value("MATCH (t:Task) RETURN [t.status, t.attempts, t.error_message] AS v"))
}

func wayOut(g graph) {
	g.loadSample()
	g.run(`MATCH (a:Agent {name: 'main'}) SET a.infra_heartbeat = datetime() - duration('P1D');
		MATCH (t:Task {id: 'old-held'}) SET t.claimed_by = 'researcher';
		CREATE (:Task {id: 'for-main', status: 'pending', assigned_to: 'main'})`)
	before := without(g.dump(), lubdubs)

	g.bePatient(", reassign_on_failover: true")
	programtest.Until(g, "main's task to be reassigned", func() bool {
		g.ok("lubdub", "monitor", "--once")
		return g.value(
			"MATCH (t:Task {id: 'for-main'}), (a:Agent {name: 'main'}) RETURN t.assigned_to + ' ' + a.status AS v") == "ops dead"
	})
	g.claim("writer")

	for _, block := range g.guideBlocks("cypher") {
		for _, row := range g.run(block) {
			g.run(row["statement"].(string))
		}
	}

	after := g.dump()
	assert.Equal(g, after, without(after, lubdubs))
	const stays = `^(Notification|FailoverEvent) |^Task old-high #\d+ \.token |^Agent writer #\d+ \.last_heartbeat `
	assert.Equal(g, without(before, stays), without(after, stays))
	assert.Equal(g, []any{"resolved"}, g.value("MATCH (f:FailoverEvent) RETURN collect(f.status) AS v"))
}

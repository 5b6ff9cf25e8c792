package adoption_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func lookingChangesNothing(g graph) {
	g.loadSample()
	before := g.dump()

	report := decode[failover.Report](g,
		g.ok("failover-check", "--json", "--infra-threshold", "1h", "--functional-threshold", "1h"))
	var names []string
	for _, agent := range report.Agents {
		names = append(names, agent.Name)
	}
	assert.Equal(g, []string{"analyst", "developer", "main", "ops", "researcher", "writer"}, names)
	assert.Contains(g, g.answered(g.sh, "lubdub", "doctor").Stdout, "several Agent nodes share a name: analyst\n")
	assert.Contains(g, g.ok("lubdub", "migrate", "--dry-run"), "would merge 1 duplicate Agent node\n")
	g.ok("lubdub", "monitor", "--once", "--dry-run")
	assert.Contains(g, g.ok("lubdub", "task", "list"), "old-sent")

	assert.Equal(g, before, g.dump())
}

// gapForms writes, in every way, a time of day that New York skipped.
const gapForms = `
	WITH datetime('2024-03-10T02:30:00Z') AS at
	WITH [at, datetime({datetime: at, timezone: 'Asia/Tokyo'}), localdatetime(at),
	      '2024-03-10T02:30:00', '2024-03-10 08:00:00+05:30',
	      at.epochSeconds, toFloat(at.epochSeconds), at.epochMillis] AS forms
	UNWIND range(0, size(forms) - 1) AS i
	WITH toString(i) AS i, forms[i] AS form`

func gapTime() time.Time { return time.Date(2024, time.March, 10, 2, 30, 0, 0, time.UTC) }

func everyTimestampInEveryZone(g graph) {
	g.run(gapForms + `
		CREATE (:Agent {name: 'new' + i, infra_heartbeat: form, last_heartbeat: form}),
		       (:Agent {name: 'old' + i, last_heartbeat: form}), (:AgentHeartbeat {agent: 'old' + i, last_seen: form})`)
	for _, zone := range []string{"UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Kiritimati"} {
		report := decode[failover.Report](g, g.answered(g.sh.With("TZ="+zone), "failover-check", "--json").Stdout)
		require.Len(g, report.Agents, 16, report.Error)
		for _, agent := range report.Agents {
			for _, age := range []*float64{agent.InfraAgeSeconds, agent.FunctionalAgeSeconds} {
				require.NotNil(g, age, "%s in %s", agent.Name, zone)
				assert.InDelta(g, report.CheckedAt.Sub(gapTime()).Seconds(), *age, 0.01, "%s in %s", agent.Name, zone)
			}
		}
	}

	// A guard has to match each form too, or the monitor could never act.
	g.run(gapForms + ` CREATE (:Task {id: i, status: 'in_progress', claimed_by: 'new' + i, created_at: form, claimed_at: form})`)
	g.sh = g.sh.With("TZ=America/New_York")
	programtest.Until(g, "the monitor to act on every form", func() bool {
		g.ok("lubdub", "monitor", "--once")
		return g.value("RETURN COUNT { (:Task {status: 'pending'}) } + COUNT { (:Agent {status: 'dead'}) } AS v") == int64(8+16)
	})

	g.ok("lubdub", "migrate")
	assert.Equal(g, []any{gapTime().Unix()}, g.value(`
		MATCH (n:Agent|Task) UNWIND CASE WHEN n:Task THEN [n.created_at] ELSE [n.infra_heartbeat, n.last_heartbeat] END AS at
		RETURN collect(DISTINCT CASE WHEN at IS :: ZONED DATETIME NOT NULL THEN at.epochSeconds ELSE 'not zoned' END) AS v`))
}

// lubdubs matches the lines of a dump that are lubdub's own.
const lubdubs = `^Lubdub| \.?lubdub_`

func programsChangeOnlyTheirOwn(g graph) {
	g.loadSample()
	g.run(`CREATE (:Notification {id: 'theirs', agent: 'main', read: true, created_at: datetime() - duration('P400D')}),
		(:FailoverEvent {id: 'theirs', status: 'resolved', deactivated_at: datetime() - duration('P400D')})`)
	before := g.dump()

	g.bePatient("")
	g.ok("heartbeat-writer", "--once")
	g.adoptByMonitor("old-low")

	const beats = `^Agent [a-z]+ #\d+ \.infra_heartbeat `
	assert.Equal(g, without(before, beats+"|"+lubdubs), without(g.dump(), beats+"|"+lubdubs))
	g.ok("failover-check")

	for _, want := range []string{"old-high", "old-pool", "old-low"} {
		assert.Equal(g, want, g.claim("writer").ID)
	}
	assert.Equal(g, strings.Fields("analyst analyst developer main ops researcher writer"), strings.Fields(g.python()("read")))
}

func (g graph) adoptByMonitor(id string) {
	programtest.Until(g, "a pass to adopt "+id, func() bool {
		g.ok("lubdub", "monitor", "--once")
		return g.value("MATCH (t:Task {id: '"+id+"'}) RETURN t.lubdub_queue IS NOT NULL AS v") == true
	})
}

func (g graph) claim(agent string) fleet.Task {
	g.Helper()
	return decode[fleet.Task](g, g.ok("lubdub", "claim", agent, "--claim-id", rand.Text(), "--json"))
}

// claimLater claims once, as if 4.5 s had passed since the last scan. The half second left is a worker's poll.
func (g graph) claimLater(agent string) fleet.Task {
	g.Helper()
	g.run("MATCH (m:LubdubMeta {key: 'dispatch'}) SET m.scanned_at = m.scanned_at - duration('PT4.5S')")
	return g.claim(agent)
}

func (g graph) complete(task fleet.Task) int {
	return g.answered(g.sh, "lubdub", "complete", task.ID, "--token", fmt.Sprint(task.Token), "--result", "done").Status
}

func pythonsTasks(g graph) {
	const nothingToClaim, claimLost = 3, 4
	python := g.python()
	g.bePatient("")
	require.Equal(g, nothingToClaim, g.answered(g.sh, "lubdub", "claim", "writer").Status)

	python("add", "a", "writer")
	first := g.claimLater("writer")
	require.Equal(g, "a", first.ID)

	python("reset", "a")
	assert.Equal(g, claimLost, g.complete(first), "after a reset")
	second := g.claimLater("writer")
	assert.Equal(g, claimLost, g.complete(first), "after a new claim")

	python("reset", "a")
	require.Equal(g, "a", python("claim", "writer"))
	assert.Equal(g, claimLost, g.complete(second), "after Python claimed it under the same name")
	assert.Equal(g, "a", python("complete", "a"))

	python("add", "b", "writer")
	g.adoptByMonitor("b")
	python("reassign", "b", "analyst")
	assert.Equal(g, nothingToClaim, g.answered(g.sh, "lubdub", "claim", "writer").Status)
	third := g.claimLater("analyst")
	assert.Equal(g, "b", python("complete", "b"))
	assert.Equal(g, claimLost, g.complete(third), "after Python completed it")

	g.ok("lubdub", "task", "add", "from lubdub", "--id", "c", "--to", "writer")
	assert.Equal(g, "c", python("claim", "writer"))
	assert.Equal(g, nothingToClaim, g.answered(g.sh, "lubdub", "claim", "writer").Status)
	python("reset", "c")
	assert.Zero(g, g.complete(g.claimLater("writer")))
}

func pythonsClaims(g graph) {
	python := g.python()
	g.bePatient("")
	for _, agent := range []string{"living", "dying"} {
		python("beat", agent)
		python("add", agent, agent)
		require.Equal(g, agent, python("claim", agent))
	}
	g.run(`MATCH (a:Agent {name: 'dying'}), (t:Task {id: 'dying'}) WITH a, t, datetime() - duration('PT35M') AS then
		SET a.status = 'busy', a.infra_heartbeat = then, t.claimed_at = then`)
	status := func(agent string) any {
		return g.value("MATCH (a:Agent {name: '" + agent +
			"'}), (t:Task {id: a.name}) RETURN coalesce(a.status, '-') + ' ' + t.status AS v")
	}
	programtest.Until(g, "the release", func() bool {
		g.ok("lubdub", "monitor", "--once")
		return status("dying") == "dead pending"
	})
	assert.Equal(g, "- in_progress", status("living"))
	assert.Equal(g, "living", python("complete", "living"))

	python("beat", "dying")
	g.ok("lubdub", "monitor", "--once")
	assert.Equal(g, "busy pending", status("dying"))
	assert.Equal(g, "dying", python("claim", "dying"))
}

func sharedTaskIDs(g graph) {
	defer g.run("DROP INDEX lubdub_task_key_plain IF EXISTS") // it would be in the way of the sample's constraint
	g.run(`DROP CONSTRAINT task_id_unique IF EXISTS;
		DROP CONSTRAINT lubdub_task_key IF EXISTS;
		CREATE (:Task {id: 'twice', status: 'completed', results: 'theirs'}),
		       (:Task {id: 'twice', status: 'pending', assigned_to: 'writer'}),
		       (:Task {id: 'pair', status: 'pending', assigned_to: 'ops'}),
		       (:Task {id: 'pair', status: 'pending', assigned_to: 'main', priority: 'low'}),
		       (:Task {id: 'sound', status: 'pending', assigned_to: 'analyst'}),
		       (:Task {id: 7, status: 'pending'}), (:Task {status: 'in_progress'})`)
	found := g.answered(g.sh, "lubdub", "doctor").Stdout
	assert.Contains(g, found, "indexes are missing: Task(id)\n")
	assert.Contains(g, found, "several tasks share an id: pair, twice\n")
	assert.Contains(g, found, "no usable id on 2 unfinished tasks")

	assert.Contains(g, g.ok("lubdub", "migrate"), "left: task twice: several tasks have this id")
	assert.NotContains(g, g.answered(g.sh, "lubdub", "doctor").Stdout, "indexes are missing")
	assert.Equal(g, "sound", g.claimLater("analyst").ID, "bad ids hold nobody else back")
	assert.Equal(g, int64(3), g.value("MATCH (t:Task {results: 'theirs'}) RETURN size(keys(t)) AS v"))
}

func doctorOnMuddle(g graph) {
	g.loadSample()
	g.run(`MATCH (a:Agent {id: 'writer'}) SET a.last_heartbeat = datetime();
		MATCH (a:Agent {name: 'developer'}) SET a.last_heartbeat = 'yesterday';
		MATCH (a:Agent {name: 'main'}) SET a.infra_heartbeat = localdatetime({timezone: 'Asia/Tokyo'});
		CREATE (:AgentHeartbeat {agent: 'ghost', last_seen: true}),
		       (:Task {id: 'lost', status: 'pending', assigned_to: 'wrtier', created_at: 'soon'})`)
	result := g.answered(g.sh, "lubdub", "doctor")
	assert.Equal(g, 1, result.Status)
	for _, want := range []string{
		"do not count for the agent: Chagatai (id writer)\n", "AgentHeartbeat: ghost, ops\n",
		`agent developer (last_heartbeat: "yesterday"`,
		"the AgentHeartbeat of ghost (last_seen:", `task lost (created_at: "soon"`,
		"future: the infra heartbeat of main (by ", "is retired: wrtier\n",
	} {
		assert.Contains(g, result.Stdout, want)
	}
}

package adoption_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/app/lubdub/adoption"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func counts(r adoption.Report) [4]int {
	return [4]int{r.HeartbeatsFolded, r.DuplicatesMerged, r.StampsNormalised, r.TasksAdopted}
}

// migrate also requires that a dry run foretells it, and that a second run finds nothing to do.
func (g graph) migrate(flags ...string) adoption.Report {
	g.Helper()
	run := func(more ...string) adoption.Report {
		return decode[adoption.Report](g, g.ok(append(append([]string{"lubdub", "migrate", "--json"}, flags...), more...)...))
	}
	before := g.dump()
	foretold := run("--dry-run")
	require.Equal(g, before, g.dump())

	report := run()
	assert.Equal(g, counts(foretold), counts(report))
	assert.Equal(g, foretold.Kept, report.Kept)
	assert.Equal(g, foretold.Left, report.Left)

	after := g.dump()
	assert.Zero(g, counts(run()))
	assert.Equal(g, after, g.dump())
	return report
}

func migrateSample(g graph) {
	g.loadSample()
	g.bePatient("")
	const changes = `^Agent (analyst|ops) |^AgentHeartbeat |^Agent [a-z]+ #\d+ \.\w+_heartbeat |` + lubdubs
	before := without(g.dump(), changes)
	seen := g.value("MATCH (h:AgentHeartbeat) RETURN h.last_seen AS v")

	assert.Equal(g, [4]int{0, 1, 6, 3}, counts(g.migrate("--keep-legacy")))
	report := g.migrate()
	assert.Equal(g, [4]int{1, 0, 0, 0}, counts(report))
	require.Len(g, report.Warnings, 1)
	assert.Contains(g, report.Warnings[0].Detail, "an older monitor may still need it")

	assert.Equal(g, before, without(g.dump(), changes))
	assert.Equal(g, []any{seen, "hb-1", nil},
		g.value("MATCH (a:Agent {name: 'ops'}) RETURN [a.infra_heartbeat, a.merged_heartbeat_id, a.id] AS v"))
	g.ok("failover-check")
	g.ok("lubdub", "doctor")
}

func migrateLosesNothing(g graph) {
	g.sh = g.sh.With("TZ=America/New_York")
	g.run("CREATE (old:Agent:Veteran {name: 'a', id: 'a-1', status: 'idle', same: 1, number: 1, " +
		"merged_status: 'taken', infra_heartbeat: 1700000000})," +
		"(new:Agent:`Odd ``label` {name: 'a', status: 'busy', same: 1, number: 1.0, infra_heartbeat: 1800000000, " +
		"`odd ``key`: [1, 2], none: []," + `
			gap: localdatetime('2024-03-10T02:30'), place: point({x: 1, y: 2}), span: duration('P1M'), nan: 0.0 / 0.0}),
		(third:Agent {name: 'a', status: 'failover', infra_heartbeat: 'never'}),
		(beat:AgentHeartbeat {agent: 'a', last_seen: 1750000000, status: 'up'}),
		(:AgentHeartbeat {agent: 'nodeless', last_seen: 1750000000}),
		(x:Thing {name: 'x'}), (new)-[:OUT {weight: 2}]->(x), (old)-[:OUT {weight: 2}]->(x),
		(x)-[:` + "`odd ``type`" + ` {at: date('2020-01-02')}]->(third),
		(new)-[:SELF]->(new), (new)-[:TWIN]->(third), (old)-[:HAS]->(beat)`)

	assert.Equal(g, [4]int{2, 2, 2, 0}, counts(g.migrate()))

	var got []string
	for _, line := range without(g.dump(), `^(index|constraint|Thing x #\d+ [.:])|`+lubdubs) {
		got = append(got, strings.TrimSpace(noise.ReplaceAllString(line, "")))
	}
	assert.ElementsMatch(g, []string{
		"a :Agent", "a :Veteran", "a :Odd `label", "a .name [STRING a]", "a .id [STRING a-1]", "a .same [INTEGER 1]",
		"a .status [STRING idle]", "a .merged_status [STRING taken]", "a .merged_status_2 [STRING busy]",
		"a .merged_status_3 [STRING failover]",
		"a .number [INTEGER 1]", "a .merged_number [FLOAT 1.0]", "a .odd `key [LIST<INTEGER> 1 2]", "a .none [LIST<NOTHING>]",
		"a .gap [LOCAL DATETIME 2024-03-10T02:30:00]", "a .place [POINT point({x: 1.0, y: 2.0, crs: 'cartesian'})]",
		"a .span [DURATION P1M]", "a .nan [FLOAT NaN]",
		"a .infra_heartbeat [ZONED DATETIME 2027-01-15T08:00:00Z]", "a .merged_infra_heartbeat [INTEGER 1700000000]",
		"a .merged_infra_heartbeat_2 [STRING never]",
		"a .merged_heartbeat_last_seen [INTEGER 1750000000]", "a .merged_heartbeat_status [STRING up]",
		"a -OUT [Thing x map[weight:2]]", "a -OUT [Thing x map[weight:2]]", "Thing x -odd `type [a map[at:2020-01-02]]",
		"a -SELF [a map[]]", "a -TWIN [a map[]]", "a -HAS [a map[]]",
		"nodeless :Agent", "nodeless .name [STRING nodeless]", "nodeless .status [STRING active]",
		"nodeless .infra_heartbeat [ZONED DATETIME 2025-06-15T15:06:40Z]",
	}, got)
}

// noise is what a dump has that a test cannot foretell, or need not repeat.
var noise = regexp.MustCompile("(Agent|Veteran|Odd `label) \\b| #\\d+| NOT NULL|\\[UTC\\]")

func migrateLeaves(g graph) {
	g.run(`CREATE (:Agent {name: 'two', id: 'x'}), (:Agent {name: 'two', id: 'y'}),
		(:Agent {id: 'nameless'}), (:Agent {id: 'nameless too'}),
		(:Agent:AgentHeartbeat {name: 'both', agent: 'both', last_seen: datetime()}),
		(:AgentHeartbeat {last_seen: datetime()}), (:AgentHeartbeat {agent: 'vague', last_seen: 'lately'}),
		(:Task {id: 'odd', status: 'completed', created_at: 'last week', completed_at: 20240131});
		UNWIND range(0, 100) AS i CREATE (:AgentHeartbeat {agent: 'logged', last_seen: datetime()})`)
	before := without(g.dump(), lubdubs)

	report := g.migrate()

	assert.Equal(g, before, without(g.dump(), lubdubs))
	assert.Equal(g, 7, report.LeftCount)
	for _, why := range []string{"different ids", "both an Agent and", "names no agent", `"lately"`,
		`"last week"`, "a time in 1970", "101 AgentHeartbeat nodes"} {
		assert.Contains(g, fmt.Sprint(report.Left), why)
	}
}

// migrateYields writes between a read and the write that rests on it.
func migrateYields(g graph) {
	ctx, cancel := context.WithTimeout(g.Context(), 10*time.Minute)
	defer cancel()
	store := storeio.Backend(g.open()).(driver.Graph)
	g.run("CREATE (:Agent {name: 'a', n: 1, last_heartbeat: 1700000000}), (:Agent {name: 'a', n: 2, last_heartbeat: 1700000000})")
	mergeAfter := func(write string) error {
		nodes, err := store.Nodes(ctx, driver.Agent, nil)
		require.NoError(g, err)
		g.run("MATCH (a:Agent) " + write)
		_, _, err = store.Merge(ctx, driver.Merge{Name: "a", Nodes: nodes, Agreed: []string{driver.LastHeartbeat}})
		return err
	}
	for _, write := range []string{"SET a.added = 1", "SET a.added = 1.0", "REMOVE a.added", "SET a.last_heartbeat = a.n"} {
		require.ErrorIs(g, mergeAfter(write), driver.ErrConflict, write)
	}
	require.NoError(g, mergeAfter("SET a.last_heartbeat = 1800000000"), "a beat on every node")

	stale, err := store.Unzoned(ctx, driver.Agent, "", 10)
	require.NoError(g, err)
	require.Len(g, stale, 1)
	stale[0].Props[driver.LastHeartbeat] = gapTime()
	g.run("MATCH (a:Agent) SET a.last_heartbeat = 1900000000")
	written, err := store.Replace(ctx, driver.Agent, stale)
	require.NoError(g, err)
	assert.Zero(g, written)
	assert.Equal(g, int64(1900000000), g.value("MATCH (a:Agent) RETURN a.last_heartbeat AS v"))
}

func migrateBesideAgents(g graph) {
	g.run(`UNWIND range(1, 3) AS i CREATE (a:Agent {name: 'busy', infra_heartbeat: 1700000000 + i}) WITH a
		UNWIND range(1, 600) AS j CREATE (a)-[:WROTE]->(:Note);
		UNWIND range(1, 300) AS i
		CREATE (:Task {id: toString(i), status: 'pending', assigned_to: 'busy', created_at: 1700000000 + i})`)
	stop := g.goWorkers("busy", "busy")
	completed := func() int64 { return g.value("RETURN COUNT { (:Task {status: 'completed'}) } AS v").(int64) }
	programtest.Until(g, "work to start", func() bool { return completed() > 0 })

	g.ok("lubdub", "migrate")

	programtest.Until(g, "work to end", func() bool { return completed() == 300 })
	assert.Len(g, stop(), 300)
	assert.Equal(g, []any{int64(1), int64(1800), int64(1800)},
		g.value("RETURN [COUNT { (:Agent) }, COUNT { (:Agent)-[:WROTE]->(:Note) }, COUNT { ()-->() }] AS v"))
}

func migrateInterrupted(g graph) {
	g.run(`CREATE (:Agent {name: 'a', id: 'a'}), (twin:Agent {name: 'a', note: 'kept'}) WITH twin
		UNWIND range(1, 2600) AS i CREATE (twin)-[:MADE]->(:Task {id: toString(i), description: 'x',
			status: CASE WHEN i <= 600 THEN 'pending' END, created_at: 1700000000 + i})`)
	db := g.open()
	interrupt := func(at string) {
		ctx, cancel := context.WithCancel(g.Context())
		defer cancel()
		_, err := adoption.Migrate(ctx, db, adoption.Options{Progress: func(what string, _ int) {
			if what == at {
				cancel()
			}
		}})
		require.ErrorIs(g, err, context.Canceled, at)
	}
	interrupt("relationships moved")
	assert.Equal(g, int64(2), g.value("RETURN COUNT { (:Agent) } AS v"))
	interrupt("timestamps normalised")

	result := g.answered(g.sh, "lubdub", "migrate")
	assert.Contains(g, result.Stderr, "lubdub: 2000 timestamps normalised so far\n")
	assert.Contains(g, result.Stdout, "normalised 2100 timestamps\nadopted 600 waiting tasks\n")
	assert.Equal(g, int64(2600), g.value(`MATCH (:Agent {id: 'a', note: 'kept'})-[:MADE]->(t:Task)
		WHERE t.created_at.epochSeconds = 1700000000 + toInteger(t.id) RETURN count(*) AS v`))
}

func TestMigrateOnlyAdoptsOnSQLite(t *testing.T) {
	store := storetest.SQLite(t)
	sh := programtest.New(t, store.Env()...)
	assert.Zero(t, counts(programtest.JSON[adoption.Report](sh, "lubdub", "migrate")))
	_, err := os.Stat(store.Path)
	require.ErrorIs(t, err, os.ErrNotExist)

	ctx, cancel := context.WithTimeout(t.Context(), programtest.Patience)
	defer cancel()
	_, err = storeio.Backend(store.Open(t)).Commit(ctx, driver.Commit{Changes: []driver.Change{
		{Kind: driver.Task, Key: "foreign", Expect: driver.New, Set: driver.Props{
			driver.Status: driver.Pending, driver.Description: "x", "created_at": int64(1700000000),
		}},
	}})
	require.NoError(t, err)
	assert.Equal(t, [4]int{3: 1}, counts(programtest.JSON[adoption.Report](sh, "lubdub", "migrate", "--dry-run")))
	assert.Equal(t, [4]int{3: 1}, counts(programtest.JSON[adoption.Report](sh, "lubdub", "migrate")))
	assert.Zero(t, counts(programtest.JSON[adoption.Report](sh, "lubdub", "migrate")))
}

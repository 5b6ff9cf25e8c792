package adoption_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TestExistingGraph is one test so that the schema changes seldom: each change makes the server plan everything again.
func TestExistingGraph(t *testing.T) {
	programtest.Bin(t) // built before the server is held
	server := neo4jtest.Open(t)
	server.DropSchema(t)
	t.Cleanup(func() { server.DropSchema(t) })

	for _, step := range []struct {
		name string
		test func(graph)
	}{
		{"looking changes nothing", lookingChangesNothing},
		{"every timestamp in every zone", everyTimestampInEveryZone},
		{"programs change only their own", programsChangeOnlyTheirOwn},
		{"python's tasks", pythonsTasks},
		{"python's claims", pythonsClaims},
		{"the guide's claim", guidesClaim},
		{"the guide's failure", guidesFailure},
		{"migrate the sample", migrateSample},
		{"migrate loses nothing", migrateLosesNothing},
		{"migrate leaves what it cannot settle", migrateLeaves},
		{"migrate yields to other writers", migrateYields},
		{"migrate beside live agents", migrateBesideAgents},
		{"migrate interrupted", migrateInterrupted},
		{"doctor on a muddled graph", doctorOnMuddle},
		{"shared task ids", sharedTaskIDs},
		{"the way out", wayOut},
	} {
		t.Run(step.name, func(t *testing.T) {
			g := graph{t, server, programtest.New(t, server.Env()...)}
			g.run("MATCH (n) WHERE NOT (n:LubdubMeta AND n.key = 'format') DETACH DELETE n")
			step.test(g)
		})
	}
}

// graph is the server as one step has it.
type graph struct {
	*testing.T
	server *neo4jtest.Server
	sh     *programtest.Shell
}

// run runs statements that end in semicolons, and returns all their rows.
func (g graph) run(script string) (rows []map[string]any) {
	g.Helper()
	for statement := range strings.SplitSeq(script, ";\n") {
		if strings.TrimSpace(statement) != "" {
			rows = append(rows, g.server.Query(g, statement, nil)...)
		}
	}
	return rows
}

// value runs a statement that returns one row with a column v.
func (g graph) value(statement string) any {
	g.Helper()
	rows := g.run(statement)
	require.Len(g, rows, 1, statement)
	return rows[0]["v"]
}

func (g graph) loadSample() {
	sample, err := os.ReadFile("testdata/graph.cypher")
	require.NoError(g, err)
	g.run(string(sample))
}

func (g graph) open() *fleet.DB { return storetest.Store{Neo4j: g.server}.Open(g) }

// bePatient keeps a slow machine from making anybody stuck or dead.
func (g graph) bePatient(more string) {
	g.ok("lubdub", "apply", g.sh.Write("fleet.yaml",
		"policy: {infra_threshold: 30m, functional_threshold: 30m, stuck_warn: 40m, stuck_dead: 50m"+more+"}"))
}

// answered repeats a command while a server that is planning its statements is too slow for it.
func (g graph) answered(sh *programtest.Shell, argv ...string) (result programtest.Result) {
	g.Helper()
	for range 10 {
		if result = sh.Run(argv...); !strings.Contains(result.Stdout+result.Stderr, "in time") {
			break
		}
	}
	return result
}

func (g graph) ok(argv ...string) string {
	g.Helper()
	result := g.answered(g.sh, argv...)
	require.Zero(g, result.Status, "%q\n%s%s", argv, result.Stdout, result.Stderr)
	return result.Stdout
}

func decode[T any](g graph, text string) (value T) {
	g.Helper()
	require.NoError(g, json.Unmarshal([]byte(text), &value), text)
	return value
}

// pythonCommand skips the step if there is no Python with the driver.
func (g graph) pythonCommand() []string {
	programtest.Need(g, "python3", "-c", "import neo4j")
	return []string{"python3", filepath.Join(programtest.Root(), "internal/app/lubdub/adoption/testdata", "existing.py")}
}

// python returns a function that runs a verb of the stand-in.
func (g graph) python() func(args ...string) string {
	command := g.pythonCommand()
	return func(args ...string) string {
		g.Helper()
		return strings.TrimSpace(g.sh.OK(slices.Concat(command, args)...))
	}
}

// dump has a line for each label, property and relationship, and for each index and constraint.
// A node is its labels and key, and its element id to tell twins apart.
func (g graph) dump() (lines []string) {
	name := func(n string) string {
		return fmt.Sprintf(
			"labels(%[1]s)[0] + ' ' + coalesce(%[1]s.name, toString(%[1]s.id), '-') + ' #' + split(elementId(%[1]s), ':')[-1]", n)
	}
	for _, row := range g.run(`
		MATCH (n) UNWIND labels(n) AS label RETURN ` + name("n") + ` AS node, ':' + label AS part, '' AS value;
		MATCH (n) UNWIND keys(n) AS key RETURN ` + name("n") + ` AS node, '.' + key AS part,
			[valueType(n[key])] + toStringList([] + n[key]) AS value;
		MATCH (a)-[r]->(b) RETURN ` + name("a") + ` AS node, '-' + type(r) AS part, [` + name("b") + `, properties(r)] AS value;
		SHOW INDEXES YIELD name, properties RETURN 'index' AS node, name AS part, properties AS value;
		SHOW CONSTRAINTS YIELD name, properties RETURN 'constraint' AS node, name AS part, properties AS value`) {
		lines = append(lines, fmt.Sprint(row["node"], " ", row["part"], " ", row["value"]))
	}
	slices.Sort(lines)
	return lines
}

// without drops the lines that match a pattern.
func without(lines []string, pattern string) []string {
	return slices.DeleteFunc(slices.Clone(lines), regexp.MustCompile(pattern).MatchString)
}

// guideBlocks returns the guide's code blocks in a language.
func (g graph) guideBlocks(language string) []string {
	blocks := programtest.Blocks(g, "docs/guides/adopt.md", language)
	require.NotEmpty(g, blocks)
	return blocks
}

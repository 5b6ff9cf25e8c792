package demo_test

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func assertTheWholeStory(t *testing.T, narration string) {
	t.Helper()
	for _, line := range []string{
		"TASK_ORPHAN action demo-plan: released from main",
		"AGENT_DEAD opened main",
		"FAILOVER opened main: ops serves the role",
		`ops     resumes demo-plan from its checkpoint, "step `,
		"FAILOVER resolved main",
		"TASK_STUCK action demo-draft: released from writer",
		"writer  tries to complete demo-draft, and is refused",
		"RESTARTED action writer",
		"FAILOVER resolved writer",
		"All 3 tasks completed, each exactly once.",
	} {
		assert.Contains(t, narration, line)
	}
	for _, scene := range []string{
		`3\. A hung call.*TURN_STUCK opened ops.*TURN_ABORTED action ops: it has been silent.*drops that turn.*\n4\. `,
		`4\. A nudge.*TURN_NUDGED action ops.*reads the nudge.*\n5\. `,
		`5\. A loop.*TURN_LOOPING opened ops.*TURN_ABORTED action ops: it has repeated.*drops that turn.*\n6\. `,
		`6\. A runaway.*TURN_ABORTED action ops: its budget of \$5 a turn is spent.*drops that turn.*the runaway cost \$\d`,
	} {
		assert.Regexp(t, "(?s)"+scene, narration)
	}
	assert.Equal(t, 3, strings.Count(narration, "TURN_ABORTED"), narration)
	assert.NotRegexp(t, `(?s)6\. A runaway.*TURN_(NUDGED|LOOPING)`, narration)
	assertWorkersEnd(t, narration)
}

func assertWorkersEnd(t *testing.T, narration string) {
	t.Helper()
	started := regexp.MustCompile(`is up, as process (\d+)`).FindAllStringSubmatch(narration, -1)
	require.GreaterOrEqual(t, len(started), 3)
	for _, match := range started {
		pid, _ := strconv.Atoi(match[1])
		programtest.Until(t, "a worker to end", func() bool {
			_, err := ps.Watch(pid)
			return err != nil
		})
	}
}

func assertEmpty(t *testing.T, folder string) {
	t.Helper()
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestTheDemo(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "NEO4J_URI=not even a URI") // without --neo4j it is ignored
	narration := sh.With("TMPDIR="+sh.Dir).OK("lubdub", "demo")
	assertTheWholeStory(t, narration)
	assertEmpty(t, sh.Dir)

	varying := regexp.MustCompile(` *\d[\d.]*[kM]?| on \S+`)
	steady := func(text string) []string { return strings.Split(varying.ReplaceAllString(text, "_"), "\n") }
	assert.Subset(t, steady(narration), steady(programtest.Block(t, "README.md", "s  demo    ")))
}

func TestAnInterruptedDemoCleansUp(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	p := sh.With("TMPDIR="+sh.Dir).Start("lubdub", "demo")
	p.Await("starts demo-plan")
	p.Signal(syscall.SIGINT)
	result := p.Wait()
	assert.Equal(t, 1, result.Status)
	assert.NotContains(t, result.Stdout, "exactly once")
	assertWorkersEnd(t, result.Stdout)
	assertEmpty(t, sh.Dir)
}

func TestTheDemoOnNeo4j(t *testing.T) {
	t.Parallel()
	s := storetest.Neo4j(t)
	sh := programtest.New(t, s.Env()...)
	s.Neo4j.Query(t, "CREATE (:Agent {name: 'theirs'}), (:Research)", nil)
	refused := sh.Run("lubdub", "demo", "--neo4j")
	assert.Equal(t, 1, refused.Status)
	assert.Contains(t, refused.Stderr, "already holds a fleet")
	assert.Len(t, s.Neo4j.Query(t, "MATCH (n) RETURN n", nil), 2)

	s.Neo4j.Query(t, "MATCH (a:Agent) DELETE a", nil)
	narration := sh.OK("lubdub", "demo", "--neo4j")
	assert.True(t, strings.Contains(narration, "Neo4j at"), narration)
	assertTheWholeStory(t, narration)
	left := s.Neo4j.Query(t,
		"MATCH (n) WHERE NOT n:LubdubLock AND coalesce(n.key, '') <> 'format' RETURN labels(n)[0] AS label", nil)
	assert.Equal(t, []map[string]any{{"label": "Research"}}, left)
}

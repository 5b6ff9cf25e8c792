package work_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// noStore leaves a command with nothing but its socket.
const noStore = "unset LUBDUB_DB NEO4J_URI; export XDG_STATE_HOME=$PWD/nowhere; set -e\n"

func TestTheVerbsThatAnAgentNeedsGoThroughTheSocket(t *testing.T) {
	const script = noStore + `lubdub progress job --token "$LUBDUB_TASK_TOKEN" --checkpoint half
lubdub beat main; lubdub inbox main --mark-read
lubdub task add a --id one --to main; lubdub delegate b --id two --to main > /dev/null
for id in one two; do
	eval "$(lubdub claim main --wait 60 --shell)"
	[ "$LUBDUB_TASK_ID" = one ] && end="complete --result fine" || end="fail --error broken --permanent"
	lubdub $end "$LUBDUB_TASK_ID" --token "$LUBDUB_TASK_TOKEN"
done
lubdub task show one --wait 60 | grep -o fine
lubdub task show two --wait 60 2>&1 > /dev/null || echo $?
for refused in "claim main" "progress job --token 9" "claim other" "task add $(printf '\377')"; do
	lubdub $refused 2> /dev/null || echo $?
done
test ! -e nowhere`
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: [main]}", s.Env()...)
		sh.Start(work("main", "", script)...)
		task := awaitJob(t, sh, ended)
		assert.Equal(t, []string{"", "half",
			"no unread notifications\none\nfine\nlubdub: task two failed: broken\n1\n3\n4\n1\n2\n"},
			[]string{task.ErrorMessage, task.Checkpoint, task.Results})
	})
}

func TestOtherVerbsSayWhatToPass(t *testing.T) {
	env := storetest.Neo4j(t).Env()
	sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: [main]}", env...)
	sh.Start(work("main", "", "env | grep -c NEO4J_PASSWORD=; lubdub status")...)
	task := awaitJob(t, sh, ended)
	assert.Contains(t, task.ErrorMessage, "--pass-env NEO4J_PASSWORD.")
	assert.True(t, strings.HasPrefix(task.History[0].Output, "0\n"), task.History[0].Output)

	sh.OK("lubdub", "task", "add", "again", "--id", "again", "--to", "other")
	sh.Start(work("other", "--pass-env NEO4J_PASSWORD", "lubdub status")...)
	sh.OK("lubdub", "task", "show", "again", "--wait", "90")
}

func TestWhenAVerbUsesTheStoreInstead(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	dead := sh.With("LUBDUB_SOCKET=dead")
	assert.Contains(t, dead.Run("lubdub", "task", "add", "lost").Stderr, "did not answer", "there is no store to fall back on")
	sh.OK("lubdub", "task", "add", "text", "--id", "job", "--to", "main")
	dead.OK("lubdub", "task", "show", "job")

	sh.Start(work("main", "", `set -e; lubdub beat other
LUBDUB_DB=other.db lubdub task add text --id a; lubdub task add text --id b --db other.db`)...)
	require.Equal(t, fleet.Completed, awaitJob(t, sh, ended).Status)
	assert.Len(t, programtest.JSON[[]fleet.Task](sh, "lubdub", "task", "list", "--db", "other.db"), 2)
}

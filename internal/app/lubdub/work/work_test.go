package work_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fleetWithJob returns a fleet with one task, "job".
func fleetWithJob(t *testing.T, fleetFile string, env ...string) *programtest.Shell {
	t.Helper()
	sh := programtest.New(t, env...)
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", fleetFile))
	sh.OK("lubdub", "task", "add", "$(false) text", "--id", "job", "--to", "main")
	return sh
}

func work(agent, flags, script string) []string {
	return append(append([]string{"lubdub", "work", agent}, strings.Fields(flags)...), "--", "sh", "-c", script)
}

func awaitJob(t *testing.T, sh *programtest.Shell, done func(fleet.Task) bool) (task fleet.Task) {
	t.Helper()
	programtest.Until(t, "the task to change", func() bool {
		task = programtest.JSON[fleet.Task](sh, "lubdub", "task", "show", "job")
		return done(task)
	})
	return task
}

func ended(task fleet.Task) bool {
	return task.Status == fleet.Completed || task.Status == fleet.Failed
}

func cooldowns(sh *programtest.Shell) (all []string) {
	for _, cooldown := range programtest.JSON[[]fleet.Cooldown](sh, "lubdub", "cooldown", "list") {
		all = append(all, fmt.Sprint(cooldown.Model, " ", cooldown.Reason))
	}
	return all
}

// awaitPID reads the process id that a script wrote to a file.
func awaitPID(t *testing.T, sh *programtest.Shell, file string) (pid int) {
	t.Helper()
	programtest.Until(t, "the command to start", func() bool {
		text, _ := os.ReadFile(filepath.Join(sh.Dir, file))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

func awaitGone(t *testing.T, pid int) {
	t.Helper()
	programtest.Until(t, "the command to be killed", func() bool {
		_, err := ps.Watch(pid)
		return err != nil
	})
}

func TestAStandbyFinishesAKilledWorkersTaskFromItsCheckpoint(t *testing.T) {
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		sh := fleetWithJob(t, "agents: {main: {}, ops: {models: {simple: [haiku]}}}", s.Env()...)
		sh.Start("lubdub", "monitor")
		sh.Start(work("ops", "--tier simple", `echo "$(cat)|$LUBDUB_TASK_ID|$LUBDUB_CHECKPOINT|$LUBDUB_MODEL"; echo note >&2`)...)
		wrapper := []string{"heartbeat-writer", "--agents", "main", "--", "sh", "-c", `echo $$ > worker; exec "$@"`, "sh"}
		sh.Start(append(wrapper, work("main", "",
			`lubdub progress "$LUBDUB_TASK_ID" --token "$LUBDUB_TASK_TOKEN" --checkpoint half
sleep 600 & echo $! > helper; wait`)...)...)
		helper := awaitPID(t, sh, "helper")
		sh.OK("failover-check", "--tier", "infra", "--wait", "60")

		require.NoError(t, syscall.Kill(awaitPID(t, sh, "worker"), syscall.SIGKILL))
		task := awaitJob(t, sh, ended)
		assert.Equal(t, []any{"ops", "$(false) text|job|half|haiku\n", 1}, []any{task.ClaimedBy, task.Results, task.Attempts})
		awaitGone(t, helper)
	})
}

func TestHowAFailureIsRead(t *testing.T) {
	const limits = "--cooldown-on billing_cycle_exhausted=(?i)usage.limit"
	for name, c := range map[string]struct {
		flags, script, message string
		attempts               int
		cooldowns              []string
	}{
		"a status": {"--pass-env LUBDUB_TOKEN", `echo "bad $LUBDUB_TOKEN" >&2; exit 3`,
			"exited with status 3: bad [LUBDUB_TOKEN]", 1, nil},
		"status 75":              {"", "exit 75", "status 75", 0, []string{" rate_limit"}},
		"status 75 with a model": {"--tier review", "exit 75", "status 75", 0, []string{"opus rate_limit"}},
		"a pattern on stderr": {limits, "echo Usage limit >&2; exit 1", "Usage limit", 0,
			[]string{" billing_cycle_exhausted"}},
		"a pattern on stdout": {limits, "echo Usage limit; exit 1", "status 1: Usage limit", 0,
			[]string{" billing_cycle_exhausted"}},
		"a pattern long before": {limits, "echo Usage limit; seq 2000; exit 1", "1999\n2000", 1, nil},
		"silence": {"--silence 0.2 --tier review", "sleep 600", "printed nothing for 200ms", 1,
			[]string{" silence_agent_cooldown", "opus silence_detected"}},
		"no output":       {"--silence 10m", "true", "printed nothing", 1, []string{" silence_agent_cooldown"}},
		"too much output": {"", "head -c 2000000 /dev/zero", "printed 2000000 bytes", 1, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: {main: {models: {review: [opus]}}}}",
				"LUBDUB_TOKEN=hunter2hunter2")
			sh.Start(work("main", c.flags, c.script)...)
			task := awaitJob(t, sh, func(task fleet.Task) bool { return task.ErrorMessage != "" })
			assert.Contains(t, task.ErrorMessage, c.message)
			assert.Equal(t, c.attempts, task.Attempts)
			assert.Equal(t, c.cooldowns, cooldowns(sh))
		})
	}
}

func TestAResultThatIsNotTextFailsForGood(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "agents: [main]")
	sh.Start(work("main", "", `printf 'caf\351'`)...)
	task := awaitJob(t, sh, ended)
	assert.Equal(t, []any{fleet.Failed, 1, ""}, []any{task.Status, task.Attempts, task.Results})
	assert.Contains(t, task.ErrorMessage, "UTF-8")
}

func TestAPatternIsIgnoredWhenTheCommandSucceeds(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "agents: [main]")
	sh.Start(work("main", "--cooldown-on rate_limit=429", "echo 429 >&2")...)
	assert.Equal(t, fleet.Completed, awaitJob(t, sh, ended).Status)
	assert.Empty(t, programtest.JSON[[]fleet.Cooldown](sh, "lubdub", "cooldown", "list"))
}

func TestOutputCountsAsProgress(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "policy: {beat_interval: 200ms, functional_threshold: 1s}")
	sh.Start(work("main", "",
		"echo $$ > pid; until [ -e talk ]; do sleep 0.1; done; while :; do echo busy >&2; sleep 0.1; done")...)
	awaitPID(t, sh, "pid")
	is := func(state failover.State) func() bool {
		return func() bool { return programtest.JSON[failover.Report](sh, "lubdub", "status").Agents[0].State == state }
	}
	programtest.Until(t, "a silent command to look stuck", is(failover.Stuck))
	sh.Write("talk", "")
	programtest.Until(t, "its output to count", is(failover.Healthy))
	sh.OK("lubdub", "task", "cancel", "job")
	awaitGone(t, awaitPID(t, sh, "pid"))
}

func TestATimeoutKillsTheCommand(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: {main: {timeout_seconds: 0.5}}}")
	sh.Start(work("main", "", "sleep 600")...)
	task := awaitJob(t, sh, ended)
	assert.Equal(t, []any{fleet.Failed, "it ran past its timeout of 500ms"}, []any{task.Status, task.ErrorMessage})
}

func TestStoppingHandsTheTaskBack(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "agents: [main]")
	p := sh.Start(work("main", "--drain 0.1", "echo $$ > pid; sleep 600")...)
	pid := awaitPID(t, sh, "pid")
	p.Signal(syscall.SIGTERM)
	assert.Zero(t, p.Wait().Status)
	awaitGone(t, pid)
	task := programtest.JSON[fleet.Task](sh, "lubdub", "task", "show", "job")
	assert.Equal(t, []any{fleet.Pending, 0}, []any{task.Status, task.Attempts})
}

func TestTheDBFlagReachesTheCommandWhateverNeo4jIsNamed(t *testing.T) {
	t.Parallel()
	db := filepath.Join(t.TempDir(), "fleet.db")
	sh := fleetWithJob(t, "agents: [main]", "LUBDUB_DB="+db)
	script := `lubdub progress job --token "$LUBDUB_TASK_TOKEN" --checkpoint half && printf %s "$NEO4J_URI"`
	const unusable = "ftp://never-opened"
	sh.With("LUBDUB_DB=", "NEO4J_URI="+unusable).Start(append([]string{"heartbeat-writer", "--db", db, "--"},
		work("main", "", script)...)...)
	task := awaitJob(t, sh, ended)
	assert.Equal(t, []string{"half", unusable}, []string{task.Checkpoint, task.Results})
}

func TestTheNextAttemptReadsWhyTheLastOneEnded(t *testing.T) {
	sh := fleetWithJob(t, "agents: {main: {}}", storetest.SQLite(t).Env()...)
	sh.Start(work("main", "", `[ -z "$LUBDUB_LAST_ERROR" ] && echo "no such branch" >&2 && exit 1; echo "$LUBDUB_LAST_ERROR"`)...)
	task := awaitJob(t, sh, ended)
	assert.Equal(t, 1, task.Attempts)
	assert.Contains(t, task.Results, "no such branch")
}

package lubdub_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// lubdub splits a command line at its spaces.
func lubdub(line string, more ...string) []string {
	return append(append([]string{"lubdub"}, strings.Fields(line)...), more...)
}

func showJob(sh *programtest.Shell) fleet.Task {
	return programtest.JSON[fleet.Task](sh, lubdub("task show job")...)
}

func TestATaskFromAShell(t *testing.T) {
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		assert.Equal(t, 3, sh.Run(lubdub("claim writer")...).Status)
		assert.Equal(t, "job\n",
			sh.OK(lubdub("task add --id job --to writer --priority HIGH --project p --timeout 90", "draft it")...))
		again := sh.Run(lubdub("task add --id job other")...)
		assert.Zero(t, again.Status)
		assert.Contains(t, again.Stderr, "exists already")

		claim := programtest.JSON[map[string]any](sh, lubdub("claim writer --claim-id c1")...)
		assert.Subset(t, claim, map[string]any{
			"id": "job", "description": "draft it", "status": "in_progress", "priority": "high", "project": "p",
			"assigned_to": "writer", "claimed_by": "writer", "token": 1.0, "attempts": 0.0, "timeout_seconds": 90.0,
		})
		assert.Equal(t, claim, programtest.JSON[map[string]any](sh, lubdub("claim writer --claim-id c1")...))
		sh.OK(lubdub("progress job --token 1 --step outline --checkpoint page=3 --expect 60")...)
		sh.OK(lubdub("fail job --token 1 --error boom")...)

		second := programtest.JSON[fleet.Task](sh, lubdub("claim writer --wait 60")...)
		assert.Equal(t, []any{"page=3", 1, "boom"}, []any{second.Checkpoint, second.Attempts, second.ErrorMessage})
		for _, verb := range []string{"progress", "complete"} {
			assert.Equal(t, 4, sh.Run(lubdub(verb+" job --token 1")...).Status, verb)
		}
		shown := showJob(sh)
		require.Len(t, shown.History, 1)
		assert.Equal(t, []string{"error", "boom", "outline"},
			[]string{shown.History[0].Outcome, shown.History[0].Error, shown.History[0].Step})
		shown.History = nil
		assert.Equal(t, second, shown, "a stale token changed nothing")

		complete := lubdub(fmt.Sprint("complete job --result done --token ", second.Token))
		sh.OK(complete...)
		done := programtest.JSON[fleet.Task](sh, complete...)
		assert.Equal(t, []any{fleet.Completed, "done"}, []any{done.Status, done.Results})
		done.History = nil // which lists leave out
		assert.Equal(t, []fleet.Task{done}, programtest.JSON[[]fleet.Task](sh, lubdub("task list --status completed")...))
		assert.Regexp(t, `writer +2 +1 +1 +0 `, sh.OK(lubdub("stats")...))
	})
}

func TestAClaimThatCannotBePrintedIsHandedBack(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK(lubdub("task add x --id job")...)
	assert.Equal(t, 1, sh.Run("sh", "-c", "lubdub claim writer 1</dev/null").Status)
	task := showJob(sh)
	assert.Equal(t, []any{fleet.Pending, int64(2), 0}, []any{task.Status, task.Token, task.Attempts})
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	const text = "'; touch pwned; $(touch pwned) `touch pwned`\n\x1b[2J\u202e MATCH (n) DELETE n"
	sh.OK("sh", "-c", "lubdub task add - --id job < "+sh.Write("prompt", "\uFEFF"+text))
	for _, line := range []string{"task list", "task show job"} {
		output := sh.OK(lubdub(line)...)
		assert.NotContains(t, output, "\x1b")
		assert.Contains(t, output, `\n\x1b[2J`)
	}
	assert.Equal(t, text, sh.OK("sh", "-c", `eval "$(lubdub claim writer --shell)"; printf %s "$LUBDUB_TASK_TEXT"`))
	assert.NoFileExists(t, sh.Dir+"/pwned")
}

func TestAFleetFile(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	assert.Contains(t, sh.OK(lubdub("policy")...), "infra_threshold: 2m")
	bad := sh.Run(lubdub("apply", sh.Write("bad.yaml", "policy:\n  beat_intervall: 5\n"))...)
	assert.Equal(t, 2, bad.Status)
	assert.Regexp(t, `bad.yaml: line 2: .*beat_intervall`, bad.Stderr)
	assert.NoDirExists(t, sh.Dir+"/state")

	sh.OK(lubdub("apply", sh.Write("fleet.json", `{"agents": {"hal": {"role": "planner", "timeout_seconds": 30}}}`))...)
	assert.Contains(t, sh.OK("sh", "-c", "lubdub policy | lubdub apply -"), "already this one")
	assert.Contains(t, sh.OK(lubdub("policy --json")...), `"role":"planner"`)
	assert.Regexp(t, `hal +unknown +- +- +declared`, sh.OK(lubdub("status")...))
}

func TestTheOperatorsVerbs(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("heartbeat-writer", "--once")
	events, watch := sh.Start(lubdub("events --follow --json")...), sh.Start(lubdub("status --watch")...)

	for _, step := range [][2]string{
		{"agent pause writer", "writer is paused"},
		{"delegate --dry-run draft", "skipped: writer is paused"},
		{"agent resume writer", "writer is active"},
		{"delegate --id a draft", "task a is queued for writer: its keywords match: draft"},
		{"agent drain main", "main is draining"},
		{"delegate --id b hello --json", `"agent":"ops","available":true`},
		{"role switch main", "ops holds the role of main, in epoch 1"},
		{"inbox analyst --mark-read", "ops now serves the role of main"},
		{"inbox analyst --json", "[]\n"},
		{"claim writer", "in_progress"},
		{"task release --claimed-by writer", "release: 1 task"},
		{"task cancel --all --json", `["a","b"]`},
		{"task retry a", "task a is pending"},
		{"cooldown add writer --reason Rate_Limit --model opus --retry-after 600", "opus"},
		{"cooldown list --json", `[{"agent":"writer","model":"opus","reason":"rate_limit","until":`},
		{"cooldown clear writer", "cleared 1 cooldown of writer"},
		{"mute writer --for 1h", "alerts about writer are muted until"},
		{"mute writer --for 0", "the mute of alerts about writer has ended"},
		{"hold end", "there is no hold"},
		{"beat analyst --json", `{"agent":"analyst"}`},
		{"agent retire analyst", "analyst is retired"},
		{"events --since 1h", "main: ops serves the role"},
	} {
		assert.Contains(t, sh.OK(lubdub(step[0])...), step[1], step[0])
	}
	events.Await("it was set to retired")
	watch.Await("draining; served by ops")
	assert.Len(t, programtest.JSON[failover.Report](sh, lubdub("status")...).Agents, 5)
	for _, p := range []*programtest.Process{events, watch} {
		p.Signal(syscall.SIGINT)
		assert.Zero(t, p.Wait().Status)
	}
	assert.Equal(t, len(programtest.JSON[[]fleet.Event](sh, lubdub("events")...)), strings.Count(events.Stdout(), "\n"),
		"each event once")
}

func TestDirectRuns(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK(lubdub("apply", sh.Write("fleet.yaml", "agents: {slow: {timeout_seconds: 0.1}}"))...)
	sh.OK(lubdub("run start p quick")...)
	assert.Contains(t, sh.OK(lubdub("run complete p quick")...), "completed")
	sh.OK(lubdub("run start p slow --loop 2")...)
	programtest.Until(t, "the run to overrun", func() bool {
		return len(programtest.JSON[[]fleet.Run](sh, lubdub("run frozen p")...)) == 1
	})

	assert.Contains(t, sh.OK(lubdub("monitor --dry-run")...), "TASK_TIMEOUT")
	assert.NotContains(t, sh.OK(lubdub("events")...), "TASK_TIMEOUT")
	pass := sh.Run(lubdub("monitor --once")...)
	assert.Equal(t, 1, strings.Count(pass.Stdout+pass.Stderr, "TASK_TIMEOUT"))
	assert.Regexp(t, `slow +2 +timeout`, sh.OK(lubdub("run complete p slow")...))
	assert.Regexp(t, `slow +2 +reset_after_timeout`, sh.OK(lubdub("run reset p")...))
	assert.Equal(t, "[]\n", sh.OK(lubdub("run frozen p --json")...))
	assert.Len(t, programtest.JSON[[]fleet.Run](sh, lubdub("run list p")...), 2)
}

func TestCheckCommands(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "LUBDUB_TOKEN=hunter2hunter2")
	pass := lubdub("monitor --once --pass-env LUBDUB_TOKEN", "--check", "fine=true",
		"--check", "disk=echo 91% full; exit 1", "--check", "db=exit 2",
		"--check", `broken=echo "no login with $LUBDUB_TOKEN" >&2; exit 9`)
	var found []string
	for _, e := range programtest.JSON[[]fleet.Event](sh, pass...) {
		found = append(found, fmt.Sprint(e.Code, " ", e.Severity, " ", e.Subject, ": ", e.Detail))
	}
	assert.Equal(t, []string{
		"CHECK warning disk: 91% full",
		"CHECK critical db: the check reports trouble",
		"HEALTH_CHECK_FAILED critical broken: the check is broken: exit status 9: no login with [LUBDUB_TOKEN]",
	}, found)
	assert.Empty(t, sh.OK(pass...), "nothing is new")
	assert.Len(t, programtest.JSON[[]fleet.Task](sh, lubdub("task list --to ops")...), 1)
	assert.Contains(t, sh.OK(lubdub("monitor --once --check-timeout 0.2", "--check", "slow=sleep 600")...),
		"did not finish within 200ms")
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	assert.Contains(t, sh.Run(lubdub("task add x --id job --to nobody")...).Stderr, `there is no agent "nobody" yet`)
	for _, c := range []struct {
		args   []string
		status int
		cause  string
	}{
		{lubdub("stats2"), 2, "unknown command"},
		{lubdub("task lisst"), 2, "expected one of: add, list"},
		{lubdub("claim"), 2, "AGENT is missing"},
		{lubdub("task add two words"), 2, "put quotes around"},
		{lubdub("task add x --priority urgent"), 2, "is not a priority"},
		{lubdub("task cancel"), 2, "either a task's id"},
		{lubdub("task cancel --all --project", ""), 2, "--project is empty"},
		{lubdub("complete job --token 1 --result-file", ""), 2, "--result-file is empty"},
		{lubdub("complete job"), 2, `"token" not set`},
		{lubdub("fail job --token 0 --reason tired"), 2, "is not a cooldown reason"},
		{lubdub("apply missing.yaml"), 2, "missing.yaml"},
		{lubdub("work writer -- no-such-command"), 2, "cannot run"},
		{lubdub("work writer --cooldown-on rate_limit=( -- true"), 2, "--cooldown-on"},
		{lubdub("work writer --tier complex -- true"), 2, "has no complex models"},
		{lubdub("agent pause nobody"), 1, `there is no agent "nobody"`},
		{lubdub("task show other"), 1, `there is no task "other"`},
		{lubdub("task retry job"), 1, "it is pending"},
		{lubdub("task show job --wait 0.1"), 1, "has not ended within"},
		{lubdub("complete job --token 0"), 4, "claim lost"},
	} {
		result := sh.Run(c.args...)
		assert.Equal(t, c.status, result.Status, c.args)
		assert.Contains(t, result.Stderr, c.cause)
	}
	require.Equal(t, fleet.Pending, showJob(sh).Status)
}

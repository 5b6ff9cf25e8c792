package work_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// streams names the folder of the streams that real CLIs have printed.
func streams() string {
	return "STREAMS=" + filepath.Join(programtest.Root(), "internal", "host", "stream", "testdata")
}

func TestHowAStreamIsRead(t *testing.T) {
	const long = `yes '{"type":"new","text":"'"$(printf %0999d 0)"'"}' | head -n 3000; `
	for name, c := range map[string]struct {
		flags, script, result, message string
		attempts                       int
		cooldowns                      string
	}{
		"a long run":      {"claude", long + "cat claude-answer.jsonl", "It says hi.", "", 0, "[]"},
		"a secret":        {"codex", `sed "s/hi\./$VENDOR_KEY/" codex-answer.jsonl`, "It says [VENDOR_KEY]", "", 0, "[]"},
		"a bad status":    {"codex", "cat codex-answer.jsonl; exit 3", "", "status 3", 1, "[]"},
		"no stream":       {"codex", "echo hi", "", "codex exec --json", 1, "[]"},
		"a quota, and 0":  {"claude", "cat claude-quota.jsonl", "", "too low", 0, "[ credit_exhaustion_out_of_credits]"},
		"a model's limit": {"codex --tier review", "cat codex-limit.jsonl; exit 1", "", "usage limit", 0, "[opus rate_limit]"},
		"the user's rule": {"codex --cooldown-on agent_error=Quota",
			`echo '{"type":"turn.failed","error":{"message":"Quota?"}}'`, "", "Quota?", 1, "[ agent_error]"},
		"a quiet tool": {"codex --silence 2",
			"head -n 4 codex-quiet.jsonl; sleep 4; tail -n +5 codex-quiet.jsonl", "All done.", "", 0, "[]"},
		"a quiet model": {"codex --silence 1", "head -n 3 codex-quiet.jsonl; sleep 600", "",
			"nothing for 1s", 1, "[ silence_agent_cooldown]"},
		"a denial, then 1": {"claude", "cat claude-denied.jsonl; exit 1", "", "refused permission to use Bash", 1, "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: {main: {models: {review: [opus]}}}}",
				streams(), "VENDOR_KEY=made-up-vendor-key-0123")
			sh.Start(work("main", "--stream "+c.flags, `cd "$STREAMS"; `+c.script)...)
			task := awaitJob(t, sh, func(task fleet.Task) bool { return ended(task) || task.ErrorMessage != "" })
			assert.Equal(t, []any{c.result, c.attempts}, []any{task.Results, task.Attempts}, task.ErrorMessage)
			assert.Contains(t, task.ErrorMessage, c.message)
			assert.Equal(t, c.cooldowns, fmt.Sprint(cooldowns(sh)))
		})
	}
}

func TestWhatAStreamHasSaidStandsWhenItsCommandDoesNotExit(t *testing.T) {
	const answers, cli, script = "cat claude-answer.jsonl; ", "claude", "wrapper"
	for name, c := range map[string]struct {
		program, agent, flags, script, result, message string
		attempts                                       int
	}{
		"by default":        {cli, "model_expect: 1s", "", answers + "sleep 600", "It says hi.", "", 0},
		"under --silence":   {cli, "", "--silence 2", answers + "sleep 600", "It says hi.", "", 0},
		"until its timeout": {cli, "timeout_seconds: 5", "", answers + "sleep 600", "It says hi.", "", 0},
		"a refusal":         {script, "model_expect: 1s", "", "cat claude-quota.jsonl; sleep 600", "", "too low", 0},
		"a script that goes on": {script, "model_expect: 3s", "",
			answers + "for i in 1 2 3 4 5 6 7 8; do sleep 0.5; echo testing; done; exit 3", "", "status 3", 1},
		"one that goes on quietly": {script, "model_expect: 1s", "", answers + "sleep 5; exit 3", "", "status 3", 1},
		"a cut script":             {script, "timeout_seconds: 5", "", answers + "sleep 600", "", "timeout", 1},
		"a second run": {cli, "", "--silence 2",
			answers + "head -n 1 claude-answer.jsonl; sleep 600", "", "nothing for 2s", 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := fleetWithJob(t, "{policy: {max_attempts: 1}, agents: {main: {"+c.agent+"}}}", streams())
			program := sh.Write(c.program, "#!/bin/sh\ncd \"$STREAMS\"; "+c.script)
			sh.Start(append(strings.Fields("lubdub work main --stream claude "+c.flags+" --"), program)...)
			task := awaitJob(t, sh, func(task fleet.Task) bool { return ended(task) || task.ErrorMessage != "" })
			assert.Equal(t, []any{c.result, c.attempts}, []any{task.Results, task.Attempts}, task.ErrorMessage)
			assert.Contains(t, task.ErrorMessage, c.message)
			assert.Equal(t, c.attempts == 0, strings.Contains(task.History[0].Output, "had not exited"), task.History[0].Output)
		})
	}
}

func TestAStreamWithoutTheFlagGetsOneHint(t *testing.T) {
	t.Parallel()
	sh := fleetWithJob(t, "agents: [main]", streams())
	sh.OK("lubdub", "task", "add", "text", "--id", "next")
	worker := sh.Start(work("main", "", `cat "$STREAMS/codex-answer.jsonl"`)...)
	assert.Contains(t, sh.OK("lubdub", "task", "show", "next", "--wait", "90"), "thread.started")
	worker.Await("--stream codex")
	assert.Equal(t, 1, strings.Count(worker.Stderr(), "--stream codex"))
}

func TestWhatCoversAQuietCommand(t *testing.T) {
	const limits = "policy: {beat_interval: 200ms, functional_threshold: 2s, stuck_warn: 3s, stuck_dead: 4s, max_attempts: 1}\n"
	const timeout = "agents: {main: {timeout_seconds: 3600, tool_expect: 1s}}"
	for name, c := range map[string]struct{ agents, flags, script, reason string }{
		"a timeout": {timeout, "", "sleep 6", ""},
		"a tool's timeout": {timeout, "--stream codex",
			`f=$STREAMS/codex-quiet.jsonl; head -n 4 $f; sleep 7; tail -n +5 $f`, "in the tool"},
		"a busy processor": {"agents: [main]", "", `(while :; do :; done) & sleep 6; kill $!`, "busy, with no output"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sh := fleetWithJob(t, limits+c.agents, streams())
			sh.Start("lubdub", "monitor", "--interval", "300ms")
			sh.Start(work("main", c.flags, c.script)...)
			shown := false
			task := awaitJob(t, sh, func(task fleet.Task) bool {
				for _, agent := range programtest.JSON[failover.Report](sh, "lubdub", "status").Agents {
					shown = shown || strings.Contains(agent.Reason, c.reason)
				}
				return ended(task)
			})
			assert.Equal(t, []any{fleet.Completed, true}, []any{task.Status, shown}, task.ErrorMessage)
		})
	}
}

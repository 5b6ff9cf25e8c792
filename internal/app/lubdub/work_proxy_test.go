package lubdub_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAWorkersProxyServesItsClaim(t *testing.T) {
	const short = "beat_interval: 300ms, functional_threshold: 1s, stuck_warn: 1s, "
	for name, c := range map[string]struct {
		policy, flags, strict string
		script                fakemodel.Script
		status                fleet.TaskStatus
		attempts              int
		said                  string // in its result or its error
		cooldown              fleet.Reason
	}{
		"a quiet tool": {
			flags: "--silence 5s", script: fakemodel.Script{Command: "sleep 6"}, status: fleet.Completed, said: fakemodel.Answer,
		},
		"a loop, whose error the script would swallow": {
			policy: short + "loop_abort: 3, max_attempts: 1", script: fakemodel.Script{Command: "sleep 0.1", Loop: true},
			status: fleet.Failed, attempts: 1, said: "looping",
		},
		"a hung call": {
			policy: short + "model_expect: 1s, stuck_dead: 5s, max_attempts: 1", script: fakemodel.Script{Hang: true},
			status: fleet.Failed, attempts: 1, said: "silent",
		},
		"a spent budget": {
			policy: "budget: {task: 2000 tokens}", script: fakemodel.Script{Command: "echo $$", Loop: true},
			status: fleet.Failed, attempts: 1, said: "budget",
		},
		"a limit that the script would sit out": {
			script: fakemodel.Script{Refuse: fakemodel.RateLimit, RetryAfter: time.Hour},
			status: fleet.Pending, said: "429", cooldown: fleet.ReasonRateLimit,
		},
		"no credit, which the script does not name": {
			strict: "1", script: fakemodel.Script{Refuse: fakemodel.Quota},
			status: fleet.Pending, said: "it went wrong", cooldown: fleet.ReasonOutOfCredits,
		},
		"a bad key, whose error the script would swallow": {
			script: fakemodel.Script{Refuse: fakemodel.BadKey},
			status: fleet.Pending, said: "401", cooldown: fleet.ReasonAuthFailed,
		},
	} {
		t.Run(name, func(t *testing.T) {
			sh, _ := withModel(t)
			sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {"+c.policy+"}"))
			sh.OK(lubdub("task add --id job --to coder", c.script.String())...)
			sh.With("STRICT=" + c.strict).Start(lubdub("work coder --proxy "+c.flags+" -- python3", chatAgent)...)
			task := awaitAttempt(t, sh)
			assert.Equal(t, []any{c.status, c.attempts}, []any{task.Status, task.Attempts})
			assert.Contains(t, task.Results+task.ErrorMessage, c.said)
			if c.cooldown != "" {
				assert.Contains(t, sh.OK("lubdub", "cooldown", "list"), c.cooldown)
			}
		})
	}
}

func TestAScriptMayGiveUpOnAModelCallAndWorkOn(t *testing.T) {
	sh, _ := withModel(t)
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {beat_interval: 300ms, functional_threshold: 2s, "+
		"model_expect: 2s, stuck_warn: 3s, stuck_dead: 5s, max_attempts: 1}"))
	sh.OK(lubdub("task add --id job --to coder text")...)
	sh.Start("lubdub", "monitor", "--interval", "300ms")
	const script = `python3 "$0" "$1"; python3 "$0" "$2"; for i in $(seq 60); do sleep 0.2; echo testing; done`
	sh.Start(lubdub("work coder --proxy -- sh -c", script, chatAgent,
		fakemodel.Script{}.String(), fakemodel.Script{Refuse: fakemodel.Overload}.String())...)
	task := awaitAttempt(t, sh)
	assert.Equal(t, fleet.Completed, task.Status, task.ErrorMessage)
}

func awaitAttempt(t *testing.T, sh *programtest.Shell) (task fleet.Task) {
	programtest.Until(t, "the attempt to end", func() bool {
		task = showJob(sh)
		return task.Results+task.ErrorMessage != ""
	})
	return task
}

package runtimes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// frameworks has the arguments of each sample agent. None of them knows of lubdub.
var frameworks = map[string]string{
	"OpenAI Agents on Responses":      "openai_agents.py",
	"OpenAI Agents on streamed Chat":  "openai_agents.py chat",
	"Pydantic AI on Messages":         "pydantic_agent.py",
	"Vercel AI on streamed Responses": "vercel_agent.mts openai",
	"Vercel AI on streamed Messages":  "vercel_agent.mts anthropic",
	"google-genai":                    "genai_agent.py",
}

// watched is a sample agent under `lubdub watch`, which answers each line of its input with a line.
type watched struct {
	coder
	process *programtest.Process
	prompts *os.File
	asked   int
}

func frameworksPython() string { return os.Getenv("LUBDUB_TEST_RUNTIMES") + "/frameworks/bin/python" }

func watchSample(t *testing.T, sample string) *watched {
	w := &watched{coder: coder{Rig: runtimes.New(t), t: t}}
	require.NoError(t, os.CopyFS(w.Dir, os.DirFS("testdata/frameworks")))
	require.NoError(t, os.Symlink(os.Getenv("LUBDUB_TEST_RUNTIMES")+"/vercel/node_modules", w.Dir+"/node_modules"))
	pipe := filepath.Join(w.Dir, "input")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	var err error
	w.prompts, err = os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, w.prompts.Close()) })

	interpreter := frameworksPython()
	if strings.Contains(sample, ".mts") {
		interpreter = "node"
		w.Env = append(w.Env, "ANTHROPIC_BASE_URL="+w.Model.URL+"/v1") // as it needs without a proxy
	}
	w.limit("budget: {turn: 3000 tokens}")
	w.process = w.Start("sh", "-c", `exec lubdub watch main -- "$0" `+sample+" <input", interpreter)
	return w
}

// limit replaces the policy. The agent's host learns of it with its next beat.
func (w *watched) limit(settings string) {
	w.OK("lubdub", "apply", w.Write("fleet.yaml", "policy: {beat_interval: 300ms, "+settings+"}"))
}

func (w *watched) send(prompt any) {
	w.asked++
	_, err := fmt.Fprintln(w.prompts, prompt)
	require.NoError(w.t, err)
}

func (w *watched) answer() (line string) {
	programtest.Until(w.t, "an answer", func() bool {
		require.True(w.t, w.process.Running(), w.process.Stderr())
		return strings.Count(w.process.Stdout(), "\n") >= w.asked
	})
	return strings.Split(w.process.Stdout(), "\n")[w.asked-1]
}

func (w *watched) ask(prompt any) string {
	w.send(prompt)
	return w.answer()
}

// One process meets each trouble in turn, since a framework takes longer to start than all of them do.
func TestFrameworksBehindTheProxy(t *testing.T) {
	t.Parallel()
	for name, sample := range frameworks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watchSample(t, sample)
			w.worksAndIsCounted()
			w.isNudgedAndThenStopped()
			w.showsAHungToolAndGoesOn()
			w.getsAnErrorForAHungCall()
			w.coolsAtItsVendorsLimit()
			assert.NotContains(t, w.process.Stderr(), "made-up", "the key")
		})
	}
}

func (w *watched) worksAndIsCounted() {
	assert.Equal(w.t, fakemodel.Answer, w.ask(fakemodel.Script{Command: "echo once", Cached: cachedTokens}))
	assert.Equal(w.t, "passed: true", w.ask("Judge "+fakemodel.Script{Answer: `{"passed": true}`, Cached: cachedTokens}.String()))
	programtest.Until(w.t, "both turns to have ended well", func() bool {
		return strings.Count(w.OK("lubdub", "agent", "show", "main", "--json"), `"outcome":"ok"`) == 2
	})
	assert.Len(w.t, w.Model.Calls(""), 3)

	assert.Regexp(w.t, "^error: .*lubdub stopped this turn: .*budget",
		w.ask(fakemodel.Script{Command: "echo $$", Loop: true, Cached: cachedTokens}))
	assert.Len(w.t, w.Model.Calls(""), 6, "the third reply of a turn spends its budget")
	w.awaitUsage(w.Model.Calls(""))
}

func (w *watched) isNudgedAndThenStopped() {
	const nudge = "another way"
	w.limit("loop_abort: never")
	programtest.Until(w.t, "the budget to be lifted", func() bool {
		fourCalls := fakemodel.Script{Command: "echo $$", Loop: true, Times: 3, Answer: fmt.Sprint(w.asked)}
		return w.ask(fourCalls) == fourCalls.Answer
	})
	w.send(fakemodel.Script{Command: `echo "1 failed in 0.$$s at $(date +%T)"`, Loop: true, Delay: 50 * time.Millisecond})
	programtest.Until(w.t, "the nudge to reach the model", func() bool { return len(w.Model.Calls(nudge)) > 1 })
	w.limit("loop_abort: 8, stuck_warn: 1s")
	assert.Regexp(w.t, "^error: .*lubdub stopped this turn: .*looping.*shell", w.answer())
	calls := w.Model.Calls("1 failed in")
	first := slices.IndexFunc(calls, func(call fakemodel.Call) bool { return strings.Contains(call.Body, nudge) })
	assert.Len(w.t, w.Model.Calls(nudge), len(calls)-first, "it stays in the history")
}

func (w *watched) getsAnErrorForAHungCall() {
	hang := fakemodel.Script{Hang: true}
	w.send(hang)
	programtest.Until(w.t, "the call", func() bool { return len(w.Model.Calls(hang.String())) > 0 })
	w.limit("model_expect: 1s, functional_threshold: 1s, stuck_warn: 1s, stuck_dead: 2s")
	assert.Regexp(w.t, "^error: .*lubdub stopped this turn: .*silent", w.answer())
	assert.Len(w.t, w.Model.Calls(hang.String()), 1, "it is not tried again")
}

func (w *watched) showsAHungToolAndGoesOn() {
	w.limit("tool_expect: 1s, functional_threshold: 1s, stuck_warn: 1s, stuck_dead: 2s")
	w.send(fakemodel.Script{Command: "until [ -e late ]; do sleep 0.2; done"})
	w.await(failover.Hung, "shell")
	w.Write("late", "")
	assert.Equal(w.t, fakemodel.Answer, w.answer())
}

func (w *watched) coolsAtItsVendorsLimit() {
	w.send(fakemodel.Script{Refuse: fakemodel.UsageLimit, RetryAfter: time.Hour})
	programtest.Until(w.t, "a cooldown", func() bool { return strings.Contains(w.OK("lubdub", "cooldown", "list"), "_limit") })
}

func TestTheGuideToWatchStopsItsLoop(t *testing.T) {
	t.Parallel()
	const page = "docs/guides/watch.md"
	rig := runtimes.New(t)
	rig.Model.On("Run the command migrate", fakemodel.Script{Command: "migrate", Loop: true})
	rig.Write("agent.py", programtest.Block(t, page, "def deploy"))
	result := rig.Run("sh", "-c", strings.Replace(programtest.Block(t, page, "tokens/turn' --"), "python", frameworksPython(), 1))
	assert.Equal(t, 1, result.Status)
	for line := range strings.Lines(programtest.Block(t, page, "lubdub: watching")) {
		assert.Contains(t, result.Stderr, strings.TrimRight(line, "…\n"))
	}
	rig.OK("lubdub", "apply", rig.Write("fleet.yaml", programtest.Block(t, page, "loop_abort")))
}

package runtimes_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/host/stream"
	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

var record = flag.Bool("record", false, "keep the coding agents' streams as the test data of package stream")

// codingFleet is as patient as the defaults, since a CLI can take long to start on a busy machine.
const codingFleet = `
policy: {beat_interval: 500ms, breaker_pause: 500ms, max_attempts: 1}
agents:
  main: {standby: [spare], %s}
  spare: {}
`

// codingCommands leave it to lubdub to add the flags of their streams.
var codingCommands = map[string]string{
	"claude": "claude --permission-mode=acceptEdits --allowedTools=Bash",
	"codex":  "codex exec --skip-git-repo-check --sandbox=workspace-write",
}

// coder is a fleet whose agents run one coding CLI. Each agent uses a model of its own name.
type coder struct {
	*runtimes.Rig
	t   *testing.T
	cli string
}

func eachCoder(t *testing.T, test func(t *testing.T, c coder)) {
	t.Parallel()
	for cli := range codingCommands {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			test(t, newCoder(t, cli))
		})
	}
}

func newCoder(t *testing.T, cli string) coder {
	c := coder{runtimes.New(t), t, cli}
	// Codex's sandbox keeps .git read-only, as it does a store in a real home.
	c.Env = append(c.Env, "XDG_STATE_HOME="+filepath.Join(c.Dir, ".git"))
	c.set("")
	c.Start("lubdub", "monitor", "--interval", "300ms")
	return c
}

// set gives main the settings.
func (c coder) set(settings string) {
	c.OK("lubdub", "apply", c.Write("fleet.yaml", fmt.Sprintf(codingFleet, settings)))
}

// work starts a worker. Under -record its stream is also kept in a file of the agent's name.
func (c coder) work(agent string, flags ...string) {
	command := slices.Concat(strings.Fields(codingCommands[c.cli]), []string{"--model", agent}, flags)
	if *record {
		format, err := stream.Named(c.cli)
		require.NoError(c.t, err)
		command, err = format.Complete(command)
		require.NoError(c.t, err)
		command = append([]string{"bash", "-c", `set -o pipefail; "$@" | tee "$0"`, agent}, command...)
	}
	c.Start(append([]string{"lubdub", "work", agent, "--stream", c.cli, "--"}, command...)...)
}

func (c coder) add(script fakemodel.Script) {
	c.OK("lubdub", "task", "add", script.String(), "--id", "job", "--to", "main")
}

func (c coder) ended() (task fleet.Task) {
	programtest.Until(c.t, "the task to end", func() bool {
		task = programtest.JSON[fleet.Task](c.Shell, "lubdub", "task", "show", "job")
		return task.Status == fleet.Completed || task.Status == fleet.Failed
	})
	return task
}

// await returns the report on main once it shows an activity, for a reason that has text in it.
func (c coder) await(activity failover.Activity, text string) (main failover.AgentReport) {
	programtest.Until(c.t, "main to be "+string(activity)+" "+text, func() bool {
		main = programtest.JSON[failover.Report](c.Shell, "lubdub", "status").Agents[0]
		return main.Activity == activity && strings.Contains(main.Reason, text)
	})
	return main
}

// loopUntilTold starts a loop, and lets it be aborted only once a monitor has told of it, however busy the machine is.
func (c coder) loopUntilTold(start func()) {
	const brief = `
policy: {beat_interval: 500ms, functional_threshold: 2s, breaker_pause: 500ms, max_attempts: 1, %s}
agents: {main: {loop_warn: 3, loop_abort: %s}}`
	c.OK("lubdub", "apply", c.Write("fleet.yaml", fmt.Sprintf(brief, "loop_nudge: never", "never")))
	start()
	c.awaitEvent("TURN_LOOPING")
	c.OK("lubdub", "apply", c.Write("fleet.yaml", fmt.Sprintf(brief, "stuck_warn: 3s", "6")))
}

func (c coder) awaitEvent(kind string) {
	programtest.Until(c.t, kind, func() bool { return strings.Contains(c.OK("lubdub", "events"), kind) })
}

// awaitUsage waits for lubdub to have counted just what the fake model did for the calls, with cachedTokens in each.
func (c coder) awaitUsage(calls []fakemodel.Call) (spent fleet.Spending) {
	programtest.Until(c.t, "the tokens to be counted", func() bool {
		spent = programtest.JSON[fleet.Spending](c.Shell, "lubdub", "spend")
		return spent.Tokens >= tokensOf(calls)
	})
	assert.Equal(c.t, calls[0].Model, assertUsage(c.t, calls, spent.Agents[0]).Model)
	return spent
}

func tokensOf(calls []fakemodel.Call) int64 {
	return int64(len(calls)) * (fakemodel.InputTokens + fakemodel.OutputTokens)
}

// assertUsage requires that an agent has used one model, for just those calls, and returns what is counted for it.
func assertUsage(t *testing.T, calls []fakemodel.Call, agent fleet.AgentSpending) fleet.ModelSpending {
	t.Helper()
	require.Len(t, agent.Models, 1)
	n, got := int64(len(calls)), agent.Models[0]
	assert.Equal(t, []int64{n * (fakemodel.InputTokens - cachedTokens), n * cachedTokens, n * fakemodel.OutputTokens},
		[]int64{got.Input, got.Cached, got.Output})
	return got
}

const cachedTokens = 200

// keep saves a file of the rig's under -record, without the paths of this run and the CLI's inventory.
func (c coder) keep(file, name string) {
	if !*record {
		return
	}
	data, err := os.ReadFile(filepath.Join(c.Dir, file))
	require.NoError(c.t, err)
	inventory := regexp.MustCompile(`(?m)^(\{"type":"system","subtype":"init"),.*("session_id":"[^"]*").*$`)
	data = inventory.ReplaceAll(data, []byte("$1,$2}"))
	data = regexp.MustCompile(`"(cwd|\w+_path|\w+_dir)":"[^"]*"`).ReplaceAll(data, []byte(`"$1":"."`))
	path := filepath.Join(programtest.Root(), "internal/host/stream/testdata", c.cli+"-"+name+".jsonl")
	require.NoError(c.t, os.WriteFile(path, data, 0o600))
}

func TestACodingAgentsAnswerIsTheResult(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.add(fakemodel.Script{Command: "echo hi", Answer: "It says hi.", Cached: cachedTokens})
		c.work("main")
		task := c.ended()
		assert.Equal(t, []any{fleet.Completed, "It says hi."}, []any{task.Status, task.Results})
		c.awaitUsage(c.Model.Calls(""))
		c.keep("main", "answer")
	})
}

const untilToldToGoOn = "until test -e go-on; do sleep 0.1; done"

func TestACodingAgentReportsProgressFromAQuietTool(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		lubdub := filepath.Join(programtest.Bin(t), "lubdub") // a login shell resets PATH
		c.add(fakemodel.Script{Command: lubdub + " progress job --token $LUBDUB_TASK_TOKEN --step halfway && " + untilToldToGoOn})
		c.work("main")
		programtest.Until(t, "the step", func() bool {
			return strings.Contains(c.OK("lubdub", "task", "show", "job"), "halfway")
		})
		assert.Equal(t, failover.Healthy, c.await(failover.Working, "in the tool").State)
		c.Write("go-on", "")
		assert.Equal(t, fakemodel.Answer, c.ended().Results)
		c.keep("main", "quiet")
	})
}

func TestProgressLeavesCodexsSandboxAlsoWithNoStream(t *testing.T) {
	t.Parallel()
	c, lubdub := newCoder(t, "codex"), filepath.Join(programtest.Bin(t), "lubdub")
	c.add(fakemodel.Script{Command: lubdub + " progress job --token $LUBDUB_TASK_TOKEN --step halfway && " + untilToldToGoOn})
	c.Start(append([]string{"lubdub", "work", "main", "--"}, strings.Fields(codingCommands[c.cli])...)...)
	programtest.Until(t, "the step", func() bool { return strings.Contains(c.OK("lubdub", "task", "show", "job"), "halfway") })
	c.Write("go-on", "")
	assert.Contains(t, c.ended().Results, fakemodel.Answer)
}

func TestClaudeCodesBackgroundCommandIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.set("model_expect: 1s") // after which a command whose run is over is ended
	c.add(fakemodel.Script{Command: untilToldToGoOn, Background: true})
	c.work("main")
	longer := regexp.MustCompile(`in the tool background work for ([4-9]|\d\d)`)
	programtest.Until(t, "the wait to last", func() bool { return longer.MatchString(c.Run("lubdub", "status").Stdout) })
	c.Write("go-on", "")
	assert.Equal(t, fakemodel.AnswerAtLast, c.ended().Results)
}

// awaitLife waits until the agent has shown life, long after the fake model has had the last request.
func (c coder) awaitLife(requests int) {
	programtest.Until(c.t, "the requests", func() bool { return len(c.Model.Calls("")) >= requests })
	asked := time.Now()
	programtest.Until(c.t, "a sign of life", func() bool {
		report := programtest.JSON[failover.Report](c.Shell, "lubdub", "status")
		age := report.Agents[0].FunctionalAgeSeconds
		return age != nil && report.CheckedAt.Sub(asked).Seconds()-*age > 3
	})
	assert.Len(c.t, c.Model.Calls(""), requests)
}

func TestAModelThatStillStreamsIsAlive(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.add(fakemodel.Script{StreamUntil: filepath.Join(c.Dir, "go-on")})
		c.work("main")
		c.awaitLife(1)
		c.Write("go-on", "")
		assert.Contains(t, c.ended().Results, fakemodel.Answer)
	})
}

func TestASubAgentIsWaitedForAndCounted(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		goOn := filepath.Join(c.Dir, "go-on")
		c.add(fakemodel.Script{SubAgent: true, Command: "echo hi", StreamUntil: goOn, Cached: cachedTokens})
		c.work("main")
		c.awaitLife(4)
		assert.Len(t, c.await(failover.Working, "").Turns, 2)
		c.Write("go-on", "")
		assert.Equal(t, fakemodel.AnswerAtLast, c.ended().Results)
		spent := c.awaitUsage(c.Model.Calls(""))
		assert.Equal(t, spent.Tokens, spent.Agents[0].Tasks[0].Tokens, "all of it was for the task")
	})
}

func TestClaudeCodesOwnPriceWins(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.add(fakemodel.Script{SubAgent: true, Cached: cachedTokens})
	c.Start("lubdub", "work", "main", "--stream", "claude", "--", "sh", "-c",
		"claude -p --output-format stream-json --verbose --permission-mode acceptEdits | tee stream")
	c.ended()
	last := programtest.JSON[map[string]any](c.Shell, "sh", "-c", "tail -n 1 stream")
	require.Positive(t, last["total_cost_usd"])
	spent := c.awaitUsage(c.Model.Calls(""))
	assert.InDelta(t, last["total_cost_usd"], spent.CostUSD, 1e-5)
	assert.Zero(t, spent.UnpricedTokens)
}

func TestALongWaitForItsVendorHandsClaudeCodesTaskBack(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.set("functional_threshold: 40s")
	c.add(fakemodel.Script{Refuse: fakemodel.RateLimit, RetryAfter: 55 * time.Second, Model: "main"})
	c.work("main")
	c.work("spare")
	task := c.ended()
	assert.Equal(t, []any{"spare", 0, 2}, []any{task.ClaimedBy, task.Attempts, len(c.Model.Calls(""))})
}

// awaitNudge checks the first request that has a nudge: it follows the results that called for it, and keeps its history.
func (c coder) awaitNudge() {
	const nudge = "A note from lubdub"
	programtest.Until(c.t, "a nudge", func() bool { return len(c.Model.Calls(nudge)) > 0 })
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	require.NoError(c.t, json.Unmarshal([]byte(c.Model.Calls(nudge)[0].Body), &request))
	rounds := 0
	for i, message := range request.Messages {
		if id := regexp.MustCompile(`toolu_\w+`).Find(message.Content); message.Role == "assistant" {
			rounds++
			assert.Equal(c.t, "user", request.Messages[i+1].Role)
			assert.Contains(c.t, string(request.Messages[i+1].Content), `"tool_use_id":"`+string(id))
		}
	}
	assert.Equal(c.t, 4, rounds, "one call, and loop_nudge repeats")
	assert.Contains(c.t, string(request.Messages[len(request.Messages)-1].Content), nudge)
}

func TestClaudeCodeIsNudged(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.set("loop_nudge: 3")
	c.add(fakemodel.Script{Command: "echo again", Loop: true, Times: 6})
	c.work("main")
	c.awaitNudge()
	assert.Equal(t, fakemodel.Answer, c.ended().Results)
}

func TestABudgetStopsACodingAgentInMidRun(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.set("budget: {task: 3000 tokens}")
		c.add(fakemodel.Script{Command: "echo again", Loop: true, Delay: 300 * time.Millisecond})
		c.work("main")
		assert.Contains(t, c.ended().ErrorMessage, "budget")
	})
}

func TestACodingAgentsLoopIsEnded(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.add(fakemodel.Script{Command: "echo again", Loop: true, Delay: 500 * time.Millisecond})
		c.loopUntilTold(func() { c.work("main") })
		assert.Contains(t, c.ended().ErrorMessage, "repeated")
		c.keep("main", "loop")
	})
}

func TestAStandbyGoesOnWhenACodingAgentIsRefused(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]struct {
		fakemodel.Refusal
		fleet.Reason
	}{
		"quota": {fakemodel.Quota, fleet.ReasonOutOfCredits}, "limit": {fakemodel.UsageLimit, fleet.ReasonRateLimit},
		"overload": {fakemodel.Overload, fleet.ReasonRateLimit},
	} {
		t.Run(name, func(t *testing.T) {
			eachCoder(t, func(t *testing.T, c coder) {
				script := fakemodel.Script{Refuse: refusal.Refusal, RetryAfter: 3 * time.Hour, Model: "main"}
				if name == "overload" { // Claude Code would try for minutes
					script.RetryAfter, c.Env = 0, append(c.Env, "CLAUDE_CODE_MAX_RETRIES=1")
				}
				c.add(script)
				c.work("main")
				var cooldowns []fleet.Cooldown
				programtest.Until(t, "a cooldown", func() bool {
					cooldowns = programtest.JSON[[]fleet.Cooldown](c.Shell, "lubdub", "cooldown", "list")
					return len(cooldowns) > 0
				})
				assert.Equal(t, []any{"main", refusal.Reason}, []any{cooldowns[0].Agent, cooldowns[0].Reason})
				if c.cli == "codex" && name == "limit" { // with an API key, Claude Code names no time
					assert.WithinDuration(t, time.Now().Add(3*time.Hour), cooldowns[0].Until, 3*time.Minute)
				}
				c.work("spare")
				task := c.ended()
				assert.Equal(t, []any{"spare", fakemodel.Answer, 0}, []any{task.ClaimedBy, task.Results, task.Attempts})
				if name != "overload" {
					c.keep("main", name)
				}
			})
		})
	}
}

func TestAnAgentThatMayNotDoItsTaskDoesNotCompleteIt(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		if c.cli == "codex" {
			c.add(fakemodel.Script{Command: "touch .git/mark"})
			c.work("main")
		} else {
			c.add(fakemodel.Script{Command: "echo hi"})
			c.work("main", "--disallowedTools=Bash(echo:*)")
		}
		task := c.ended()
		assert.Equal(t, fleet.Failed, task.Status)
		assert.Contains(t, task.ErrorMessage, "was refused permission to use")
		if c.cli == "claude" {
			c.keep("main", "denied")
		}
	})
}

package runtimes_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

var record = flag.Bool("record", false, "keep the coding agents' streams as the test data of package stream")

const codingFleet = `
policy: {beat_interval: 500ms, functional_threshold: 2s, stuck_warn: 4s, stuck_dead: 6s, max_attempts: 1}
agents:
  main: {standby: [spare], loop_warn: 3, loop_abort: 6}
  spare: {}
`

var codingCommands = map[string]string{
	"claude": "claude -p --output-format stream-json --verbose --allowedTools=Bash",
	"codex":  "codex exec --json --skip-git-repo-check --sandbox=danger-full-access",
}

// coder is a fleet whose agents run one coding CLI. Each agent uses a model of its own name.
type coder struct {
	*runtimes.Rig
	t   *testing.T
	cli string
}

func eachCoder(t *testing.T, test func(t *testing.T, c coder)) {
	for cli := range codingCommands {
		t.Run(cli, func(t *testing.T) {
			t.Parallel()
			test(t, newCoder(t, cli))
		})
	}
}

func newCoder(t *testing.T, cli string) coder {
	c := coder{runtimes.New(t), t, cli}
	c.OK("lubdub", "apply", c.Write("fleet.yaml", codingFleet))
	c.Start("lubdub", "monitor", "--interval", "300ms")
	return c
}

func (c coder) work(agent string, flags ...string) {
	script := fmt.Sprintf("set -o pipefail; %s --model %s %s | tee %[2]s", codingCommands[c.cli], agent, strings.Join(flags, " "))
	c.Start("heartbeat-writer", "--agents", agent, "--",
		"lubdub", "work", agent, "--stream", c.cli, "--", "bash", "-c", script)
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
	const patient = `
policy: {beat_interval: 500ms, functional_threshold: 2s, breaker_pause: 500ms, max_attempts: 1}
agents: {main: {loop_warn: 3, loop_abort: never}}`
	c.OK("lubdub", "apply", c.Write("patient.yaml", patient))
	start()
	programtest.Until(c.t, "TURN_LOOPING", func() bool { return strings.Contains(c.OK("lubdub", "events"), "TURN_LOOPING") })
	c.OK("lubdub", "apply", "fleet.yaml")
}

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
		c.add(fakemodel.Script{Command: "echo hi", Answer: "It says hi."})
		c.work("main")
		task := c.ended()
		assert.Equal(t, []any{fleet.Completed, "It says hi."}, []any{task.Status, task.Results})
		programtest.Until(t, "both replies' tokens to be counted", func() bool {
			return strings.Contains(c.OK("lubdub", "agent", "show", "main", "--json"), `"tokens":2100`)
		})
		c.keep("main", "answer")
	})
}

func TestACodingAgentsQuietToolIsNoHang(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.add(fakemodel.Script{Command: "sleep 10"})
		c.work("main")
		assert.Equal(t, failover.Healthy, c.await(failover.Working, "in the tool").State)
		assert.Equal(t, fakemodel.Answer, c.ended().Results)
		assert.NotContains(t, c.OK("lubdub", "events"), "STUCK")
		c.keep("main", "quiet")
	})
}

func TestACodingAgentsLoopIsEnded(t *testing.T) {
	eachCoder(t, func(t *testing.T, c coder) {
		c.add(fakemodel.Script{Command: "echo again", Loop: true, Delay: 500 * time.Millisecond})
		c.loopUntilTold(func() { c.work("main") })
		assert.Contains(t, c.ended().ErrorMessage, "repeated the same calls")
		c.keep("main", "loop")
	})
}

func TestAStandbyGoesOnWhenACodingAgentIsRefused(t *testing.T) {
	for name, refusal := range map[string]struct {
		fakemodel.Refusal
		fleet.Reason
	}{"quota": {fakemodel.Quota, fleet.ReasonOutOfCredits}, "limit": {fakemodel.UsageLimit, fleet.ReasonRateLimit}} {
		t.Run(name, func(t *testing.T) {
			eachCoder(t, func(t *testing.T, c coder) {
				c.add(fakemodel.Script{Refuse: refusal.Refusal, RetryAfter: 3 * time.Hour, Model: "main"})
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
				c.keep("main", name)
			})
		})
	}
}

func TestAPermissionThatClaudeCodeIsRefusedShowsInTheTask(t *testing.T) {
	c := newCoder(t, "claude")
	c.add(fakemodel.Script{Command: "echo hi"})
	c.work("main", `--disallowedTools='Bash(echo:*)'`)
	assert.Equal(t, fakemodel.Answer, c.ended().Results)
	assert.Contains(t, c.OK("lubdub", "task", "show", "job"), "was refused permission to use Bash")
	c.keep("main", "denied")
}

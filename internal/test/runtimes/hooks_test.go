package runtimes_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func plugin() string { return filepath.Join(programtest.Root(), "integrations", "claude-code") }

// openSession starts Claude Code under a sidecar, with a first prompt.
func (c coder) openSession(prompt fakemodel.Script) *programtest.Process {
	return c.onTerminal(fmt.Sprintf("heartbeat-writer --agents main -- claude --permission-mode default --plugin-dir %s %s",
		human.Quote(plugin()), prompt))
}

// onTerminal runs a command on a terminal of its own, as a user whom Claude Code knows.
func (c coder) onTerminal(command string) *programtest.Process {
	c.WriteHome(".claude.json", fmt.Sprintf(`{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["made-up"]},
		"projects": {%q: {"hasTrustDialogAccepted": true}}}`, c.Dir))
	c.OK("mkfifo", "keys")
	return c.With("TERM=xterm", "COLUMNS=200", "LINES=50").Start("sh", "-c",
		`exec python -c 'import pty, sys; pty.spawn(sys.argv[1:])' sh -c "$0" <> keys`, "exec "+command)
}

func TestAnInteractiveSessionWaitsForPermissionAndGoesOn(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.openSession(fakemodel.Script{Command: "touch mark", After: filepath.Join(c.Dir, "go-on")})
	c.await(failover.Working, "in a call to its model")
	c.Write("go-on", "")
	assert.Equal(t, failover.Healthy, c.await(failover.Waiting, "waiting for permission to use Bash").State)
	programtest.Until(t, "the permission to be given", func() bool {
		c.Write("keys", "\r")
		return c.Run("test", "-e", "mark").Status == 0
	})
	c.await(failover.Idle, "")
	assert.Contains(t, c.OK("lubdub", "agent", "show", "main", "--json"), `"outcome":"ok"`)
}

func TestAnInteractiveSessionsLoopIsShownAndStopped(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	var session *programtest.Process
	c.loopUntilTold(func() {
		session = c.openSession(fakemodel.Script{Command: "echo again", Loop: true, Delay: 500 * time.Millisecond})
	})
	c.awaitTurn("aborted")
	session.Await("repeated")
	assert.True(t, session.Running())
}

func TestAnInteractiveSessionIsNudgedAndCounted(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.set("loop_nudge: 3")
	c.openSession(fakemodel.Script{Command: "echo again", Loop: true, Times: 6, Cached: cachedTokens})
	c.awaitNudge()
	c.awaitTurn("ok")
	c.awaitUsage(c.Model.Calls(`"name":"Bash"`)) // no transcript has the call that gives the session a title
}

func (c coder) awaitTurn(outcome string) {
	programtest.Until(c.t, "a turn to end as "+outcome, func() bool {
		return strings.Contains(c.Run("lubdub", "agent", "show", "main", "--json").Stdout, `"outcome":"`+outcome)
	})
}

func TestEscInAToolLeavesASessionIdle(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.openSession(fakemodel.Script{Command: "sleep 600"})
	c.await(failover.Working, "in the tool Bash")
	c.Write("keys", "\x1b")
	c.awaitTurn("aborted")
	c.await(failover.Idle, "")
}

func TestASessionsSubAgentIsSeenAfterItsStop(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.openSession(fakemodel.Script{SubAgent: true, StreamUntil: filepath.Join(c.Dir, "go-on"), Cached: cachedTokens})
	c.awaitTurn("ok")
	programtest.Until(t, "the sub-agent's turn, and the wait for it", func() bool {
		return len(programtest.JSON[failover.Report](c.Shell, "lubdub", "status").Agents[0].Turns) == 2
	})
	c.Write("go-on", "")
	programtest.Until(t, "the last answer", func() bool { return len(c.Model.Calls("<task-id>")) > 0 })
	c.await(failover.Idle, "")
}

func TestAStoppedAgentsSessionAsksNoModel(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.OK("lubdub", "agent", "stop", "main")
	c.openSession(fakemodel.Script{Answer: "Never said."}).Await("stopped")
	c.await(failover.Idle, "")
	assert.Empty(t, c.Model.Calls(`"Bash"`))
}

func TestAnInteractiveSessionsLimitStartsACooldown(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.openSession(fakemodel.Script{Refuse: fakemodel.Quota})
	programtest.Until(t, "a cooldown", func() bool {
		return strings.Contains(c.OK("lubdub", "cooldown", "list"), "out_of_credits")
	})
}

func TestThePluginIsValidAndHarmlessWithoutLubdub(t *testing.T) {
	t.Parallel()
	c := newCoder(t, "claude")
	c.OK(c.Path("claude"), "plugin", "validate", plugin())
	// A release that knows no hooks exits with 2, which would block the prompt.
	c.Write("lubdub", "#!/bin/sh\ncat >> events; exit 2\n")
	old := c.With("LUBDUB_SOCKET=gone", "PATH="+c.Dir+":/usr/bin:/bin")
	prompt := fakemodel.Script{Command: "echo hi"}.String()
	assert.Equal(t, fakemodel.Answer+"\n", old.OK(c.Path("claude"), "--plugin-dir", plugin(), "-p", prompt))
	c.keep("events", "hooks")
}

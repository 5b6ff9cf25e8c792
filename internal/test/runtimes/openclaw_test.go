package runtimes_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The guide's limits, and what the scenes need beyond them.
const openClawFleet = `
policy: {beat_interval: 3s, breaker_pause: 3s, functional_threshold: 10s, stuck_warn: 20s, failback_after: 1s, %s}
agents:
  main: {tool_expect: 5s}
  ops: {loop_warn: 3}
  writer: {models: {medium: [fake/m1, fake/m2]}, %s}`

// A scene ends work only once it has seen what it came for, which a busy machine may take any time to show.
const (
	endNothing = "loop_abort: never"
	endSoon    = "stuck_dead: 30s, loop_abort: 12"
)

// A gateway takes half a minute to start, so one plays all the scenes.
func TestOpenClaw(t *testing.T) {
	t.Parallel()
	runtimes.New(t) // skips before the wait for Neo4j
	store := storetest.SQLite(t)
	if os.Getenv("LUBDUB_TEST_NEO4J_URI") != "" {
		store = storetest.Neo4j(t)
	}
	s := newStage(t, store, []string{`"paths"`}, "main", "ops", "writer", "bystander")
	s.scene("idle", idleGateway)
	s.scene("a normal turn", normalTurn)
	s.scene("a hung tool, a hung model call and a loop", threeHangs)
	s.scene("a 429 with its retry time", rateLimit)
	s.scene("agents come and go", changedRoster)
	s.scene("a task runs to its result", taskResult)
	s.scene("a standby takes over", standby)
	s.scene("a task is cancelled", cancelledTask)
	require.Empty(t, s.events(fleet.CodeRestarted), "nothing so far is the gateway's own fault")
	s.scene("the gateway freezes", frozenGateway)

	s.sidecar.Signal(syscall.SIGTERM)
	assert.Zero(t, s.sidecar.Wait().Status)
	assert.NotContains(t, s.sidecar.Stdout()+s.sidecar.Stderr(), "was not understood")
}

func (s *stage) apply(ending, forWriter string) {
	s.rig.OK("lubdub", "apply", s.rig.Write("fleet.yaml", fmt.Sprintf(openClawFleet, ending, forWriter)))
}

func idleGateway(s *stage) {
	s.awaitIdle("main", "ops", "writer", "bystander")
	s.printsAsInTheGuide("idle, and listening", "lubdub", "status")
	s.rig.OK("failover-check")
	assert.Contains(s, s.rig.OK("lubdub", "doctor", "--openclaw-config", "auto"), "every agent has shown its work")
	s.add("early", "bystander", fakemodel.Script{})
}

func normalTurn(s *stage) {
	goOn := filepath.Join(s.rig.Dir, "go-on")
	end := s.chat("writer", "normal", fakemodel.Script{Command: "until [ -e " + goOn + " ]; do sleep 0.2; done"})
	s.shows("writer healthy working: .*in the tool exec")
	s.rig.Write("go-on", "")
	reply, err := end()
	require.NoError(s, err)
	assert.Contains(s, reply, fakemodel.Answer)
	s.awaitIdle("writer")

	early, err := s.operator.Task(s.Context(), "early")
	require.NoError(s, err)
	assert.Equal(s, fleet.Pending, early.Status, "without its setting, the plugin starts no work")
	s.rig.OK("lubdub", "task", "cancel", "early")
}

func threeHangs(s *stage) {
	s.apply(endNothing, "model_expect: 5s")
	s.rig.Model.On("in the foreground", fakemodel.Script{Command: "sleep 100"})
	drill := s.rig.Start("sh", "-c", "exec "+s.guide("openclaw agent"))
	hungCall := s.chat("writer", "hang", fakemodel.Script{Hang: true})
	loop := s.chat("ops", "loop", fakemodel.Script{Command: "echo again", Loop: true, Delay: time.Second})

	// On a busy machine the whole gateway can stall for a while, which rightly shows on every agent.
	s.until("main to hang beside an agent that is well", func() bool {
		hangs := strings.HasPrefix(line(s.agent("main")), "main stuck hung: in the tool exec")
		return hangs && s.agent("bystander").State == failover.Healthy
	})
	s.printsAsInTheGuide("main    stuck", "lubdub", "status")
	assert.NotZero(s, s.rig.Run("failover-check", "--agents", "main").Status)
	s.shows("writer stuck hung: .*in a call to fake/m1")
	s.shows("ops stuck looping: .*repeated the same calls of exec")
	s.awaitEvent(fleet.CodeTurnStuck, "writer", "fake/m1")
	s.awaitEvent(fleet.CodeTurnLooping, "ops", "repeated the same calls of exec")
	s.awaitEvent(fleet.CodeTurnStuck, "main", "in the tool exec")
	s.apply(endSoon, "model_expect: 5s")
	for _, agent := range []string{"main", "writer", "ops"} {
		s.awaitEvent(fleet.CodeTurnAborted, agent, "")
	}
	for _, end := range []func() (string, error){hungCall, loop} {
		_, err := end()
		assert.Error(s, err)
	}
	assert.NotZero(s, drill.Wait().Status)
	s.awaitIdle("main", "ops", "writer")
	s.awaitEvent(fleet.CodeTurnStuck, "main", "has advanced or ended")
	s.printsAsInTheGuide("TURN_ABORTED", "lubdub", "events")
	s.apply(endNothing, "")
}

func rateLimit(s *stage) {
	end := s.chat("writer", "limited", fakemodel.Script{Refuse: fakemodel.RateLimit, RetryAfter: time.Hour})
	s.shows("writer healthy waiting: .*fake/m1")
	s.until("a cooldown", func() bool { return len(s.agent("writer").Cooldowns) > 0 })
	writer := s.agent("writer")
	cooldown := writer.Cooldowns[0]
	assert.Equal(s, []any{"fake/m1", fleet.ReasonRateLimit}, []any{cooldown.Model, cooldown.Reason})
	assert.WithinDuration(s, time.Now().Add(time.Hour), cooldown.Until, gatewayPatience)

	s.rig.OK("lubdub", "turn", "abort", "writer", writer.Turns[0].ID)
	_, err := end()
	assert.Error(s, err)
	s.awaitIdle("writer")
}

func changedRoster(s *stage) {
	s.gateway.Agents = []string{"main", "ops", "writer", "added"}
	s.configure(`"tasks"`)
	s.awaitIdle("added")
	s.until("the removed agent to leave the report", func() bool { return s.agent("bystander").Name == "" })
	assert.Empty(s, s.shown("bystander dead"))
}

func taskResult(s *stage) {
	long := strings.Repeat("All quiet. ", 1000) + "The end."
	s.rig.Model.On("Summarise the open incidents", fakemodel.Script{Command: "echo none", Answer: long})
	s.rig.OK("sh", "-ec", s.guide("lubdub task add"))
	assert.Equal(s, long, s.completed("summary").Results)
	for _, call := range s.rig.Model.Calls("Summarise the open incidents") {
		assert.Equal(s, "m2", call.Model, "the first model is cooling")
	}
}

func standby(s *stage) {
	s.until("main to have its role", func() bool { return s.agent("main").ServedBy == "main" })
	s.add("urgent", "main", fakemodel.Script{Refuse: fakemodel.RateLimit, RetryAfter: 2 * time.Hour, Times: 1})
	task := s.completed("urgent")
	assert.Equal(s, []any{"ops", fakemodel.Answer, 0}, []any{task.ClaimedBy, task.Results, task.Attempts})
	s.until("main's role to show as away", func() bool { return s.agent("main").ServedBy == "ops" })
	assert.True(s, s.agent("main").Degraded)
}

func cancelledTask(s *stage) {
	s.add("needless", "writer", fakemodel.Script{Hang: true, Answer: "needless"})
	s.shows("writer healthy working: .*in a call to fake/m2")
	s.rig.OK("lubdub", "task", "cancel", "needless")
	s.awaitIdle("writer")
	assert.Regexp(s, "aborting the turn task-.* cancelled", s.sidecar.Stdout()+s.sidecar.Stderr())
}

func frozenGateway(s *stage) {
	once := fakemodel.Script{Command: "sleep 100", Times: 1}
	s.add("interrupted", "writer", once)
	s.shows("writer healthy working: .*in the tool exec")
	frozen := s.pid()
	s.apply(endSoon, "")
	require.NoError(s, syscall.Kill(frozen, syscall.SIGSTOP))
	s.shows("added (stuck|dead) ")
	s.shows("writer (stuck|dead) ")
	assert.NotZero(s, s.rig.Run("failover-check").Status)

	s.awaitEvent(fleet.CodeRestarted, "writer", "")
	assert.Equal(s, fakemodel.Answer, s.completed("interrupted").Results)
	s.awaitIdle("writer", "added")
	assert.NotEqual(s, frozen, s.pid())
	assert.ErrorIs(s, syscall.Kill(frozen, 0), syscall.ESRCH)
	assert.Len(s, s.rig.Model.Calls(once.String()), 2, "one call for each attempt, and none for a run that was resumed")
}

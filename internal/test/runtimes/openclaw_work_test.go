package runtimes_test

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The scenes of this gateway are about how work ends, on OpenClaw's own harness and on Claude Code.
func TestOpenClawsWork(t *testing.T) {
	t.Parallel()
	s := newStage(t, storetest.SQLite(t), []string{`"paths"`, `"tasks"`}, "main", "ops", runtimes.OnClaudeCode)
	s.limit("", "")
	s.awaitIdle("main", "ops", runtimes.OnClaudeCode)
	for _, agent := range []string{"main", runtimes.OnClaudeCode} {
		s.scene(agent+" is counted, and gives a long reply whole", func(s *stage) { longReply(s, agent) })
		s.scene(agent+" is nudged", func(s *stage) { nudged(s, agent) })
		s.scene(agent+" waits for a sub-agent", func(s *stage) { subAgent(s, agent) })
		s.scene(agent+" is stopped by its budget", func(s *stage) { spentBudget(s, agent) })
	}
	s.scene("main waits for a background command", backgroundCommand) // OpenClaw forbids Claude Code those
	s.scene("Claude Code hangs", hungClaudeCode)
	s.scene("Claude Code has no credit", refusedClaudeCode)
	assert.NotContains(t, s.sidecar.Stdout()+s.sidecar.Stderr(), "was not understood")
}

// limit applies the default limits, but for some settings of the fleet and of the agent on Claude Code.
func (s *stage) limit(policy, coder string) {
	const file = "{policy: {beat_interval: 1s, breaker_pause: 1s, loop_nudge: 3, max_attempts: 1, %s}, agents: {coder: {%s}}}"
	s.rig.OK("lubdub", "apply", s.rig.Write("fleet.yaml", fmt.Sprintf(file, policy, coder)))
}

func longReply(s *stage, agent string) {
	long, prompt := strings.Repeat("All quiet. ", 600)+"The end.", "Report on "+agent
	script := fakemodel.Script{Command: "echo none", Answer: long, Cached: cachedTokens}
	s.rig.Model.On(prompt, script)
	s.rig.OK("lubdub", "task", "add", prompt, "--to", agent, "--id", agent+"-long")
	assert.Equal(s, long, s.completed(agent+"-long").Results)
	s.awaitUsage(agent, s.rig.Model.Calls(prompt))
}

func nudged(s *stage, agent string) {
	script := fakemodel.Script{Command: "echo again " + agent, Loop: true, Times: 7}
	s.add(agent+"-loop", agent, script)
	assert.Equal(s, fakemodel.Answer, s.completed(agent+"-loop").Results)
	s.awaitEvent(fleet.CodeTurnNudged, agent, "3 times")

	// The nudge comes inside a tool's result, so each call still has its answer.
	for _, call := range s.rig.Model.Calls(script.String()) {
		var request struct{ Messages []json.RawMessage }
		require.NoError(s, json.Unmarshal([]byte(call.Body), &request))
		for _, message := range request.Messages {
			if strings.Contains(string(message), "A note from lubdub") {
				assert.Regexp(s, `"(tool_call_id|tool_use_id)"`, string(message))
				return
			}
		}
	}
	assert.Fail(s, "no request has the nudge")
}

// waitsFor adds a task whose command ends only once the model has answered for the first time.
func waitsFor(s *stage, id, agent string, script fakemodel.Script) (result string) {
	script.Command = fmt.Sprintf("touch %[1]s.begun; until [ -e %[1]s ]; do sleep 0.2; done", filepath.Join(s.rig.Dir, id))
	s.add(id, agent, script)
	s.until("the command to begin, and the model to go on", func() bool {
		return s.rig.Run("test", "-e", id+".begun").Status == 0 && len(s.rig.Model.Calls(script.String())) >= 2
	})
	time.Sleep(3 * time.Second) // time for a completion that must not come
	task, err := s.operator.Task(s.Context(), id)
	require.NoError(s, err)
	require.Equal(s, fleet.InProgress, task.Status, "%s%s", task.Results, task.ErrorMessage)
	s.rig.Write(id, "")
	return s.completed(id).Results
}

func subAgent(s *stage, agent string) {
	want := fakemodel.AnswerAtLast
	if agent == runtimes.OnClaudeCode { // OpenClaw joins the answers of one run
		want = "I have started it.\n" + want
	}
	assert.Equal(s, want, waitsFor(s, agent+"-parent", agent, fakemodel.Script{SubAgent: true}))
}

func backgroundCommand(s *stage) {
	assert.Equal(s, fakemodel.AnswerAtLast, waitsFor(s, "background", "main", fakemodel.Script{Background: true}))
}

func spentBudget(s *stage, agent string) {
	s.limit("budget: {task: 3000 tokens}", "")
	s.add(agent+"-dear", agent, fakemodel.Script{Command: "echo dear", Loop: true, Delay: time.Second})
	assert.Contains(s, s.ended(agent+"-dear").ErrorMessage, "budget")
	s.limit("", "")
}

func hungClaudeCode(s *stage) {
	script := fakemodel.Script{Hang: true}
	s.add("hung", runtimes.OnClaudeCode, script)
	s.until("its call", func() bool { return len(s.rig.Model.Calls(script.String())) > 0 })
	s.limit("functional_threshold: 4s, stuck_warn: 5s, stuck_dead: 6s", "model_expect: 1s")
	task := s.ended("hung")
	s.limit("", "")
	assert.Equal(s, fleet.Failed, task.Status)
	assert.Contains(s, task.ErrorMessage, "silent")
	s.awaitIdle(runtimes.OnClaudeCode, "ops")
}

func refusedClaudeCode(s *stage) {
	s.limit("", "standby: [ops]")
	s.add("refused", runtimes.OnClaudeCode, fakemodel.Script{Refuse: fakemodel.Quota, Model: runtimes.ClaudeModel})
	task := s.completed("refused")
	assert.Equal(s, []any{"ops", fakemodel.Answer, 0}, []any{task.ClaimedBy, task.Results, task.Attempts})
}

package stream

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func hookReports(members string) []activity.Report {
	return ReadHook([]byte(`{"session_id":"s","hook_event_name":` + members + "}")).Reports()
}

func TestClaudeCodesHooks(t *testing.T) {
	var reports []activity.Report
	var session string
	for line := range strings.Lines(recorded(t, "claude-hooks")) {
		hook := ReadHook([]byte(line))
		reports, session = append(reports, hook.Reports()...), hook.Session
	}
	assert.Equal(t, "start model tool:Bash result:ok model result:error model end:ok end:aborted", story(reports, session))

	for event, want := range map[string]string{
		`"PermissionRequest","tool_name":"Edit"`:       "wait:permission to use Edit",
		`"PreToolUse","tool_name":"AskUserQuestion"`:   "tool:AskUserQuestion wait:the answer to a question",
		`"Elicitation","mcp_server_name":"db"`:         "wait:the answer to a question of db",
		`"StopFailure","error":"rate_limit"`:           "end:error",
		`"PostToolUseFailure","error":"exit status 1"`: "result:error model",
		`"PostToolUseFailure","is_interrupt":true`:     "end:aborted",
		`"Interrupt"`: "end:aborted",
		`"New"`:       "",
		`{`:           "",
	} {
		assert.Equal(t, want, story(hookReports(event), "s"), event)
	}
}

func TestHooksShowSubAgentsAndBackgroundWork(t *testing.T) {
	var reports []activity.Report
	for _, event := range []string{
		`"SubagentStart","agent_id":"a"`, `"Stop","background_tasks":[{"id":"a"}]`,
		`"PreToolUse","agent_id":"a","tool_name":"Glob"`, `"SubagentStop","agent_id":"a"`, `"UserPromptSubmit"`,
	} {
		reports = append(reports, hookReports(event)...)
	}
	assert.Equal(t, "s", reports[0].Parent)
	assert.Equal(t, "start model tool:Glob end:ok", story(reports, "a"))
	assert.Equal(t, "wait:its background work end:ok", story(reports, "s.background"))
}

func TestHooksTakeTheUsageOfTheirTurnFromTheTranscript(t *testing.T) {
	reply := func(id, stop string, output int) string {
		return fmt.Sprintf(`{"type":"assistant","message":{"id":%q,"model":"big","stop_reason":%q,"usage":{"output_tokens":%d}}}`,
			id, stop, output)
	}
	const prompt = `{"type":"user","message":{"content":"go"}}`
	folder := t.TempDir()
	write(t, filepath.Join(folder, "s.jsonl"), reply("earlier", "end_turn", 1000), prompt,
		reply("m1", "", 1), reply("m1", "tool_use", 20), result("c", false), reply("m2", "end_turn", 3))
	write(t, filepath.Join(folder, "s/subagents/agent-a.jsonl"), prompt, reply("m3", "end_turn", 400))
	transcript := fmt.Sprintf(`,"transcript_path":%q`, filepath.Join(folder, "s.jsonl"))

	assert.Equal(t, byName{"big": fleet.Usage{Output: 23}}, used(hookReports(`"Stop"`+transcript)))
	assert.Equal(t, byName{"big": fleet.Usage{Output: 400}}, used(hookReports(`"SubagentStop","agent_id":"a"`+transcript)))
}

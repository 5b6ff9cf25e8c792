package stream

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type byName = map[string]fleet.Usage

func TestClaudeCodesUsageCountsOnce(t *testing.T) {
	const message = `"message":{"id":"m1","model":"big",` +
		`"usage":{"input_tokens":10,"cache_read_input_tokens":5,"output_tokens":1}}`
	reply := strings.Join([]string{
		`{"type":"stream_event","event":{"type":"message_start",` + message + `}}`,
		`{"type":"assistant",` + message + `}`, `{"type":"assistant",` + message + `}`,
		`{"type":"stream_event","event":{"type":"message_delta","usage":{"output_tokens":7}}}`,
	}, "\n")
	totals := func(key, name string, times int) string {
		return fmt.Sprintf(`%q:{%q:{"inputTokens":%d,"cacheReadInputTokens":5,"outputTokens":7,"costUSD":%d}}`,
			key, name, 10*times, times)
	}
	end := func(members ...string) string { return `{"type":"result",` + strings.Join(members, ",") + "}" }
	big := func(times int) byName {
		return byName{"big": {Input: 10 * int64(times), Cached: 5, Output: 7, CostUSD: float64(times)}}
	}
	for name, c := range map[string]struct {
		lines []string
		want  byName
	}{
		"a run that is killed": {nil, byName{"big": {Input: 10, Cached: 5, Output: 7}}},
		"what no reply showed": {[]string{end(totals("modelUsage", "big[1m]", 3))}, big(3)},
		"a total that is said twice": {
			[]string{end(totals("modelUsage", "big", 2)), end(totals("modelUsage", "big", 2))}, big(2)},
		"a gateway's own name": {[]string{end(totals("modelUsage", "alias", 1))}, big(1)},
		"a resumed session": {
			[]string{end(totals("modelUsage", "big", 9), totals("model_usage_since_last_result", "big", 1))}, big(1)},
	} {
		assert.Equal(t, c.want, used(read(t, "claude", append([]string{reply}, c.lines...)...).reports), name)
	}

	reports := read(t, "claude", reply, end(totals("modelUsage", "big", 1))).reports
	assert.Equal(t, fleet.Usage{Input: 10, Cached: 5, Output: 7}, reports[len(reports)-1].Reprices)
}

func write(t *testing.T, path string, lines ...string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func TestCodexsUsageComesFromItsSessionFiles(t *testing.T) {
	home := t.TempDir()
	t.Setenv("CODEX_HOME", home)
	const usage = `"usage":{"input_tokens":10,"cached_input_tokens":4,"output_tokens":1}`
	const started, total = `{"type":"thread.started","thread_id":"root"}`, `{"type":"turn.completed",` + usage + `}`
	assert.Equal(t, byName{"": {Input: 6, Cached: 4, Output: 1}}, used(read(t, "codex", started, total).reports), "with no files")

	r, now := start(t, "codex"), time.Now()
	meta := func(session string) string {
		return `{"session_id":"` + session + `","rest":"` + strings.Repeat("x", 999) + `"}`
	}
	record := func(thread, model string, at time.Time) string {
		return fmt.Sprintf(`{"timestamp":%q,"type":"token_usage_record","payload":{"thread_id":%q,"model":%q,%s}}`,
			at.Format(time.RFC3339Nano), thread, model, usage)
	}
	today := filepath.Join(home, "sessions", now.Format("2006/01/02"))
	write(t, filepath.Join(home, "sessions/2020/01/01/rollout-root.jsonl"),
		meta("root"), record("root", "resumed", now.Add(-time.Hour)), record("root", "big", now))
	write(t, today+"/rollout-helper.jsonl", meta("root"), record("root", "copied", now), record("helper", "small", now))
	write(t, today+"/rollout-stranger.jsonl", meta("stranger"), record("stranger", "other", now))

	r.feed(started).Look()
	want := byName{"big": {Input: 6, Cached: 4, Output: 1}, "small": {Input: 6, Cached: 4, Output: 1}}
	assert.Equal(t, want, used(r.reports), "before the run ends")
	r.feed(total).End()
	assert.Equal(t, want, used(r.reports))
}

func TestCodexsSessionFilesShowWhatItsStreamLeavesOut(t *testing.T) {
	home := t.TempDir()
	t.Setenv("CODEX_HOME", home)
	r, now := start(t, "codex"), time.Now()
	record := func(members string) string {
		return fmt.Sprintf(`{"timestamp":%q,"payload":{"type":%s}}`, now.Format(time.RFC3339Nano), members)
	}
	command := func(id string) string {
		return record(`"function_call","name":"exec_command","arguments":"{}","call_id":"` + id + `"`)
	}
	refused := func(id string) string {
		return record(`"function_call_output","call_id":"` + id +
			`","output":"Chunk ID: 1\nWall time: 0\nProcess exited with code 1\nOutput:\nRead-only file system"`)
	}
	today := filepath.Join(home, "sessions", now.Format("2006/01/02"))
	write(t, today+"/rollout-thread1.jsonl", `{"id":"thread1"}`,
		command("shown"), record(`"item_completed","item":{"id":"shown"}`), refused("shown"), command("a"), refused("a"))
	write(t, today+"/rollout-helper.jsonl", `{"session_id":"thread1"}`,
		record(`"task_started"`), command("b"), refused("b"), record(`"task_complete"`))

	r.feed(`{"type":"thread.started","thread_id":"thread1"}`, said, completed)
	assert.Equal(t, []string{"command_execution"}, r.End().Denied)
	assert.Equal(t, "model tool:command_execution result:error model", story(r.reports, "main"))
	assert.Equal(t, "model tool:exec_command result:error model end:ok", story(r.reports, "sub1"))
}

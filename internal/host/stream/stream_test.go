package stream

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// recorded returns a stream of a real CLI. `go test ./internal/test/runtimes -record` makes them anew.
func recorded(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".jsonl")
	require.NoError(t, err)
	return string(data)
}

type reading struct {
	Outcome
	reports    []activity.Report
	transcript strings.Builder
}

// read passes text on in pieces that end anywhere.
func read(t *testing.T, cli, text string) *reading {
	t.Helper()
	format, err := Named(cli)
	require.NoError(t, err)
	r := &reading{}
	run := format.Start(func(report activity.Report) {
		report.Agent, report.Turn = "main", "turn"
		require.NoError(t, activity.Batch{Reports: []activity.Report{report}}.Check())
		r.reports = append(r.reports, report)
	}, &r.transcript)
	for piece := range slices.Chunk([]byte(text), 1+len(text)/97) {
		_, _ = run.Write(piece)
	}
	r.Outcome = run.End()
	return r
}

// story sums reports up, without the mere signs of life.
func story(reports []activity.Report) string {
	var words []string
	for _, r := range reports {
		if r.Event != activity.EventOutput {
			words = append(words, strings.TrimSuffix(string(r.Event)+":"+r.Tool+r.For+r.Reason+r.Outcome, ":"))
		}
	}
	return strings.Join(words, " ")
}

func TestRecordedStreams(t *testing.T) {
	const credits = "model refused:credit_exhaustion_out_of_credits"
	for name, want := range map[string]struct {
		story, answer, failure string
		tokens                 int64
		denied                 []string
	}{
		"claude-answer": {story: "model tool:Bash result:ok model", answer: "It says hi.", tokens: 2100},
		"claude-quiet":  {story: "model tool:Bash result:ok model", answer: "All done.", tokens: 2100},
		"claude-denied": {story: "model tool:Bash result:error model", answer: "All done.", tokens: 2100,
			denied: []string{"Bash"}},
		"claude-quota": {story: credits, failure: "Credit balance is too low"},
		"claude-limit": {story: "model refused:rate_limit", failure: "429"},
		"codex-answer": {story: "model tool:command_execution result:ok model", answer: "It says hi.", tokens: 2100},
		"codex-quiet":  {story: "model tool:command_execution result:ok model", answer: "All done.", tokens: 2100},
		"codex-quota":  {story: credits + " refused:credit_exhaustion_out_of_credits", failure: "Quota exceeded"},
		"codex-limit":  {story: "model refused:rate_limit refused:rate_limit", failure: "usage limit"},
	} {
		t.Run(name, func(t *testing.T) {
			cli, _, _ := strings.Cut(name, "-")
			text := recorded(t, name)
			assert.Equal(t, cli, Recognise([]byte(text)).Name)
			got := read(t, cli, text)
			var tokens int64
			for _, report := range got.reports {
				tokens += report.Tokens
			}
			assert.Equal(t, []any{true, want.story, want.answer, want.tokens, want.denied},
				[]any{got.Finished, story(got.reports), got.Answer, tokens, got.Denied})
			assert.Equal(t, want.failure == "", got.Error == "", got.Error)
			assert.Contains(t, got.Error, want.failure)
			assert.Contains(t, got.transcript.String(), want.answer+want.failure)
			assert.NotContains(t, fmt.Sprint(got.reports)+got.transcript.String(), "echo hi", "a tool's arguments")
		})
	}
}

func repeats(reports []activity.Report) int {
	tracker, now, p := activity.NewTracker(), time.Now(), policy.Default()
	for i := range reports {
		reports[i].Task = "job"
	}
	tracker.Fold(now, p, activity.Batch{Reports: reports})
	return tracker.Serving(now, p)[0].Work.Repeats
}

func TestOnlyTheSameCallsWithTheSameResultsRepeat(t *testing.T) {
	for _, cli := range Names() {
		text := recorded(t, cli+"-loop")
		assert.GreaterOrEqual(t, repeats(read(t, cli, text).reports), 5, cli)
		for i := 0; strings.Contains(text, "again"); i++ {
			text = strings.Replace(text, "again", fmt.Sprint(i), 1)
		}
		assert.Zero(t, repeats(read(t, cli, text).reports), cli)
	}
	var edits, reworded string
	for i := range 9 {
		edits += fmt.Sprintf(`{"type":"item.completed","item":{"id":"%d","type":"file_change","changes":[{"path":"a"}]}}`+"\n", i)
		reworded += fmt.Sprintf(`{"type":"assistant","message":{"content":[{"type":"tool_use","id":"%d","name":"Bash",`+
			`"input":{"command":"make","description":"try %[1]d"}}]}}`+"\n"+
			`{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"%[1]d","content":"no"}]}}`+"\n", i)
	}
	assert.Zero(t, repeats(read(t, "codex", edits).reports), "edits of one file")
	assert.Equal(t, 8, repeats(read(t, "claude", reworded).reports))
}

func TestHowAStreamEnds(t *testing.T) {
	const (
		retry     = `{"type":"system","subtype":"api_retry","retry_delay_ms":7000,"error":"rate_limit"}` + "\n"
		limited   = `{"type":"assistant","error":"rate_limit"}` + "\n"
		failed    = `{"type":"result","is_error":true,"result":"no"}`
		done      = `{"type":"result","result":"yes"}`
		reconnect = `{"type":"error","message":"Reconnecting... 1/5 (last status: 429 Too Many Requests)"}` + "\n"
		said      = `{"type":"item.completed","item":{"type":"agent_message","text":"yes"}}` + "\n"
		completed = `{"type":"turn.completed"}`
	)
	huge := `{"text":"` + strings.Repeat("x", maxLine) + `"}` + "\n"
	yes := Outcome{Finished: true, Answer: "yes"}
	synctest.Test(t, func(t *testing.T) {
		resets := fmt.Sprintf(`{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%d}}`+"\n",
			time.Now().Add(time.Hour).Unix())
		for name, c := range map[string]struct {
			cli, text string
			want      Outcome
		}{
			"nothing":            {"claude", "", Outcome{}},
			"plain text":         {"claude", "yes\n", Outcome{}},
			"cut short":          {"claude", done[:20], Outcome{}},
			"another's stream":   {"codex", done, Outcome{}},
			"odd lines":          {"claude", "\uFEFF\r\n[1]\n{\"type\":\"new\",\"message\":7}\r\n{\n" + done + "\r\n", yes},
			"a retry that works": {"claude", retry + done, yes},
			"a reconnection":     {"codex", reconnect + said + completed, yes},
			"the vendor's time":  {"claude", resets + limited + failed, limitedFor(time.Hour)},
			"no time":            {"claude", retry + limited + failed, limitedFor(0)},
			"a limit it got past": {"claude", limited + `{"type":"assistant"}` + "\n" + failed,
				Outcome{Finished: true, Error: "no"}},
			"too many turns": {"claude", `{"type":"result","subtype":"error_max_turns","errors":["no"]}`,
				Outcome{Finished: true, Error: "no"}},
			"no reason": {"codex", said + `{"type":"turn.failed"}`,
				Outcome{Finished: true, Error: "it gave no reason", Answer: "yes"}},
			"structured": {"claude", `{"type":"result","result":"","structured_output":{"a":1}}`,
				Outcome{Finished: true, Answer: `{"a":1}`}},
			"half a character": {"claude", `{"type":"result","result":"\ud83d"}`,
				Outcome{Finished: true, Answer: "\uFFFD", Unusable: "is not UTF-8"}},
			"a huge event":  {"codex", huge + said + completed, yes},
			"a huge answer": {"codex", said + huge + completed, Outcome{Finished: true, Unusable: "is too large"}},
		} {
			assert.Equal(t, c.want, read(t, c.cli, c.text).Outcome, name)
		}
	})
}

func limitedFor(d time.Duration) Outcome {
	return Outcome{Finished: true, Error: "no", Refusal: Refusal{fleet.ReasonRateLimit, d}}
}

func TestOnlyEventsThatShowWorkAreSignsOfLife(t *testing.T) {
	const firstModelCall = 1
	assert.Len(t, read(t, "claude", `{"type":"system","subtype":"thinking_tokens"}`).reports, firstModelCall+1)
	assert.Len(t, read(t, "claude", `{"type":"keep_alive"}`).reports, firstModelCall)
}

func TestMemoryDoesNotGrowWithTheStream(t *testing.T) {
	format := codex()
	run := format.Start(func(activity.Report) {}, &bytes.Buffer{})
	for i := range 1000 {
		_, _ = fmt.Fprintf(run,
			`{"type":"item.started","item":{"id":"%d","type":"mcp_tool_call","tool":"%[1]d","status":"declined"}}`+"\n", i)
	}
	for range 64 {
		_, _ = run.Write(make([]byte, 1<<20))
	}
	assert.Equal(t, []int{maxTools, maxDenied}, []int{len(run.tools), len(run.outcome.Denied)})
	assert.Less(t, cap(run.line), 2*maxLine)
}

func TestRetryTime(t *testing.T) {
	now := time.Date(2026, 12, 29, 15, 30, 20, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"Try again at 4:24 PM.":                    "54m40s",
		"or try again at 3:30 PM.":                 "40s",
		"Try again at 3:27 PM.":                    "0s",
		"Try again at Jan 2nd, 2027 3:29 PM.":      "95h59m40s",
		"Please try again in 1m2.5s.":              "1m2.5s",
		"You've hit your limit · resets 1am":       "9h30m40s",
		"resets 3pm (UTC)":                         "30m40s",
		"Weekly limit · resets Dec 30 at 3:29pm":   "23h59m40s",
		"resets 3pm (Nowhere/Land)":                "0s",
		"Try again at Jul 2nd, 2027 3:29 PM.":      "0s",
		"Try again at 13:99 PM, or try again soon": "0s",
	} {
		assert.Equal(t, want, retryTime(text, now).String(), text)
	}
}

func TestClaudeCodesHooks(t *testing.T) {
	var reports []activity.Report
	for line := range strings.Lines(recorded(t, "claude-hooks")) {
		reports = append(reports, ClaudeHook([]byte(line))...)
	}
	require.NoError(t, activity.Batch{Reports: reports}.Check())
	assert.Equal(t, "start model tool:Bash result:ok model result:error model end:ok end:aborted", story(reports))

	for event, want := range map[string]string{
		`{"hook_event_name":"PermissionRequest","tool_name":"Edit"}`:       "wait:permission to use Edit",
		`{"hook_event_name":"PreToolUse","tool_name":"AskUserQuestion"}`:   "tool:AskUserQuestion wait:the answer to a question",
		`{"hook_event_name":"StopFailure","error":"rate_limit"}`:           "refused:rate_limit end:error",
		`{"hook_event_name":"StopFailure","error":"invalid_request"}`:      "end:error",
		`{"hook_event_name":"PostToolUseFailure","error":"exit status 1"}`: "result:error model",
		`{"hook_event_name":"New"}`:                                        "",
		`{`:                                                                "",
	} {
		assert.Equal(t, want, story(ClaudeHook([]byte(event))), event)
	}
}

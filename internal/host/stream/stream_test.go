package stream

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// recorded returns a stream of a real CLI. `go test ./internal/test/runtimes -record` makes them anew.
func recorded(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name + ".jsonl")
	require.NoError(t, err)
	return string(data)
}

// reading is a Run with all that it has told.
type reading struct {
	*Run
	t          *testing.T
	reports    []activity.Report
	transcript strings.Builder
	subAgents  int
	received   int64
	gaveUp     bool
}

type recorder struct {
	*reading
	id, parent string
}

func (r recorder) ID() string    { return r.id }
func (r recorder) Nudge() string { return "for " + r.id }

func (r recorder) Send(report activity.Report) {
	report.Agent, report.Turn, report.Parent = "coder", r.id, r.parent
	require.NoError(r.t, report.Check())
	r.reports = append(r.reports, report)
}

func (r recorder) End(report activity.Report) {
	report.Event = activity.EventEnd
	r.Send(report)
}

func start(t *testing.T, cli string) *reading {
	t.Helper()
	format, err := Named(cli)
	require.NoError(t, err)
	r := &reading{t: t}
	r.Run = format.Start(Setup{
		Turn: recorder{r, "main", ""}, Transcript: &r.transcript, LongWait: 90 * time.Second,
		GiveUp: func() { r.gaveUp = true }, Received: func() int64 { return r.received },
		Begin: func(parent string) Reporter {
			r.subAgents++
			return recorder{r, fmt.Sprint("sub", r.subAgents), parent}
		},
	})
	return r
}

// feed passes lines on in pieces that end anywhere.
func (r *reading) feed(lines ...string) *reading {
	text := strings.Join(lines, "\n") + "\n"
	for piece := range slices.Chunk([]byte(text), 1+len(text)/97) {
		_, _ = r.Write(piece)
	}
	return r
}

func read(t *testing.T, cli string, lines ...string) *reading { return start(t, cli).feed(lines...) }

// story sums up the reports of one turn, without usage and the mere signs of life.
func story(reports []activity.Report, turn string) string {
	var words []string
	for _, r := range reports {
		if r.Turn == turn && r.Event != activity.EventOutput && r.Usage == (fleet.Usage{}) {
			words = append(words, strings.TrimSuffix(string(r.Event)+":"+r.Tool+r.For+r.Outcome, ":"))
		}
	}
	return strings.Join(words, " ")
}

// used adds up the usage by model.
func used(reports []activity.Report) map[string]fleet.Usage {
	sums := map[string]fleet.Usage{}
	for _, r := range reports {
		if r.Usage != (fleet.Usage{}) {
			sums[r.Model] = plus(sums[r.Model], r.Usage)
		}
	}
	return sums
}

func TestRecordedStreams(t *testing.T) {
	const bash, command = "model tool:Bash result:ok model", "model tool:command_execution result:ok model"
	for name, want := range map[string]struct {
		story, answer, failure string
		reason                 fleet.Reason
		tokens                 int64
	}{
		"claude-answer": {story: bash, answer: "It says hi.", tokens: 2100},
		"claude-quiet":  {story: bash, answer: "All done.", tokens: 2100},
		"claude-denied": {story: "model tool:Bash result:error model", answer: "All done.", failure: "gave up", tokens: 2100},
		"claude-quota":  {story: "model refused", failure: "Credit balance is too low", reason: fleet.ReasonOutOfCredits},
		"claude-limit":  {story: "model refused", failure: "429", reason: fleet.ReasonRateLimit},
		"codex-answer":  {story: command, answer: "It says hi.", tokens: 2100},
		"codex-quiet":   {story: command, answer: "All done.", tokens: 2100},
		"codex-quota":   {story: "model refused", failure: "Quota exceeded", reason: fleet.ReasonOutOfCredits},
		"codex-limit":   {story: "model refused", failure: "usage limit", reason: fleet.ReasonRateLimit},
	} {
		t.Run(name, func(t *testing.T) {
			cli, _, _ := strings.Cut(name, "-")
			text := recorded(t, name)
			assert.Equal(t, cli, Recognise([]byte(text)).Name)
			got := read(t, cli, text)
			outcome := got.End()
			var tokens int64
			for _, usage := range used(got.reports) {
				tokens += usage.Tokens()
			}
			assert.Equal(t, []any{true, want.story, want.answer, want.tokens, want.reason},
				[]any{outcome.Finished, story(got.reports, "main"), outcome.Answer, tokens, outcome.Refusal.Reason})
			assert.Equal(t, want.failure == "", outcome.Error == "", outcome.Error)
			assert.Contains(t, outcome.Error, want.failure)
			assert.Contains(t, got.transcript.String(), want.answer)
			assert.NotContains(t, got.transcript.String(), "echo hi", "a tool's arguments")
		})
	}
}

// Lines of Claude Code's.
const (
	initLine = `{"type":"system","subtype":"init","session_id":"s"}`
	done     = `{"type":"result","result":"yes"}`
	running  = `{"type":"system","subtype":"background_tasks_changed","tasks":[{"task_id":"b"}]}`
	idle     = `{"type":"system","subtype":"background_tasks_changed","tasks":[]}`
)

func use(parent, id, tool, input string) string {
	return fmt.Sprintf(`{"type":"assistant","parent_tool_use_id":%q,"message":{"content":[`+
		`{"type":"tool_use","id":%q,"name":%q,"input":%s}]}}`, parent, id, tool, input)
}

func result(id string, failed bool) string {
	return fmt.Sprintf(`{"type":"user","message":{"content":[{"type":"tool_result",`+
		`"tool_use_id":%q,"content":"x","is_error":%t}]}}`, id, failed)
}

func allowed(tool string) string {
	return use("", "c", tool, `{"command":"x"}`) + "\n" + result("c", false)
}

func denied(tool string) string {
	return use("", "c", tool, `{"command":"x"}`) + "\n" +
		`{"type":"system","subtype":"permission_denied","tool_use_id":"c","tool_name":"` + tool + `"}` + "\n" + result("c", true)
}

// Lines of Codex's.
const (
	said      = `{"type":"item.completed","item":{"type":"agent_message","text":"yes"}}`
	completed = `{"type":"turn.completed"}`
)

func item(stage string, id int, members string) string {
	return fmt.Sprintf(`{"type":"item.%s","item":{"id":"%d",%s}}`, stage, id, members)
}

func repeats(reports []activity.Report) int {
	tracker, now, p := activity.NewTracker(), time.Now(), policy.Default()
	for i := range reports {
		reports[i].Task = "job"
	}
	tracker.Fold(now, p, activity.Batch{Reports: reports})
	return tracker.Serving(now, p)[0].Work.Repeats
}

func TestWhichCallsRepeat(t *testing.T) {
	for _, cli := range Names() {
		text := recorded(t, cli+"-loop")
		assert.GreaterOrEqual(t, repeats(read(t, cli, text).reports), 5, cli)
	}
	search := func(i int, query string) []string {
		return []string{
			item("started", i, `"type":"web_search","query":""`), item("completed", i, `"type":"web_search","query":"`+query+`"`),
		}
	}
	for name, c := range map[string]struct {
		cli   string
		lines func(i int) []string
		want  int
	}{
		"a command with a new description": {"claude", func(i int) []string {
			id := fmt.Sprint(i)
			return []string{use("", id, "Bash", `{"command":"make","description":"try `+id+`"}`), result(id, false)}
		}, 8},
		"another tool's command": {"claude", func(i int) []string {
			id := fmt.Sprint(i)
			return []string{use("", id, "mcp__sheet", `{"command":"append","row":`+id+`}`), result(id, false)}
		}, 0},
		"edits of one file": {"codex", func(i int) []string {
			return []string{item("completed", i, `"type":"file_change","changes":[{"path":"a"}]`)}
		}, 0},
		"different searches": {"codex", func(i int) []string { return search(i, fmt.Sprint("topic ", i)) }, 0},
		"one search":         {"codex", func(i int) []string { return search(i, "topic") }, 8},
		"runs that reuse an id": {"codex", func(int) []string {
			return []string{`{"type":"thread.started"}`, item("completed", 0, `"type":"command_execution","command":"make"`)}
		}, 8},
	} {
		r := start(t, c.cli)
		for i := range 9 {
			r.feed(c.lines(i)...)
		}
		assert.Equal(t, c.want, repeats(r.reports), name)
	}
}

func TestHowAStreamEnds(t *testing.T) {
	const (
		retry     = `{"type":"system","subtype":"api_retry","retry_delay_ms":7000,"error":"rate_limit","error_status":429}`
		limited   = `{"type":"assistant","error":"rate_limit"}`
		failed    = `{"type":"result","is_error":true,"result":"no"}`
		reconnect = `{"type":"error","message":"Reconnecting... 1/5 (stream disconnected)"}`
		gaveUp    = "the agent gave up without changing a file; give it the permissions that its tasks need"
	)
	huge := `{"text":"` + strings.Repeat("x", maxLine) + `"}`
	yes, no := Outcome{Finished: true, Answer: "yes"}, Outcome{Finished: true, Error: "no"}
	refused := func(reason fleet.Reason, d time.Duration) Outcome {
		return Outcome{Finished: true, Error: "no", Refusal: refusal.Refusal{Reason: reason, RetryAfter: d}}
	}
	after := func(denied, failure string) Outcome {
		return Outcome{Finished: true, Answer: "yes", Denied: []string{denied}, Error: failure}
	}
	type lines = []string
	faketime.Test(t, func(t *testing.T) {
		resets := fmt.Sprintf(`{"type":"rate_limit_event","rate_limit_info":{"status":"rejected","resetsAt":%d}}`,
			time.Now().Add(time.Hour).Unix())
		for name, c := range map[string]struct {
			cli   string
			lines lines
			want  Outcome
		}{
			"nothing":             {"claude", nil, Outcome{}},
			"plain text":          {"claude", lines{"yes"}, Outcome{}},
			"cut short":           {"claude", lines{done[:20]}, Outcome{}},
			"another's stream":    {"codex", lines{done}, Outcome{}},
			"odd lines":           {"claude", lines{"\uFEFF\r", "[1]", `{"type":"new","message":7}`, "{", done + "\r"}, yes},
			"a retry that works":  {"claude", lines{retry, done}, yes},
			"a reconnection":      {"codex", lines{reconnect, said, completed}, yes},
			"the vendor's time":   {"claude", lines{resets, limited, failed}, refused(fleet.ReasonRateLimit, time.Hour)},
			"no time":             {"claude", lines{retry, limited, failed}, refused(fleet.ReasonRateLimit, 0)},
			"a limit it got past": {"claude", lines{limited, `{"type":"assistant"}`, failed}, no},
			"a lapsed login": {"claude", lines{`{"type":"assistant","error":"authentication_failed"}`, failed},
				refused(fleet.ReasonAuthFailed, 0)},
			"an overload": {"claude", lines{`{"type":"result","is_error":true,"result":"no","api_error_status":529}`},
				refused(fleet.ReasonRateLimit, 0)},
			"its own cap": {"claude", lines{`{"type":"result","subtype":"error_max_budget_usd","errors":["no"]}`},
				Outcome{Finished: true, Error: "no", Permanent: true}},
			"no model was asked": {"claude", lines{`{"type":"result","num_turns":0,"result":"no"}`},
				Outcome{Finished: true, Error: "no model was asked, as when a task begins with a slash: no"}},
			"a hook stopped it": {"claude", lines{`{"type":"result","terminal_reason":"hook_stopped"}`},
				Outcome{Finished: true, Error: "it stopped before the model had finished: hook_stopped"}},
			"work in the background": {"claude", lines{running, done, idle},
				Outcome{Answer: "yes", Error: "it ended before its background work had"}},
			"housekeeping": {"claude", lines{strings.Replace(running, `"b"`, `"b","ambient":true`, 1), done}, yes},
			"a command left running": {"codex", lines{item("started", 1, `"type":"command_execution"`), said, completed},
				Outcome{Finished: true, Answer: "yes", Error: "it answered while a command still ran, and ended that; " +
					"tell it to wait for its commands, or to stop them"}},
			"an edit it may not make": {"claude", lines{denied("Edit"), allowed("Read"), done}, after("Edit", gaveUp)},
			"an edit by the shell":    {"claude", lines{denied("Edit"), allowed("Bash"), done}, after("Edit", "")},
			"a test it may not run":   {"claude", lines{allowed("Edit"), denied("Bash"), done}, after("Bash", "")},
			"another way to read":     {"claude", lines{denied("Bash"), allowed("Read"), done}, after("Bash", "")},
			"a read-only sandbox": {"codex",
				lines{item("completed", 1, `"type":"file_change","status":"failed"`), said, completed},
				after("file_change", gaveUp)},
			"no reason": {"codex", lines{said, `{"type":"turn.failed"}`},
				Outcome{Finished: true, Error: "it gave no reason", Answer: "yes"}},
			"structured": {"claude", lines{`{"type":"result","result":"","structured_output":{"a":1}}`},
				Outcome{Finished: true, Answer: `{"a":1}`}},
			"half a character": {"claude", lines{`{"type":"result","result":"\ud83d"}`},
				Outcome{Finished: true, Answer: "\uFFFD", Unusable: "is not UTF-8"}},
			"a huge event":  {"codex", lines{huge, said, completed}, yes},
			"a huge answer": {"codex", lines{said, huge, completed}, Outcome{Finished: true, Unusable: "is too large"}},
		} {
			assert.Equal(t, c.want, read(t, c.cli, c.lines...).End(), name)
		}
	})
}

func TestBackgroundWorkKeepsARunOpen(t *testing.T) {
	r := read(t, "claude", initLine, use("", "c", "Bash", `{"command":"make","timeout":7200000}`), running, result("c", false),
		`{"type":"result","result":"started"}`)
	assert.Equal(t, []any{false, true, 7200.0}, []any{r.Over(), r.Excused(), r.reports[len(r.reports)-1].ExpectSeconds})
	assert.Equal(t, Outcome{Finished: true, Answer: "yes"}, r.feed(idle, initLine, done).End())
	assert.Equal(t, "model tool:Bash result:ok model tool:background work result model", story(r.reports, "main"))
}

func TestWhatACommandSaysAsItIsEndedIsNoOutcome(t *testing.T) {
	r := read(t, "claude", running)
	r.Seal()
	assert.Zero(t, r.feed(idle, done).End())
}

func TestEachSubAgentIsATurn(t *testing.T) {
	const task = `{"type":"system","subtype":"%s","task_id":"a","tool_use_id":"c1",` +
		`"task_type":"local_agent","status":"completed"}`
	r := read(t, "claude", use("", "c1", "Agent", "{}"), fmt.Sprintf(task, "task_started"), result("c1", false),
		use("c1", "c2", "Agent", "{}"), use("c2", "c3", "Glob", "{}"), result("c3", false), result("c2", false))
	assert.Equal(t, "for sub1", r.Nudge(ReadHook([]byte(`{"agent_id":"a","tool_calls":[{"tool_use_id":"c2"}]}`))))
	assert.Equal(t, "for main", r.Nudge(ReadHook([]byte(`{"tool_calls":[{"tool_use_id":"c1"}]}`))))
	r.feed(fmt.Sprintf(task, "task_notification"), use("c9", "c4", "Glob", "{}")).End()

	assert.Equal(t, "model tool:Agent result:ok model end:ok", story(r.reports, "sub1"))
	assert.Equal(t, "model tool:Glob result:ok model end:ok", story(r.reports, "sub2"))
	assert.Equal(t, "model tool:Glob end:aborted", story(r.reports, "sub3"))
	nested := slices.IndexFunc(r.reports, func(r activity.Report) bool { return r.Turn == "sub2" })
	assert.Equal(t, "sub1", r.reports[nested].Parent)
}

func TestALongWaitForTheVendorIsNotSatOut(t *testing.T) {
	const retry = `{"type":"system","subtype":"api_retry","retry_delay_ms":%d,"error":"%s","error_status":%d}`
	const reconnect = `{"type":"error","message":"Reconnecting... 1/5 (Rate limit reached for m on tokens. Try again in %s.)"}`
	for _, c := range []struct {
		cli, line string
		want      time.Duration
	}{
		{"claude", fmt.Sprintf(retry, 90_000, "rate_limit", 429), 0},
		{"claude", fmt.Sprintf(retry, 91_000, "rate_limit", 429), 91 * time.Second},
		{"claude", fmt.Sprintf(retry, 91_000, "unknown", 0), 0},
		{"codex", fmt.Sprintf(reconnect, "2s"), 0},
		{"codex", fmt.Sprintf(reconnect, "20m"), 20 * time.Minute},
	} {
		r := read(t, c.cli, c.line)
		if assert.Equal(t, c.want > 0, r.gaveUp, c.line) && r.gaveUp {
			r.feed(`{"type":"result","is_error":true}`, `{"type":"turn.failed"}`)
			assert.Equal(t, c.want, r.End().Refusal.RetryAfter)
		}
	}
}

func lives(r *reading) (count int) {
	for _, report := range r.reports[1:] { // the first is the model call
		if report.Event != activity.EventRefused {
			count++
		}
	}
	return count
}

func TestOnlyEventsThatShowWorkAreSignsOfLife(t *testing.T) {
	for line, want := range map[string]int{
		`{"type":"system","subtype":"thinking_tokens"}`:                                                   1,
		`{"type":"stream_event","event":{"type":"content_block_delta","delta":{"partial_json":"{"}}}`:     1,
		`{"type":"stream_event","event":{"type":"message_start","message":{"usage":{"input_tokens":1}}}}`: 0,
		`{"type":"system","subtype":"api_retry","error":"unknown"}`:                                       0,
		`{"type":"system","subtype":"status","status":"requesting"}`:                                      0,
		`{"type":"tool_progress","heartbeat":true}`:                                                       0,
	} {
		assert.Equal(t, want, lives(read(t, "claude", line)), line)
	}
	warning := item("completed", 1, `"type":"error"`)
	assert.Zero(t, lives(read(t, "codex", `{"type":"error","message":"Reconnecting... 1/5"}`, warning)))
}

func TestBytesThatKeepArrivingAreASignOfLife(t *testing.T) {
	r := start(t, "codex")
	look := func(times int, bytes int64) int {
		for range times {
			r.received += bytes
			r.Look()
		}
		return lives(r)
	}
	assert.Zero(t, look(100, 60), "keep-alives")
	for range 10 {
		r.feed(`{"type":"error","message":"Reconnecting... 1/5"}`)
		assert.Zero(t, look(2, 20_000), "a new connection, and the beginning of a reply")
	}
	assert.Equal(t, 5, look(5, 200))
}

func TestMemoryDoesNotGrowWithTheStream(t *testing.T) {
	r := start(t, "claude")
	for i := range 1000 {
		id := fmt.Sprint(i)
		r.feed(use(id, "a"+id, "Glob", "{}"), use("", "b"+id, "Glob", "{}"), denied(id))
	}
	for range 64 {
		_, _ = r.Write(make([]byte, 1<<20))
	}
	assert.Equal(t, []int{maxOpen, maxOpen - 1, maxDenied}, []int{len(r.subs), len(r.main.calls), len(r.outcome.Denied)})
	assert.Less(t, cap(r.lines.line), 2*maxLine)

	members := strings.Repeat("{},", 300_000) + "{}"
	wide := `{"type":"result","permission_denials":[` + members + `],"message":{"content":[` + members + `]}}`
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	read(t, "claude", wide)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(12*len(wide)))
}

func TestOnlyTheCLIItselfIsNoScript(t *testing.T) {
	claude, err := Named("claude")
	require.NoError(t, err)
	for command, script := range map[string]bool{
		"claude|-p": false, "/opt/bin/claude": false, "sh|-c|exec claude -p": false,
		"sh|-c|claude -p && make": true, "./run.sh|claude": true,
	} {
		assert.Equal(t, script, claude.IsScript(strings.Split(command, "|")), command)
	}
}

func TestACommandGetsTheFlagsOfItsStream(t *testing.T) {
	for command, want := range map[string]string{
		"claude: /bin/claude -c":                                  "/bin/claude --print --output-format=stream-json --verbose -c",
		"claude: claude -p --output-format stream-json --verbose": "claude -p --output-format stream-json --verbose",
		"claude: claude -p --output-format=json":                  `claude prints no stream with --output-format "json"`,
		"claude: codex exec":                                      "codex does not print the stream of claude",
		"claude: ./agent.sh":                                      "./agent.sh",
		"codex: codex -m m exec resume --last":                    "codex -m m exec --json resume --last",
		"codex: codex":                                            "codex prints a stream only as `codex exec`",
	} {
		name, words, _ := strings.Cut(command, ": ")
		format, err := Named(name)
		require.NoError(t, err)
		argv, err := format.Complete(strings.Fields(words))
		if err != nil {
			argv = []string{err.Error()}
		}
		assert.Equal(t, want, strings.Join(argv, " "))
	}
}

// Every report has to be one that a host accepts, whatever a CLI prints.
func FuzzStream(f *testing.F) {
	files, err := filepath.Glob("testdata/*.jsonl")
	require.NoError(f, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		require.NoError(f, err)
		for lines := range slices.Chunk(slices.Collect(strings.Lines(string(data))), 3) {
			f.Add(strings.Join(lines, ""))
		}
	}
	f.Setenv("CODEX_HOME", f.TempDir())
	f.Fuzz(func(t *testing.T, text string) {
		for _, cli := range Names() {
			r := read(t, cli, text)
			r.Look()
			r.End()
		}
		first, _, _ := strings.Cut(text, "\n")
		hook := ReadHook([]byte(first))
		hook.Transcript = "" // it would be opened
		hook.Reports()
	})
}

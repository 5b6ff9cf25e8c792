package proxy

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestWhichTurnARequestContinues(t *testing.T) {
	const system, cached = `{"role":"system","content":"It is noon."}`,
		`{"role":"user","content":[{"type":"text","text":"go","cache_control":{"type":"ephemeral"}}]}`
	for name, c := range map[string]struct {
		next []string
		want string
	}{
		"by id, with a trimmed history": {[]string{calls("1", "ls"), answers("1", "x")}, `1 result "x"`},
		"by its history, with new ids":  {[]string{system, user("go"), calls("9", "ls"), answers("9", "x")}, `1 result "x"`},
		"with a result as plain text": {[]string{system, user("go"), done, user("Observation: x")},
			`1 result "Observation: x"`},
		"with a moved cache mark": {[]string{system, cached, done, user("x")}, `1 result "x"`},
		"with other instructions": {[]string{strings.Replace(system, "noon", "one", 1), user("go"), done, user("x")},
			`1 result "x"`},
		"the same prompt again": {[]string{system, user("go")}, "2 start"},
		"another conversation":  {[]string{system, user("stay"), calls("9", "ls"), answers("9", "x")}, "2 start"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.post(chatPath, chatOf(system, user("go")), replying(calls("1", "ls")))
			r.post(chatPath, chatOf(c.next...))
			assert.Equal(t, c.want, r.host.told()[4])
		})
	}
}

func TestConversationsThatLookAlikeAreKeptApart(t *testing.T) {
	for name, c := range map[string]struct{ prompts, ids [2]string }{
		"sub-agents with one prompt":   {[2]string{"go", "go"}, [2]string{"1", "2"}},
		"a server that repeats its id": {[2]string{"go", "stay"}, [2]string{"call_0", "call_0"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for i := range 2 {
				r.post(chatPath, chatOf(user(c.prompts[i])), replying(calls(c.ids[i], "ls")))
			}
			for i, text := range []string{"first", "second"} {
				r.post(chatPath, chatOf(user(c.prompts[i]), calls(c.ids[i], "ls"), answers(c.ids[i], text)))
			}
			assert.Subset(t, r.host.told(), []string{`1 result "first"`, `2 result "second"`})
		})
	}
}

func TestResultsBesideTheirCallsAreAllRead(t *testing.T) {
	r := newRig(t)
	r.post(chatPath, formats["chat"].first, whole(formats["chat"].whole))
	r.post(chatPath, chatOf(user("go"), calls("1", "ls"), answers("1", "x"), calls("2", "cat"), answers("2", "y")))
	assert.Equal(t, []string{`1 result "x"`, `1 result "y"`}, r.host.told()[5:7])
}

func TestAFinalToolEndsTheTurn(t *testing.T) {
	const forcing = `"tool_choice":{"function":{"name":"Invoice"}},`
	const sole = `"tool_choice":"required","tools":[{"function":{"name":"Invoice"}}`
	round := calls("0", "Invoice") + "," + answers("0", "again")
	for name, c := range map[string]struct {
		settings, history, tool string
		ends                    bool
	}{
		"a known one":                 {"", "", "final_result", true},
		"a known one with a suffix":   {"", "", "final_result_Invoice", true},
		"forced by name":              {forcing, "", "Invoice", true},
		"the only one, and required":  {sole + "],", "", "Invoice", true},
		"forced, after two retries":   {forcing, strings.Repeat(","+round, 2), "Invoice", true},
		"forced, and always answered": {forcing, strings.Repeat(","+round, 3), "Invoice", false},
		"one of two":                  {sole + ",{}],", "", "Invoice", false},
		"any other":                   {"", "", "Invoice", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.post(chatPath, `{`+c.settings+`"messages":[`+user("go")+c.history+`]}`, replying(calls("1", c.tool)))
			assert.Equal(t, map[bool]string{true: "1 end ok", false: "1 tool Invoice {}"}[c.ends], r.host.told()[3])
		})
	}
	for api, body := range map[*api]string{
		&responses: `{"tool_choice":{"type":"function","name":"Invoice"}}`,
		&messages:  `{"tool_choice":{"type":"any"},"tools":[{"name":"Invoice"}]}`,
		&gemini:    `{"toolConfig":{"functionCallingConfig":{"mode":"ANY","allowedFunctionNames":["Invoice"]}}}`,
	} {
		assert.Equal(t, "Invoice", readRequest(api, []byte(body)).finalTool(), body)
	}
}

func TestANudgeStaysOnItsResultInLaterRequests(t *testing.T) {
	r := newRig(t)
	r.host.on(activity.EventModel, 2, func(report activity.Report) {
		r.host.nudges = []activity.Nudge{{Turn: report.Turn, Text: "Stop."}}
	})
	history := []string{user("go")}
	for range 3 { // with the same id and the same result each time
		r.post(chatPath, chatOf(history...), replying(calls("0", "ls")))
		history = append(history, calls("0", "ls"), answers("0", "x"))
	}
	r.post(chatPath, chatOf(history...), replying(done))
	later := chatOf(append(history, done, user("and now?"))...)
	r.post(chatPath, later)
	assert.Equal(t, strings.Replace(later, `"x"`, `"x\n\nStop."`, 1), r.lastBody(), "also in the conversation's next turn")
}

func TestSignedThinkingGetsNoNudge(t *testing.T) {
	r, f := newRig(t), formats["messages"]
	r.host.on(activity.EventModel, 2, func(report activity.Report) {
		r.host.nudges = []activity.Nudge{{Turn: report.Turn, Text: "Stop."}}
	})
	signed := strings.Replace(f.second, `"Hm."`, `[{"type":"thinking","thinking":"Hm.","signature":"c2ln"}]`, 1)
	r.post(f.path, f.first, whole(f.whole))
	r.post(f.path, signed)
	assert.Equal(t, signed, r.lastBody())
}

func TestAnAbortCutsTheCallInFlight(t *testing.T) {
	const word = `{"choices":[{"delta":{"content":"12345678"}}]}`
	request := chatOf(user(strings.Repeat("x", 4000)))
	for name, c := range map[string]struct {
		reply  http.HandlerFunc
		status int
		output int64
	}{"before any reply": {hanging(), 400, 0}, "in a stream": {hanging(events(word)), 200, 2}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			go func() {
				r.await("the call", func() bool { return len(r.received()) == 1 && (c.output == 0 || r.host.said() != "") })
				r.host.with(func() { r.host.abort(r.host.reports[0], "it is silent") })
			}()
			got := r.post(chatPath, request, c.reply)
			assert.Equal(t, c.status, got.status)
			assert.Contains(t, got.body, "lubdub stopped this turn: it is silent")
			assert.Equal(t, c.status == 200, got.broken, "a client that ignores the error must not take the reply for whole")
			<-r.received()[0].Context().Done()

			assert.Equal(t, 400, r.post(chatPath, request).status)
			assert.Equal(t, []string{"1 start", "1 model", "1 result aborted", "1 end aborted"}, r.host.told())
			assert.Equal(t, []fleet.Usage{{Input: int64(len(request)+3) / 4, Output: c.output}}, r.host.usage())
		})
	}
}

func TestAnAbortBetweenCallsRefusesTheResultButNotAPerson(t *testing.T) {
	r := newRig(t)
	r.host.on(activity.EventTool, 1, func(report activity.Report) { r.host.abort(report, "its budget is spent") })
	first := r.post(chatPath, chatOf(user("go")), replying(calls("1", "ls")))
	assert.False(t, first.broken, "a reply that has been paid for is delivered")
	history := []string{user("go"), calls("1", "ls"), answers("1", "x")}
	assert.Equal(t, 400, r.post(chatPath, chatOf(history...)).status)
	assert.Equal(t, 400, r.post(chatPath, chatOf(user("go"), calls("1", "ls"), answers("1", "run again"))).status)
	assert.Len(t, r.received(), 1)

	assert.Equal(t, 200, r.post(chatPath, chatOf(append(history, user("try another way"))...)).status)
	assert.Equal(t, []string{"1 end aborted", "2 start"}, r.host.told()[4:6])
}

func TestABrakeKeepsEveryCallFromTheVendorUntilItEnds(t *testing.T) {
	r := newRig(t)
	r.host.judge = func(report activity.Report) {
		if report.Event == activity.EventStart {
			r.host.abort(report, "it is stopped")
		}
	}
	assert.Equal(t, 400, r.post(chatPath, chatOf(user("go"))).status)
	assert.Equal(t, 400, r.post(chatPath, "no JSON").status)
	assert.Equal(t, 400, r.read(r.open(t.Context(), chatPath, strings.NewReader("packed"), "Content-Encoding", "zstd")).status)
	assert.Empty(t, r.received())
	assert.Empty(t, r.host.usage())

	r.host.with(func() { r.host.judge = nil })
	assert.Equal(t, 200, r.post(chatPath, chatOf(user("go"))).status)
}

func TestAStoppedTurnIsForgottenAWhileAfterItsFirstRefusal(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		turns, asked := newTable(), readRequest(&chat, []byte(chatOf(user("go"))))
		take := func() (*turn, bool) { return turns.take("a", asked, nil, func(error) {}) }
		first, _ := take()
		first.length, first.prefix = 1, asked.prefixes[0]
		turns.obey(activity.Reply{Abort: []activity.Abort{{Turn: first.id}}})
		turns.release(first, false, false)
		for _, pause := range []time.Duration{time.Hour, stopLasts} {
			time.Sleep(pause)
			_, isNew := take()
			require.False(t, isNew)
			turns.release(first, false, true)
		}
		time.Sleep(time.Nanosecond)
		_, isNew := take()
		assert.True(t, isNew)
	})
}

func TestAbandonedTurnsAreBounded(t *testing.T) {
	turns := newTable()
	for range 2 * activity.MaxTurns {
		turn, _ := turns.take("a", &request{}, nil, func(error) {})
		turns.release(turn, false, false)
	}
	assert.Len(t, turns.turns, activity.MaxTurns)
}

func TestAVendorsErrorIsReportedWithoutItsWords(t *testing.T) {
	for name, c := range map[string]struct {
		reply  http.HandlerFunc
		reason fleet.Reason
		after  float64
		ends   bool
	}{
		"a limit": {failing(429, `{"error":{"message":"private"}}`, "Retry-After", "7"), fleet.ReasonRateLimit, 7, false},
		"in milliseconds": {failing(429, `private`, "Retry-After-Ms", "1500", "Retry-After", "2"), fleet.ReasonRateLimit, 1.5,
			false},
		"Google's": {failing(429, `[{"error":{"details":[{},{"retryDelay":"37s"}]}}]`), fleet.ReasonRateLimit, 37, false},
		"no credit": {failing(429, `{"error":{"code":"insufficient_quota","message":"private"}}`),
			fleet.ReasonOutOfCredits, 0, true},
		"a bad key": {failing(401, `{"error":{"code":"sk-private1","message":"private"}}`), fleet.ReasonAuthFailed, 0,
			true},
		"a bad request": {failing(422, `{"detail":[{"input":"private"}]}`), "", 0, true},
		"a fault":       {failing(500, ``), "", 0, false},
		"in a stream": {streamed(events(`{"error":{"type":"overloaded_error","message":"private"}}`)),
			fleet.ReasonRateLimit, 0, false},
		"with status 200": {whole(`{"error":{"code":402,"message":"private"}}`), fleet.ReasonOutOfCredits, 0, true},
		"a broken line":   {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "", 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.post(chatPath, chatOf(user("private")), c.reply)
			r.awaitTold("1 result error")
			refused := r.host.all()[2]
			assert.Equal(t, activity.EventRefused, refused.Event)
			assert.Equal(t, string(c.reason), refused.Reason)
			assert.Equal(t, c.after, refused.RetryAfterSeconds)
			assert.Equal(t, "m", refused.Model)
			assert.Equal(t, name == "a broken line", len(r.host.usage()) > 0, "an error costs nothing")

			r.post(chatPath, chatOf(user("private")), replying(done))
			assert.Equal(t, map[bool]string{true: "1 end error", false: "1 model"}[c.ends], r.host.told()[4])
			assert.NotContains(t, string(encode(r.host.all()))+r.log.String(), "private")
		})
	}
}

func TestKeepAlivesAreNoSignOfLife(t *testing.T) {
	for path, reply := range map[string]http.HandlerFunc{
		chatPath:      streamed(": waiting\n\n", events(`{"choices":[{"delta":{"role":"assistant","content":""}}]}`)),
		responsesPath: streamed(events(`{"type":"response.in_progress"}`, `{"type":"keepalive"}`)),
		messagesPath:  streamed("event: ping\n" + events(`{"type":"ping"}`)),
	} {
		r := newRig(t)
		r.post(path, chatOf(user("go")), reply)
		assert.NotContains(t, string(encode(r.host.all())), `"event":"output"`, path)
	}
}

func TestUsageThatIsNotNamedIsEstimated(t *testing.T) {
	r := newRig(t)
	image := `{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:` + strings.Repeat("A", 1<<20) + `"}}]}`
	r.post(chatPath, chatOf(user(strings.Repeat("x", 40_000)), image), whole(`{"choices":[{"message":{"content":"12345678"}}]}`))
	usage := r.host.usage()[0]
	assert.InDelta(t, 10_000+mediaSize/4, usage.Input, 100)
	assert.EqualValues(t, 2, usage.Output)
}

func TestLongResultsDifferByTheirEnds(t *testing.T) {
	texts := map[string]bool{}
	for _, end := range []string{"a", "b", "a"} {
		long := value(`"` + strings.Repeat("x", 2*activity.MaxText) + end + `"`)
		text := *resultsOf([]openCall{{}}, []message{{results: []result{{content: long}}}})[0].Text
		assert.LessOrEqual(t, len(text), activity.MaxText)
		texts[text] = true
	}
	assert.Len(t, texts, 2)
}

func TestATurnServesItsClaim(t *testing.T) {
	r := newRig(t, func(o *Options) { o.Claim = func(agent, named string) (string, int64) { return agent + named, 7 } })
	r.read(r.open(t.Context(), chatPath, strings.NewReader(chatOf(user("go"))), "X-Lubdub-Task", "-task"))
	for _, report := range r.host.all() {
		assert.Equal(t, "a-task", report.Task)
		assert.EqualValues(t, 7, report.Token)
	}
	assert.Empty(t, r.received()[0].Header.Get("X-Lubdub-Task"))
}

func TestClosingEndsTheOpenTurns(t *testing.T) {
	for failed, want := range map[bool]string{false: "1 end ok", true: "1 end error"} {
		r := newRig(t)
		r.post(chatPath, chatOf(user("go")), replying(calls("1", "Invoice")))
		r.queue(hanging())
		go func() {
			_, _ = r.open(context.Background(), chatPath, strings.NewReader(chatOf(user("stay")))) //nolint:bodyclose // it is cut
		}()
		r.await("the call", func() bool { return len(r.received()) == 2 })
		r.Close(failed)
		assert.Subset(t, r.host.told(), []string{want, "2 end error"})
		assert.Len(t, r.host.usage(), 2)
	}
}

func TestCallsGoOnWithoutTheHostAndAreCountedLater(t *testing.T) {
	r := newRig(t)
	r.host.with(func() { r.host.err = errs.Errorf("the socket is gone") })
	for range 2 {
		assert.Equal(t, 200, r.post(chatPath, chatOf(user("go")), replying(done)).status)
	}
	r.host.with(func() { r.host.err = nil })
	r.awaitTold("2 end ok")
	assert.Len(t, r.host.usage(), 2)
}

func TestAStoppedTurnMayNotStartOverAtOnce(t *testing.T) {
	for pause, refused := range map[time.Duration]bool{startsOver - 1: true, startsOver: false} {
		faketime.Test(t, func(t *testing.T) {
			turns := newTable()
			take := func(prompt string) *turn {
				taken, _ := turns.take("a", readRequest(&chat, []byte(chatOf(user(prompt)))), nil, func(error) {})
				return taken
			}
			first := take("go")
			turns.obey(activity.Reply{Abort: []activity.Abort{{Turn: first.id}}})
			turns.release(first, false, true)
			time.Sleep(pause)
			assert.NotSame(t, first, take("something else"))
			assert.Equal(t, refused, take("go") == first)
		})
	}
}

package proxy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// format is one conversation in one API: the model says "Hm.", calls ls and cat, and gets "x" and "y".
// Each reply has 60 new tokens, 30 read from the cache, 10 written to it where the API has that, and 5 of output.
type format struct {
	path, first, second string
	whole               string
	events              []string
	usage               fleet.Usage
	// nudged is how the last result ends, before and after the nudge "Stop \"that\"."
	nudged [2]string
}

var nudgedText = [2]string{`"y"`, `"y\n\nStop \"that\"."`}

var formats = map[string]format{
	"chat": {
		path:  chatPath,
		first: `{"model":"m","stream_options":{"include_usage":true},"messages":[{"role":"user","content":"go"}]}`,
		second: `{"model":"m","messages":[{"role":"user","content":"go"},{"role":"assistant","content":"Hm."},
			{"role":"tool","tool_call_id":"1","content":"x"},
			{"role":"tool","tool_call_id":"2","content":[{"type":"text","text":"y"}]}]}`,
		whole: `{"choices":[{"message":{"content":"Hm.","tool_calls":[{"id":"1","function":{"name":"ls","arguments":"{\"a\":1}"}},
			{"id":"2","function":{"name":"cat","arguments":""}}]}}],"usage":{"prompt_tokens":100,"completion_tokens":5,
			"prompt_tokens_details":{"cached_tokens":30,"cache_write_tokens":10},"cost":0.25}}`,
		events: []string{
			`{"choices":[{"delta":{"reasoning_content":"H"}}],"usage":null}`, `{"choices":[{"delta":{"content":"m."}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"1","function":{"name":"ls","arguments":"{\"a\""}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":1,"id":"2","function":{"name":"cat"}}]}}]}`,
			`{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":":1}"}}]}}]}`,
			`{"choices":[],"usage":{"prompt_tokens":100,"completion_tokens":2,"total_tokens":105,` +
				`"prompt_tokens_details":{"cached_tokens":30,"cache_write_tokens":10},"cost":0.25}}`, `[DONE]`,
		},
		usage: fleet.Usage{Input: 60, Cached: 30, CacheWrite: 10, Output: 5, CostUSD: 0.25}, nudged: nudgedText,
	},
	"responses": {
		path: responsesPath, first: `{"model":"m","input":"go"}`,
		second: `{"model":"m","previous_response_id":"r","input":[{"type":"function_call_output","call_id":"1","output":"x"},
			{"type":"custom_tool_call_output","call_id":"2","output":"y"}]}`,
		whole: `{"id":"r","error":null,"output":[{"type":"message","content":[{"text":"Hm."}]},
			{"type":"web_search_call","id":"w"},
			{"type":"shell_call","call_id":"s"},{"type":"shell_call_output","call_id":"s"},
			{"type":"function_call","call_id":"1","name":"ls","arguments":"{\"a\":1}"},
			{"type":"custom_tool_call","call_id":"2","name":"cat"}],
			"usage":{"input_tokens":90,"output_tokens":5,"input_tokens_details":{"cached_tokens":30}}}`,
		events: []string{
			`{"type":"response.created"}`, `{"type":"keepalive"}`, `{"type":"response.output_text.delta","delta":"Hm."}`,
			`{"type":"response.function_call_arguments.delta","delta":"{\"a\":1}"}`,
			`{"type":"response.output_item.done",` +
				`"item":{"type":"function_call","call_id":"1","name":"ls","arguments":"{\"a\":1}"}}`,
			`{"type":"response.completed","response":{"id":"r",` +
				`"output":[{"call_id":"1","name":"ls"},{"call_id":"2","name":"cat"}],` +
				`"usage":{"input_tokens":90,"output_tokens":5,"input_tokens_details":{"cached_tokens":30}}}}`,
		},
		usage: fleet.Usage{Input: 60, Cached: 30, Output: 5}, nudged: nudgedText,
	},
	"messages": {
		path: messagesPath, first: `{"model":"m","messages":[{"role":"user","content":"go"}]}`,
		second: `{"model":"m","messages":[{"role":"user","content":"go"},{"role":"assistant","content":"Hm."},
			{"role":"user","content":[
			{"type":"tool_result","tool_use_id":"1","content":"x"},{"type":"tool_result","tool_use_id":"2","content":"y"},
			{"type":"text","text":"a reminder"}]}]}`,
		whole: `{"content":[{"type":"text","text":"Hm."},{"type":"server_tool_use","id":"w","name":"web_search","input":{}},
			{"type":"tool_use","id":"1","name":"ls","input":{"a":1}},{"type":"tool_use","id":"2","name":"cat","input":{}}],
			"usage":{"input_tokens":60,"cache_read_input_tokens":30,"cache_creation_input_tokens":10,"output_tokens":5}}`,
		events: []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":60,"cache_read_input_tokens":30,` +
				`"cache_creation_input_tokens":10,"output_tokens":1}}}`, `{"type":"ping"}`,
			`{"type":"content_block_delta","index":0,"delta":{"text":"Hm."}}`,
			`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"1","name":"ls","input":{}}}`,
			`{"type":"content_block_delta","index":1,"delta":{"partial_json":"{\"a\""}}`,
			`{"type":"content_block_delta","index":1,"delta":{"partial_json":":1}"}}`,
			`{"type":"content_block_start","index":2,"content_block":{"type":"tool_use","id":"2","name":"cat","input":{}}}`,
			`{"type":"content_block_start","index":3,"content_block":{"type":"server_tool_use","id":"w","name":"web_search"}}`,
			`{"type":"content_block_delta","index":3,"delta":{"partial_json":"{}"}}`,
			`{"type":"message_delta","usage":{"output_tokens":5}}`, `{"type":"message_stop"}`,
		},
		usage: fleet.Usage{Input: 60, Cached: 30, CacheWrite: 10, Output: 5}, nudged: nudgedText,
	},
	"gemini": {
		path: geminiPath, first: `{"contents":[{"role":"user","parts":[{"text":"go"}]}]}`,
		second: `{"contents":[{"parts":[{"text":"go"}],"role":"user"},{"role":"model","parts":[{"functionCall":{"name":"ls"}}]},
			{"role":"user","parts":[{"functionResponse":{"name":"ls","response":"x"}},
			{"functionResponse":{"name":"cat","response":"y"}}]}]}`,
		whole: `{"candidates":[{"content":{"parts":[{"text":"Hm."},{"functionCall":{"name":"ls","args":{"a":1}}},
			{"functionCall":{"name":"cat"}}]}}],
			"usageMetadata":{"promptTokenCount":90,"cachedContentTokenCount":30,
			"candidatesTokenCount":2,"thoughtsTokenCount":3}}`,
		events: []string{
			`{"candidates":[{"content":{"parts":[{"text":"Hm."},{"functionCall":{"name":"ls","args":{"a":1}}}]}}],` +
				`"usageMetadata":{"promptTokenCount":90}}`,
			`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"cat"}}]},"finishReason":"STOP"}],` +
				`"usageMetadata":{"promptTokenCount":90,"cachedContentTokenCount":30,` +
				`"candidatesTokenCount":2,"thoughtsTokenCount":3}}`,
		},
		usage: fleet.Usage{Input: 60, Cached: 30, Output: 5}, nudged: nudgedText,
	},
}

func TestEachAPIIsReadAndPassedOnUnchanged(t *testing.T) {
	for name, f := range formats {
		stream := events(f.events...)
		crlf := ": hello\r\n\r\n" + strings.ReplaceAll(stream, "\n", "\r\n")
		for how, reply := range map[string]struct {
			text    string
			handler http.HandlerFunc
		}{
			"whole": {f.whole, whole(f.whole)}, "streamed": {stream, streamed(stream)},
			"byte by byte, with CRLF": {crlf, streamed(strings.Split(crlf, "")...)},
		} {
			t.Run(name+"/"+how, func(t *testing.T) {
				r := newRig(t)
				assert.Equal(t, reply.text, r.post(f.path, f.first, reply.handler).body)
				assert.Equal(t, f.first, r.lastBody())
				assert.Equal(t, []fleet.Usage{f.usage}, r.host.usage())
				assert.Equal(t, "Hm.", r.host.said())

				r.post(f.path, f.second)
				assert.Equal(t, f.second, r.lastBody())
				assert.Equal(t, []string{
					"1 start", "1 model", "1 result ok", `1 tool ls {"a":1}`, "1 tool cat {}",
					`1 result "x"`, `1 result "y"`, "1 model", "1 result ok", "1 end ok",
				}, r.host.told())
				for _, report := range r.host.all() {
					assert.True(t, report.Proxy)
					assert.Equal(t, "m", cmp.Or(report.Model, "m"))
				}
			})
		}
	}
}

func TestANudgeGoesOnTheLastResultOfEachAPI(t *testing.T) {
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			if name == "gemini" { // its results are objects
				f.second = strings.Replace(f.second, `"y"`, `{"output":"y"}`, 1)
				f.nudged = [2]string{`"y"}`, `"y","lubdub":"Stop \"that\"."}`}
			}
			r.host.on(activity.EventModel, 2, func(report activity.Report) {
				r.host.nudges = []activity.Nudge{{Turn: report.Turn, Text: `Stop "that".`}}
			})
			r.post(f.path, f.first, whole(f.whole))
			r.post(f.path, f.second)
			assert.Equal(t, strings.Replace(f.second, f.nudged[0], f.nudged[1], 1), r.lastBody())
			assert.True(t, json.Valid([]byte(r.lastBody())))
		})
	}
}

func TestAStoppedTurnIsRefusedInItsVendorsFormat(t *testing.T) {
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.host.on(activity.EventModel, 2, func(report activity.Report) {
				r.host.abort(report, "it met a rate limit 429 times")
			})
			r.post(f.path, f.first, whole(f.whole))
			for range 2 {
				got := r.post(f.path, f.second)
				var body struct{ Error struct{ Message string } }
				require.NoError(t, json.Unmarshal([]byte(got.body), &body))
				assert.Equal(t, http.StatusBadRequest, got.status)
				assert.Equal(t, "false", got.header.Get("x-should-retry"))
				assert.Contains(t, body.Error.Message, "lubdub stopped this turn: it met a")
				assert.NotRegexp(t, "429|rate limit", got.body)
			}
			assert.Len(t, r.received(), 1)
			assert.Equal(t, []string{"1 model", "1 result aborted", "1 end aborted"}, r.host.told()[7:])
			assert.Len(t, r.host.usage(), 1, "a call that was never sent has used nothing")
		})
	}
}

// The reader of a call recovers from a panic, so these call the parsers themselves.

func FuzzRequest(f *testing.F) {
	for _, format := range formats {
		f.Add([]byte(format.first))
		f.Add([]byte(format.second))
	}
	f.Add([]byte(` {"stream":true,"stream_options":{ },"tool_choice":"required","tools":[{"name":"x"}],
		"messages":[{"content":[]}]} `))
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, api := range []*api{&chat, &responses, &messages, &gemini} {
			r := readRequest(api, body)
			r.finalTool()
			resultsOf([]openCall{{"1", "a"}, {"", "b"}}, r.tail())
			r.nudgeTarget(r.tail())
			edits := []*edit{r.askUsage}
			for i := range r.messages {
				edits = append(edits, r.nudge(i, `a "nudge"`))
			}
			var after []byte
			for _, piece := range edited(body, edits...) {
				after = append(after, piece...)
			}
			if json.Valid(body) {
				require.True(t, json.Valid(after), "%s", after)
			}
			if len(r.fields)+len(r.messages) == 0 {
				require.Equal(t, string(body), string(after))
			}
		}
	})
}

func FuzzReply(f *testing.F) {
	for _, format := range formats {
		f.Add([]byte(format.whole), uint8(0))
		f.Add([]byte(events(format.events...)), uint8(7))
	}
	f.Add([]byte(events(`{"type":"error","error":{"code":429,"details":[{"retryDelay":"3s"}]}}`)), uint8(1))
	f.Fuzz(func(t *testing.T, text []byte, step uint8) {
		for _, api := range []*api{&chat, &responses, &messages, &gemini} {
			c := &call{api: api, turn: &turn{id: "t"}, readable: true}
			api.whole(&c.reply, text)
			var reports []activity.Report
			// However a stream arrives, its events and its rest are the same bytes.
			var partial, passed []byte
			for piece := range slices.Chunk(text, int(step)+1) {
				event, rest, whole := cutEvent(append(partial, piece...), len(partial))
				for ; whole; event, rest, whole = cutEvent(rest, 0) {
					if refused := c.readEvent(event); refused != nil {
						reports = append(reports, *refused)
					}
					passed = append(passed, event...)
				}
				partial = rest
			}
			require.Equal(t, string(text), string(passed)+string(partial))
			_, _, whole := cutEvent(partial, 0)
			require.False(t, whole)
			reports = append(reports, activity.Report{Event: activity.EventResult, Usage: c.reply.usage})
			for _, report := range append(reports, c.goOn()...) {
				require.NoError(t, c.turn.report(report).Check())
				_, err := json.Marshal(report)
				require.NoError(t, err)
			}
		}
	})
}

// BenchmarkReadRequest reads a history of 1 MB.
func BenchmarkReadRequest(b *testing.B) {
	history := []string{user("go")}
	for len(history) < 1000 {
		history = append(history, calls("1", "cat"),
			answers("1", strings.Repeat(`\tif name := lookup(\"key\", table); name != nil {\n`, 37)))
	}
	body := []byte(chatOf(history...))
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		readRequest(&chat, body).tail()
	}
}

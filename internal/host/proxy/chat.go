package proxy

import (
	"net/http"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// chat is OpenAI's Chat Completions, which most other vendors and local servers speak too.
var chat = api{
	history: "messages", textPart: "text", settings: chatSettings, message: chatMessage,
	whole: func(r *reply, v value) { chatReply(r, v, "message") }, event: chatEvent, errorBody: openAIError,
}

func chatSettings(r *request) {
	choice := r.fields["tool_choice"]
	r.forced = choice.get("function", "name").string()
	if choice.equals("required") {
		r.forced = only(r.fields["tools"]).get("function", "name").string()
	}
	if !r.fields["stream"].isTrue() {
		return
	}
	const asking = `"include_usage":true`
	options := r.fields["stream_options"]
	switch asked := options.get("include_usage"); {
	case asked.isTrue():
	case asked != nil:
		r.askUsage = r.replace(asked, "true")
	case options.is('{'):
		r.askUsage = r.addTo(options, asking)
	case options != nil:
		r.askUsage = r.replace(options, "{"+asking+"}")
	default:
		r.askUsage = r.addTo(r.root, `"stream_options":{`+asking+"}")
	}
}

func chatMessage(v value) (m message) {
	switch role, content := v.get("role"), v.get("content"); {
	case role.equals("tool"), role.equals("function"):
		m.results = []result{{id: v.get("tool_call_id").string(), content: content}}
	case role.equals("assistant"):
		m.fromModel, m.said = true, content
		for call := range v.get("tool_calls").items() {
			m.called = append(m.called, call.get("function", "name").string())
		}
	default:
		m.said = content
	}
	return m
}

func chatEvent(r *reply, v value) {
	if string(v) == "[DONE]" {
		r.done = true
		return
	}
	chatReply(r, v, "delta")
}

// chatReply follows only the first choice: a client that asks for several goes on with one at most.
func chatReply(r *reply, v value, key string) {
	r.problem = v.get("error").or(r.problem)
	choice := v.get("choices").first()
	if usage := v.get("usage"); usage.exists() {
		r.usage, r.onlyUsage = openAIUsage(usage, "prompt", "completion"), choice == nil
	}
	said := choice.get(key)
	if choice.get("index").count() != 0 {
		r.produce(said)
		return
	}
	r.say(said.get("reasoning_content").or(said.get("reasoning")))
	r.say(said.get("content"))
	r.produce(said.get("audio"))
	if function := said.get("function_call"); function.exists() {
		r.call(0, nil, function.get("name"), function.get("arguments"))
	}
	position := int64(0)
	for call := range said.get("tool_calls").items() {
		if index := call.get("index"); key == "delta" && index.exists() {
			position = index.count()
		}
		function := call.get("function").or(call.get("custom"))
		r.call(position, call.get("id"), function.get("name"), function.get("arguments").or(function.get("input")))
		position++
	}
}

// openAIUsage takes the cached tokens out of the input. Some vendors count reasoning only in the total.
func openAIUsage(v value, input, output string) fleet.Usage {
	all, details := v.get(input+"_tokens").count(), v.get(input+"_tokens_details")
	u := fleet.Usage{
		Cached: details.get("cached_tokens").count(), CacheWrite: details.get("cache_write_tokens").count(),
		Output: max(v.get(output+"_tokens").count(), v.get("total_tokens").count()-all), CostUSD: v.get("cost").number(),
	}
	u.Input = max(all-u.Cached-u.CacheWrite, 0)
	return u
}

func openAIError(status int, text string) []byte {
	return encode(object{"error": openAIProblem(status, text)})
}

func openAIProblem(status int, text string) object {
	if status == http.StatusBadRequest {
		return object{"message": text, "type": "invalid_request_error", "param": nil, "code": "lubdub_stopped"}
	}
	return object{"message": text, "type": "server_error", "param": nil, "code": "lubdub_no_reply"}
}

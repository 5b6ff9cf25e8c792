package proxy

import (
	"slices"
	"strings"
)

// responses is OpenAI's Responses API.
var responses = api{
	history: "input", textPart: "input_text", settings: responsesSettings, message: responsesMessage,
	whole: responsesReply, event: responsesEvent, errorBody: responsesError, errorEvent: "error",
}

func responsesSettings(r *request) {
	r.previous = r.fields["previous_response_id"].string()
	choice := r.fields["tool_choice"]
	if r.forced = choice.get("name").string(); choice.equals("required") {
		r.forced = only(r.fields["tools"]).get("name").string()
	}
}

func responsesMessage(v value) (m message) {
	if v.is('"') {
		return message{said: v}
	}
	if role := v.get("role"); role.exists() {
		return message{fromModel: role.equals("assistant"), said: v.get("content")}
	}
	if strings.HasSuffix(v.get("type").string(), "_output") {
		return message{results: []result{{id: v.get("call_id").string(), content: v.get("output")}}}
	}
	return message{fromModel: true, called: []string{v.get("name").string()}}
}

func responsesReply(r *reply, v value) {
	for item := range v.get("output").items() {
		for part := range item.get("content").items() {
			r.say(part.get("text"))
		}
		responsesItem(r, item)
	}
	responsesEnd(r, v)
}

// responsesItem notes a call that the client has to answer. One that the vendor ran has no call_id, or its output follows.
func responsesItem(r *reply, item value) {
	switch kind, id := item.get("type"), item.get("call_id"); {
	case !id.exists():
	case strings.HasSuffix(kind.string(), "_output"):
		r.calls = slices.DeleteFunc(r.calls, func(call *toolCall) bool { return call.id == id.string() })
	case !slices.ContainsFunc(r.calls, func(call *toolCall) bool { return call.id == id.string() }):
		arguments := item.get("arguments").or(item.get("input")).or(item.get("action")).or(item.get("operation"))
		r.call(newCall, id, item.get("name").or(kind), arguments)
	}
}

func responsesEnd(r *reply, v value) {
	r.id, r.problem = v.get("id").string(), v.get("error")
	r.usage = openAIUsage(v.get("usage"), "input", "output")
}

func responsesEvent(r *reply, v value) {
	switch kind := v.get("type").string(); kind {
	case "response.output_text.delta", "response.reasoning_text.delta", "response.reasoning_summary_text.delta":
		r.say(v.get("delta"))
	case "response.output_item.done":
		r.alive = true
		responsesItem(r, v.get("item"))
	case "response.completed", "response.incomplete", "response.failed":
		response := v.get("response")
		for item := range response.get("output").items() {
			responsesItem(r, item)
		}
		responsesEnd(r, response)
		r.done = true
	case "error":
		r.problem = v.get("error").or(v)
	case "response.created", "response.queued", "response.in_progress":
	default:
		r.alive = r.alive || strings.HasPrefix(kind, "response.")
		r.produce(v.get("delta"))
	}
}

// responsesError has the error twice, since a client looks for it under "error" in a body, and at the top of an event.
func responsesError(status int, text string) []byte {
	problem := openAIProblem(status, text)
	return encode(object{"type": "error", "sequence_number": 0, "code": problem["code"], "message": text, "error": problem})
}

package proxy

import "net/http"

// messages is Anthropic's Messages API.
var messages = api{
	history: "messages", textPart: "text", settings: messagesSettings, message: messagesMessage,
	whole: messagesReply, event: messagesEvent, errorBody: anthropicError, errorEvent: "error",
}

func messagesSettings(r *request) {
	choice := r.fields["tool_choice"]
	if r.forced = choice.get("name").string(); choice.get("type").equals("any") {
		r.forced = only(r.fields["tools"]).get("name").string()
	}
}

func messagesMessage(v value) message {
	m, content := message{fromModel: v.get("role").equals("assistant")}, v.get("content")
	if content.is('"') {
		m.said = content
	}
	for block := range content.items() {
		switch kind := block.get("type"); {
		case kind.equals("tool_result"):
			m.results = append(m.results,
				result{block.get("tool_use_id").string(), block.get("content"), block.get("is_error").isTrue()})
		case kind.equals("tool_use"):
			m.called = append(m.called, block.get("name").string())
		default:
			m.said = content
		}
	}
	return m
}

func messagesReply(r *reply, v value) {
	r.problem = v.get("error")
	anthropicUsage(r, v.get("usage"))
	for block := range v.get("content").items() {
		r.say(block.get("text").or(block.get("thinking")))
		if block.get("type").equals("tool_use") {
			r.call(newCall, block.get("id"), block.get("name"), block.get("input"))
		}
	}
}

func messagesEvent(r *reply, v value) {
	switch v.get("type").string() {
	case "message_start":
		messagesReply(r, v.get("message"))
	case "content_block_start":
		r.alive = true
		if block := v.get("content_block"); block.get("type").equals("tool_use") {
			input := block.get("input")
			if input.isEmpty() { // it follows in pieces
				input = nil
			}
			r.call(v.get("index").count(), block.get("id"), block.get("name"), input)
		}
	case "content_block_delta":
		delta := v.get("delta")
		r.say(delta.get("text").or(delta.get("thinking")))
		if piece := delta.get("partial_json"); piece.exists() {
			r.call(v.get("index").count(), nil, nil, piece)
		}
	case "message_delta":
		anthropicUsage(r, v.get("usage"))
	case "message_stop":
		r.done = true
	case "error":
		r.problem = v.get("error")
	}
}

// anthropicUsage takes running totals, of which an event may name only some.
func anthropicUsage(r *reply, v value) {
	r.usage.Input = max(r.usage.Input, v.get("input_tokens").count())
	r.usage.Cached = max(r.usage.Cached, v.get("cache_read_input_tokens").count())
	r.usage.CacheWrite = max(r.usage.CacheWrite, v.get("cache_creation_input_tokens").count())
	r.usage.Output = max(r.usage.Output, v.get("output_tokens").count())
}

func anthropicError(status int, text string) []byte {
	kind := "api_error"
	if status == http.StatusBadRequest {
		kind = "invalid_request_error"
	}
	return encode(object{"type": "error", "error": object{"type": kind, "message": text}})
}

package fakemodel

import (
	"net/http"
	"strconv"
	"time"
)

// Every reply counts as this many tokens.
const (
	InputTokens  = 1000
	OutputTokens = 50
	totalTokens  = InputTokens + OutputTokens
)

// openAI has the errors that both of its APIs give.
type openAI struct{}

func (openAI) refusal(s Script, header http.Header) (int, object) {
	status, problem := http.StatusTooManyRequests, object{}
	switch s.Refuse {
	case RateLimit:
		problem = object{"type": "requests", "code": "rate_limit_exceeded", "message": "Rate limit reached for requests."}
	case UsageLimit:
		resets := time.Now().Add(s.RetryAfter).Unix()
		problem = object{"type": "usage_limit_reached", "message": "The usage limit has been reached.", "resets_at": resets}
	case Quota:
		problem = object{
			"type": "insufficient_quota", "code": "insufficient_quota", "message": "You exceeded your current quota.",
		}
	case Overload:
		status = http.StatusServiceUnavailable
		problem = object{"type": "server_error", "code": "server_is_overloaded", "message": "The server is overloaded."}
	case BadKey:
		status = http.StatusUnauthorized
		problem = object{"type": "invalid_request_error", "code": "invalid_api_key", "message": "Incorrect API key provided."}
	}
	setRetryAfter(header, s.RetryAfter)
	return status, object{"error": problem}
}

func setRetryAfter(header http.Header, wait time.Duration) {
	if wait > 0 {
		header.Set("Retry-After", strconv.Itoa(int(wait.Seconds())))
	}
}

type chat struct{ openAI }

func (chat) usage(r reply) object {
	return object{
		"prompt_tokens": InputTokens, "completion_tokens": OutputTokens, "total_tokens": totalTokens,
		"prompt_tokens_details": object{"cached_tokens": r.cached},
	}
}

func (chat) message(r reply) (message object, finish string) {
	if r.tool == "" {
		return object{"role": "assistant", "content": r.text}, "stop"
	}
	function := object{"name": r.tool, "arguments": r.arguments}
	call := object{"index": 0, "id": "call" + r.id, "type": "function", "function": function}
	return object{"role": "assistant", "content": nil, "tool_calls": []object{call}}, "tool_calls"
}

func (chat) envelope(r reply, kind string, usage object, choices ...object) object {
	return object{
		"id": "chatcmpl-" + r.id, "object": kind, "created": time.Now().Unix(), "model": r.model,
		"choices": append([]object{}, choices...), "usage": usage,
	}
}

func (c chat) whole(r reply) object {
	message, finish := c.message(r)
	return c.envelope(r, "chat.completion", c.usage(r), object{"index": 0, "message": message, "finish_reason": finish})
}

func (c chat) events(r reply) []object {
	const chunk = "chat.completion.chunk"
	message, finish := c.message(r)
	events := []object{
		c.envelope(r, chunk, nil, object{"index": 0, "delta": message}),
		c.envelope(r, chunk, nil, object{"index": 0, "delta": object{}, "finish_reason": finish}),
	}
	if r.withUsage {
		events = append(events, c.envelope(r, chunk, c.usage(r)))
	}
	return events
}

type responses struct{ openAI }

func (responses) item(r reply) object {
	if r.tool == "" {
		text := []object{{"type": "output_text", "text": r.text, "annotations": []object{}}}
		return object{"type": "message", "id": "msg_" + r.id, "role": "assistant", "status": "completed", "content": text}
	}
	call := object{
		"type": "function_call", "id": "fc_" + r.id, "call_id": "call_" + r.id, "status": "completed",
		"name": r.tool, "arguments": r.arguments,
	}
	if r.namespace != "" {
		call["namespace"] = r.namespace
	}
	return call
}

func (responses) envelope(r reply, status string, output ...object) object {
	return object{
		"id": "resp_" + r.id, "object": "response", "created_at": time.Now().Unix(), "model": r.model, "status": status,
		"output": append([]object{}, output...),
		"usage": object{
			"input_tokens": InputTokens, "output_tokens": OutputTokens, "total_tokens": totalTokens,
			"input_tokens_details": object{"cached_tokens": r.cached},
		},
	}
}

func (a responses) whole(r reply) object { return a.envelope(r, "completed", a.item(r)) }

func (a responses) events(r reply) []object {
	delta := object{"type": "response.output_text.delta", "item_id": a.item(r)["id"], "output_index": 0, "delta": r.text}
	if r.tool != "" {
		delta["type"], delta["delta"] = "response.function_call_arguments.delta", r.arguments
	}
	return []object{
		{"type": "response.created", "response": a.envelope(r, "in_progress")},
		{"type": "response.output_item.added", "output_index": 0, "item": a.item(r)},
		delta,
		{"type": "response.output_item.done", "output_index": 0, "item": a.item(r)},
		{"type": "response.completed", "response": a.whole(r)},
	}
}

package fakemodel

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"
)

type messages struct{}

func (messages) refusal(s Script, header http.Header) (int, object) {
	status, kind, text := http.StatusTooManyRequests, "rate_limit_error", "This request would exceed your rate limit."
	switch s.Refuse {
	case RateLimit:
	case UsageLimit:
		header.Set("Anthropic-Ratelimit-Unified-Status", "rejected")
		header.Set("Anthropic-Ratelimit-Unified-Reset", strconv.FormatInt(time.Now().Add(s.RetryAfter).Unix(), 10))
	case Quota:
		status, kind, text = http.StatusBadRequest, "invalid_request_error", "Your credit balance is too low to access the API."
	case Overload:
		status, kind, text = 529, "overloaded_error", "Overloaded"
	case BadKey:
		status, kind, text = http.StatusUnauthorized, "authentication_error", "invalid x-api-key"
	}
	setRetryAfter(header, s.RetryAfter)
	return status, object{"type": "error", "error": object{"type": kind, "message": text}}
}

func (messages) envelope(r reply, stop any, tokens int, content ...object) object {
	return object{
		"id": "msg_" + r.id, "type": "message", "role": "assistant", "model": r.model, "stop_reason": stop,
		"content": append([]object{}, content...),
		"usage":   object{"input_tokens": InputTokens - r.cached, "cache_read_input_tokens": r.cached, "output_tokens": tokens},
	}
}

func (messages) block(r reply, text, arguments string) (block object, stop string) {
	if r.tool == "" {
		return object{"type": "text", "text": text}, "end_turn"
	}
	return object{"type": "tool_use", "id": "toolu_" + r.id, "name": r.tool, "input": json.RawMessage(arguments)}, "tool_use"
}

func (m messages) whole(r reply) object {
	block, stop := m.block(r, r.text, r.arguments)
	return m.envelope(r, stop, OutputTokens, block)
}

func (m messages) events(r reply) []object {
	empty, stop := m.block(r, "", "{}")
	delta := object{"type": "text_delta", "text": r.text}
	if r.tool != "" {
		delta = object{"type": "input_json_delta", "partial_json": r.arguments}
	}
	return []object{
		{"type": "message_start", "message": m.envelope(r, nil, 1)},
		{"type": "content_block_start", "index": 0, "content_block": empty},
		{"type": "content_block_delta", "index": 0, "delta": delta},
		{"type": "content_block_stop", "index": 0},
		{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": object{"output_tokens": OutputTokens}},
		{"type": "message_stop"},
	}
}

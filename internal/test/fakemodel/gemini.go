package fakemodel

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
)

// gemini names the model, and whether it streams, in the path. Its calls have no ids.
type gemini struct{}

var geminiPath = regexp.MustCompile(`^/v1(?:beta)?/models/(.+):(?:(stream)G|g)enerateContent$`)

// refusal is a spent quota, whatever the script names.
func (gemini) refusal(s Script, _ http.Header) (int, object) {
	retry := object{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": fmt.Sprint(s.RetryAfter.Seconds(), "s")}
	return http.StatusTooManyRequests, object{"error": object{
		"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your current quota.", "details": []object{retry},
	}}
}

func (gemini) whole(r reply) object {
	part := object{"text": r.text}
	if r.tool != "" {
		part = object{"functionCall": object{"name": r.tool, "args": json.RawMessage(r.arguments)}}
	}
	return object{
		"responseId": r.id, "modelVersion": r.model,
		"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}},
		"usageMetadata": object{
			"promptTokenCount": InputTokens, "cachedContentTokenCount": r.cached,
			"candidatesTokenCount": OutputTokens, "totalTokenCount": totalTokens,
		},
	}
}

func (g gemini) events(r reply) []object { return []object{g.whole(r)} }

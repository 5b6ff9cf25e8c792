package fakemodel

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// AnswerAtLast is what the model says once it has heard that its background work has ended.
const AnswerAtLast = "The background work has ended."

const started = "I have started it."

// A sub-agent's script has a prefix of its own, since its parent's requests quote it.
const subAgentPrefix = "delegated_"

var codexSubAgent = regexp.MustCompile(`agent_id\\":\\"([\w-]+)`)

func subAgentScript(body string) (Script, string) {
	if !strings.Contains(body, subAgentPrefix) {
		return Script{}, body
	}
	return lastScript(strings.ReplaceAll(body, subAgentPrefix, "script_"))
}

// codingReply follows the parts of a script that only coding agents have tools for. The shell tool tells them apart.
func (s Script) codingReply(r reply, shell, rest string) reply {
	results := len(toolResult.FindAllString(rest, -1))
	isCodex := shell != "Bash"
	delegated := s
	delegated.SubAgent, delegated.Background = false, false
	prompt := strings.Replace(delegated.String(), "script_", subAgentPrefix, 1)
	switch {
	case shell == "exec":
		r = s.openClawReply(r, prompt, rest, results)
	case results == 0 && !s.SubAgent:
		r.tool, r.arguments = "Bash", encode(object{"command": s.Command, "run_in_background": true})
	case results == 0 && !isCodex:
		r.tool, r.arguments = "Agent", encode(object{"description": "Help", "prompt": prompt})
	case results == 0:
		r.namespace, r.tool, r.arguments = "multi_agent_v1", "spawn_agent", encode(object{"message": prompt})
	case results == 1 && isCodex && codexSubAgent.MatchString(rest):
		target := codexSubAgent.FindStringSubmatch(rest)[1:]
		r.namespace, r.tool = "multi_agent_v1", "wait_agent"
		r.arguments = encode(object{"targets": target, "timeout_ms": 120_000})
	case isCodex || strings.Contains(rest, "<task-id>"):
		r.text = AnswerAtLast
	default:
		r.text = started
	}
	return r
}

// openClawReply yields to a sub-agent, unless that is to run in the Background.
func (s Script) openClawReply(r reply, prompt, rest string, results int) reply {
	switch {
	case results == 0 && !s.SubAgent:
		r.tool, r.arguments = "exec", encode(object{"command": s.Command, "background": true})
	case results == 0:
		r.tool, r.arguments = "tool_call", encode(object{"id": "sessions_spawn", "args": object{"task": prompt}})
	case results == 1 && !s.Background:
		r.tool, r.arguments = "sessions_yield", "{}"
	case s.Background && !strings.Contains(rest, started):
		r.text = started
	default:
		r.text = AnswerAtLast
	}
	return r
}

// drip streams words that never repeat, between the events that begin a text and the rest. A call of a tool comes at once.
func (s Script) drip(ctx context.Context, w http.ResponseWriter, events []object) {
	const opening = 2
	writeEvents(w, events[:opening])
	isText := strings.Contains(encode(events[1]), `"text"`)
	for isText && timing.Sleep(ctx, 100*time.Millisecond) {
		if _, err := os.Stat(s.StreamUntil); err == nil {
			break
		}
		word := newID() + " "
		delta := object{"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": word}
		if events[0]["type"] == "message_start" {
			delta = object{"type": "content_block_delta", "index": 0, "delta": object{"type": "text_delta", "text": word}}
		}
		writeEvents(w, []object{delta})
		_ = http.NewResponseController(w).Flush() // the client may have gone
	}
	writeEvents(w, events[opening:])
}

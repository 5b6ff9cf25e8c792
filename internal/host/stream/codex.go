package stream

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func codex() Format {
	return Format{Name: "codex", Command: "codex exec --json", read: readCodex,
		opens: func(line []byte) bool {
			event, _ := decode[codexEvent](line)
			return event.Type == "thread.started"
		}}
}

type codexEvent struct {
	Type, Message string
	Error         struct{ Message string }
	Item          codexItem
	Usage         struct {
		In  int64 `json:"input_tokens"` // the cached ones too
		Out int64 `json:"output_tokens"`
	}
}

type codexItem struct {
	ID, Type, Status, Tool, Message         string
	Text, Command, Arguments, Query, Result json.RawMessage
	Output                                  json.RawMessage `json:"aggregated_output"`
}

func readCodex(run *Run, line []byte) {
	switch event, _ := decode[codexEvent](line); event.Type {
	case "thread.started", "turn.started": // of a later run too
		run.goesOn()
	case "item.started", "item.updated", "item.completed":
		event.Item.read(run, event.Type == "item.completed")
	case "error":
		run.retrying(event.Message, codexRefusal(event.Message), 0)
	case "turn.failed":
		run.failed(event.Error.Message, codexRefusal(event.Error.Message))
	case "turn.completed":
		run.usedInAll(event.Usage.In + event.Usage.Out)
		run.succeeded()
	}
}

func (item codexItem) read(run *Run, completed bool) {
	switch item.Type {
	case "agent_message":
		run.answered(item.Text)
		run.said(run.outcome.Answer)
	case "error": // a warning
		run.said(item.Message)
	case "reasoning", "todo_list":
		run.alive()
	case "command_execution", "mcp_tool_call", "collab_tool_call", "web_search", "file_change":
		tool := cmp.Or(item.Tool, item.Type)
		if !run.isOpen(item.ID) { // a file change names only its paths, so two cannot be compared
			run.called(item.ID, tool, slices.Concat(item.Command, item.Arguments, item.Query), 0)
		}
		if item.Status == "declined" {
			run.denied(tool)
		}
		if completed {
			run.returned(item.ID, slices.Concat(item.Output, item.Result), item.Status == "failed" || item.Status == "declined")
		}
	}
}

// codexRefusal reads prose, which is all that Codex gives.
func codexRefusal(message string) Refusal {
	for _, sign := range []struct {
		reason  fleet.Reason
		pattern string
	}{
		{fleet.ReasonRateLimit, `usage limit`},
		{fleet.ReasonOutOfCredits, `quota exceeded|exceeded your (current )?quota|insufficient_quota|out of credits|spend cap`},
		{fleet.ReasonRateLimit, `rate limit|status:? 429`},
		{fleet.ReasonAgentError, `status:? 401`},
	} {
		if regexp.MustCompile("(?i)" + sign.pattern).MatchString(message) {
			return Refusal{sign.reason, retryTime(message, time.Now())}
		}
	}
	return Refusal{}
}

package stream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func codexFormat() Format {
	return Format{
		Name: "codex", Command: "codex exec --json", complete: completeCodex,
		newReader: func(run *Run) reader {
			c := &codex{Run: run, startedAt: time.Now().Truncate(time.Millisecond)}
			c.session = newCodexSession(c.record)
			return c
		},
		opens: func(line []byte) bool {
			event, _ := decode[codexEvent](line)
			return event.Type == "thread.started"
		},
	}
}

// codex reads Codex's stream, whose events are the ThreadEvent of its SDK.
type codex struct {
	*Run
	runs    int // each numbers its items from 0
	session *codexSession

	startedAt time.Time
	counted   bool   // the session files have had usage
	unshown   []call // of the main agent, which its file has and its stream does not, so far
}

type codexEvent struct {
	Type, Message string
	Thread        string `json:"thread_id"`
	Error         struct{ Message string }
	Item          codexItem
	Usage         codexUsage
}

type codexUsage struct {
	Input      int64 `json:"input_tokens"` // the next two as well
	Cached     int64 `json:"cached_input_tokens"`
	CacheWrite int64 `json:"cache_write_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

func (u codexUsage) usage() fleet.Usage {
	return fleet.Usage{Input: u.Input - u.Cached - u.CacheWrite, Cached: u.Cached, CacheWrite: u.CacheWrite, Output: u.Output}
}

type codexItem struct {
	ID, Type, Status, Server, Tool, Message, Query string

	Text, Command, Arguments, Action, Prompt json.RawMessage
	Receivers                                json.RawMessage `json:"receiver_thread_ids"`

	Output        string          `json:"aggregated_output"`
	States        json.RawMessage `json:"agents_states"`
	Result, Error json.RawMessage
}

func (c *codex) read(line []byte) {
	switch event, _ := decode[codexEvent](line); event.Type {
	case "thread.started":
		c.runs++
		c.session.follow(event.Thread)
		c.counted = false
		c.goesOn()
	case "turn.started":
		c.goesOn()
	case "item.started", "item.updated", "item.completed":
		c.item(event.Item, event.Type == "item.completed")
	case "error":
		if e := (vendorError{text: event.Message}); strings.HasPrefix(e.text, "Reconnecting") {
			c.retrying(c.main, e, e.refusal().RetryAfter)
		} else { // only turn.failed says that the run ends on it
			c.note(e.text)
			c.outcome.Error, c.outcome.Refusal = e.text, e.refusal()
		}
	case "turn.failed":
		c.failedOn(vendorError{text: event.Error.Message})
	case "turn.completed":
		c.complete(event.Usage)
	}
}

func (c *codex) catchUp() { c.session.catchUp() }

// complete counts the stream's own total only where there is no session file, as with --ephemeral.
// That total names no model, leaves out the sub-agents, and has the earlier runs of a thread that was resumed.
func (c *codex) complete(total codexUsage) {
	if c.catchUp(); !c.counted {
		c.session.follow("")
		c.main.used("", total.usage(), fleet.Usage{})
	}
	if len(c.main.calls) == 0 {
		c.succeeded()
		return
	}
	// Codex does not wait for them, so its answer may be "I have started the tests".
	for len(c.main.calls) > 0 {
		c.main.returned(resultReport(c.main.calls[0].id, "", true))
	}
	c.failed("it answered while a command still ran, and ended that; tell it to wait for its commands, or to stop them")
}

func (c *codex) item(item codexItem, completed bool) {
	switch item.Type {
	case "agent_message":
		c.answered(item.Text)
		c.main.said(c.outcome.Answer)
		c.note(c.outcome.Answer)
	case "error": // a warning, such as that of a retry on another transport
		c.note(item.Message)
	case "web_search": // the vendor runs it within the model call, and names its query only at the end
		if c.main.alive(); completed {
			c.tool(item, completed)
		}
	case "command_execution", "mcp_tool_call", "collab_tool_call", "file_change":
		c.tool(item, completed)
	default: // reasoning, a plan, or a kind that is new
		c.main.alive()
	}
}

func (c *codex) tool(item codexItem, completed bool) {
	id, tool := fmt.Sprint(c.runs, item.ID), strings.TrimPrefix(item.Server+"."+cmp.Or(item.Tool, item.Type), ".")
	if c.main.call(id) == nil {
		c.catchUp() // keeps the calls in their order
		c.goesOn()
		c.main.called(call{
			id: id, tool: tool, arguments: item.arguments(),
			edits: item.Type == "file_change", shell: item.Type == "command_execution",
		})
	}
	if !completed {
		return
	}
	// Nobody is there to approve a change that the sandbox forbids, so it fails.
	failed, open := item.Status == "failed" || item.Status == "declined", c.main.call(id)
	if item.Status == "declined" || failed && (open.edits || strings.Contains(item.Output, readOnly)) {
		open.denied = true
		c.denied(tool)
	}
	c.main.returned(resultReport(id, item.Output+string(item.Result)+string(item.Error)+string(item.States), failed))
}

// arguments is nil for a file change, which names only its paths, so that two cannot be compared.
func (item codexItem) arguments() json.RawMessage {
	var arguments []byte
	switch {
	case item.Type == "command_execution":
		return item.Command
	case item.Type == "mcp_tool_call":
		return item.Arguments
	case item.Type == "collab_tool_call":
		arguments, _ = json.Marshal([]any{item.Prompt, item.Receivers}) // it came from JSON
	case item.Type == "web_search" && item.Query != "":
		arguments, _ = json.Marshal([]any{item.Query, item.Action})
	}
	return arguments
}

package stream

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// codexRecord is a line of a session file. The files have what the stream lacks: each call's usage and model as it
// happens, what the sub-agents do, and the commands that the sandbox has refused at once.
type codexRecord struct {
	Type      string
	Timestamp time.Time
	Payload   struct {
		Type   string
		Thread string `json:"thread_id"`
		Model  string
		Usage  codexUsage

		Name                     string
		Call                     string `json:"call_id"`
		Arguments, Input, Output json.RawMessage
		Item                     struct{ ID string }
	}
}

// readOnly is how a write fails that the sandbox forbids.
const readOnly = "Read-only file system"

// commandHeader is what Codex puts before a command's output. It differs each time.
var commandHeader = regexp.MustCompile(`\AChunk ID: .*\nWall time: .*\n(Process exited with code [1-9])?`)

// record skips what earlier runs of a resumed thread have recorded.
func (c *codex) record(path string, line []byte) {
	record, _ := decode[codexRecord](line)
	switch p := record.Payload; {
	case record.Timestamp.Before(c.startedAt):
	case record.Type == "token_usage_record":
		if strings.Contains(path, p.Thread) { // a sub-agent's file may begin with a copy of its parent's
			c.counted = true
			cmp.Or(c.launched(path), c.main).used(p.Model, p.Usage.usage(), fleet.Usage{})
		}
	case strings.Contains(path, c.session.thread):
		c.mainRecord(record)
	default:
		c.subAgentRecord(path, record)
	}
}

func (c *codex) mainRecord(record codexRecord) {
	p := record.Payload
	i := slices.IndexFunc(c.unshown, func(open call) bool { return open.id == cmp.Or(p.Call, p.Item.ID) })
	switch {
	case p.Type == "function_call" && p.Name == "exec_command" && len(p.Arguments) <= activity.MaxText:
		next := call{id: p.Call, tool: "command_execution", arguments: record.call().arguments, denied: true}
		c.unshown = append(c.unshown[max(0, len(c.unshown)+1-maxOpen):], next)
	case i >= 0:
		hidden := c.unshown[i]
		c.unshown = slices.Delete(c.unshown, i, i+1)
		if result := record.result(); result.Outcome == activity.OutcomeError && strings.Contains(*result.Text, readOnly) {
			c.main.called(hidden)
			c.denied(hidden.tool)
			c.main.returned(result)
		}
	}
}

func (c *codex) subAgentRecord(path string, record codexRecord) {
	t := c.launched(path)
	switch kind := record.Payload.Type; {
	case kind == "task_started":
		c.subAgent(path)
	case t == nil:
	case kind == "function_call" || kind == "custom_tool_call":
		t.called(record.call())
	case kind == "function_call_output" || kind == "custom_tool_call_output":
		t.returned(record.result())
	case kind == "task_complete":
		t.end(activity.OutcomeOK)
	case kind == "turn_aborted":
		t.end(activity.OutcomeAborted)
	}
}

func (r codexRecord) call() call {
	p := r.Payload
	next := call{id: p.Call, tool: p.Name, arguments: p.Input, edits: p.Name == "apply_patch"}
	if arguments := []byte(textOf(p.Arguments)); json.Valid(arguments) {
		next.arguments = arguments
	}
	return next
}

func (r codexRecord) result() activity.Report {
	text := textOf(r.Payload.Output)
	header := commandHeader.FindStringSubmatch(text)
	if header == nil {
		return resultReport(r.Payload.Call, text, false)
	}
	return resultReport(r.Payload.Call, text[len(header[0]):], header[1] != "")
}

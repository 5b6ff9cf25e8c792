package stream

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

func claudeFormat() Format {
	return Format{
		Name: "claude", Command: "claude -p --output-format stream-json --verbose", Hooks: true, complete: completeClaude,
		// Variables, unlike flags, also reach a CLI inside a script.
		Env: []string{
			"CLAUDE_CODE_INCLUDE_PARTIAL_MESSAGES=1", "CLAUDE_CODE_FORWARD_SUBAGENT_TEXT=1",
			"CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS=0", // or it would end background work by itself
		},
		newReader: func(run *Run) reader { return &claude{Run: run} },
		opens: func(line []byte) bool {
			event, _ := decode[claudeEvent](line)
			return event.Type == "system" && event.Session != ""
		},
	}
}

// claude reads Claude Code's stream, whose events are the SDKMessage of its Agent SDK.
type claude struct {
	*Run
	ledger claudeLedger
	asked  bool // a model has answered

	errorKind string // of the main agent's last model call
	resetsAt  int64  // of a limit that the vendor has named

	background bool          // commands or sub-agents run there
	longest    time.Duration // that a command may run there
	rests      int           // how often the main agent has waited for them
}

// backgroundWork is the tool that the main agent is in while it only waits for the background.
const backgroundWork = "background work"

type claudeEvent struct {
	Type, Subtype string
	Session       string `json:"session_id"`
	Parent        string `json:"parent_tool_use_id"`
	Message       claudeMessage
	Error         string // a kind, such as rate_limit
	Event         struct {
		Type    string
		Message claudeMessage
		Usage   claudeUsage
		Delta   struct {
			Text, Thinking string
			Stop           string `json:"stop_reason"`
		}
	}

	claudeRetry
	SubAgentRetry *claudeRetry `json:"subagent_retry"`
	Limit         struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`

	claudeDenial
	Task     string `json:"task_id"`
	TaskType string `json:"task_type"`
	Status   string
	Ambient  bool
	Tasks    list[claudeTask]
}

// claudeTask is work in the background. An ambient one is Claude Code's own housekeeping.
type claudeTask struct{ Ambient bool }

type claudeRetry struct {
	Agent      string  `json:"agent_id"`
	Kind       string  `json:"error_category"`
	HTTPStatus int     `json:"error_status"`
	Delay      float64 `json:"retry_delay_ms"`
	UsageLimit struct {
		ResetsAt int64 `json:"resets_at"`
	} `json:"usage_limit"`
}

type claudeDenial struct {
	Tool string `json:"tool_name"`
	Call string `json:"tool_use_id"`
}

type claudeMessage struct {
	ID, Model string
	Stop      string `json:"stop_reason"`
	Content   list[claudeBlock]
	Usage     claudeUsage
}

type claudeBlock struct {
	Type, Text, ID, Name string
	Input, Content       json.RawMessage
	Call                 string `json:"tool_use_id"`
	Failed               bool   `json:"is_error"`
}

// read skips the events that show no work: a tool's ticking clock, the beginning of a request, hooks, notices and settings.
func (c *claude) read(line []byte) {
	event, _ := decode[claudeEvent](line)
	switch event.Type {
	case "system":
		c.system(event)
	case "stream_event":
		c.partial(event)
	case "assistant":
		c.assistant(event)
	case "user":
		c.results(event)
	case "tool_progress":
		if retry := event.SubAgentRetry; retry != nil {
			c.retry(cmp.Or(c.byAgent(retry.Agent), c.main), *retry)
		}
	case "rate_limit_event":
		c.resetsAt = 0
		if event.Limit.Status == "rejected" {
			c.resetsAt = event.Limit.ResetsAt
		}
	case "result":
		result, _ := decode[claudeResult](line)
		c.end(result)
	}
}

func (c *claude) catchUp() {}

func (c *claude) system(event claudeEvent) {
	switch event.Subtype {
	case "init": // of each later prompt too
		c.ledger.enter(event.Session)
		c.wake()
	case "thinking_tokens", "compact_boundary":
		c.main.alive()
	case "api_retry":
		event.Kind = event.Error
		c.retry(c.main, event.claudeRetry)
	case "permission_denied":
		c.deny(event.claudeDenial)
	case "background_tasks_changed":
		if c.background = slices.Contains(event.Tasks, claudeTask{}); !c.background {
			c.stopResting()
		}
	case "task_started":
		if event.TaskType == "local_agent" && event.Call != "" && !event.Ambient {
			c.turnOf(event.Call, event.Task)
		}
	case "task_progress":
		cmp.Or(c.byAgent(event.Task), c.main).alive()
	case "task_notification":
		outcomes := map[string]string{"completed": activity.OutcomeOK, "failed": activity.OutcomeError}
		c.byAgent(event.Task).end(cmp.Or(outcomes[event.Status], activity.OutcomeAborted))
	}
}

func (c *claude) byAgent(id string) *turn {
	return c.find(func(t *turn) bool { return id != "" && t.agent == id })
}

// turnOf returns the turn that an event belongs to. A sub-agent that is resumed keeps its id, under another call.
func (c *claude) turnOf(launchedBy, agent string) *turn {
	t := c.byAgent(agent)
	if t == nil {
		t = c.subAgent(launchedBy)
	}
	if t != c.main {
		t.agent = cmp.Or(t.agent, agent)
	}
	return t
}

// partial reads a model's reply as it comes. A reply that only begins is no sign of life, since each retry has that.
func (c *claude) partial(event claudeEvent) {
	t, part := c.turnOf(event.Parent, event.Agent), event.Event
	switch part.Type {
	case "message_start":
		c.ledger.begin(t, part.Message)
	case "content_block_delta":
		c.replies(t)
		t.streams = true
		c.ledger.count(t, claudeUsage{})
		t.said(part.Delta.Text + part.Delta.Thinking) // a tool's arguments may well repeat themselves
	case "message_delta":
		c.ledger.count(t, part.Usage)
		if t == c.main && part.Delta.Stop == "end_turn" {
			c.rest()
		}
	}
}

func (c *claude) assistant(event claudeEvent) {
	t := c.turnOf(event.Parent, event.Agent)
	if event.Error != "" { // only the result says whether the run ends on it
		if t == c.main {
			c.errorKind = event.Error
		}
		return
	}
	if event.Message.Model != "<synthetic>" {
		c.replies(t)
	}
	c.ledger.begin(t, event.Message)
	c.ledger.count(t, event.Message.Usage)
	for _, block := range event.Message.Content {
		switch {
		case block.Type == "tool_use":
			next := claudeCall(block.ID, block.Name, block.Input)
			c.longest = max(c.longest, next.timeout)
			t.called(next)
		case !t.streams:
			t.said(block.Text)
		}
		if t == c.main {
			c.note(block.Text)
		}
	}
}

func (c *claude) replies(t *turn) {
	if c.asked = true; t == c.main {
		c.wake()
	}
}

func (c *claude) results(event claudeEvent) {
	for _, block := range event.Message.Content {
		if block.Type != "tool_result" {
			continue
		}
		result := resultReport(block.Call, textOf(block.Content), block.Failed)
		// A sub-agent with an id may go on in the background, and has an event for its end.
		c.find(func(t *turn) bool { return t.launchedBy == block.Call && t.agent == "" }).end(result.Outcome)
		cmp.Or(c.find(func(t *turn) bool { return t.call(block.Call) != nil }), c.main).returned(result)
	}
}

// retry takes the pause as the vendor's own only after a 429, which comes with one. Otherwise it is the CLI's backoff.
func (c *claude) retry(t *turn, retry claudeRetry) {
	pause := milliseconds(retry.Delay)
	e := vendorError{status: retry.HTTPStatus, kind: retry.Kind, retryAfter: until(retry.UsageLimit.ResetsAt)}
	if e.status == http.StatusTooManyRequests {
		e.retryAfter = cmp.Or(e.retryAfter, pause)
	}
	c.retrying(t, e, pause)
}

func (c *claude) deny(denial claudeDenial) {
	c.denied(denial.Tool)
	for _, t := range c.turns() {
		if open := t.call(denial.Call); open != nil {
			open.denied = true
		}
	}
}

// rest puts the main agent in a tool call while only the background works.
func (c *claude) rest() {
	if c.background && len(c.main.calls) == 0 {
		c.rests++
		c.main.called(call{id: c.restID(), tool: backgroundWork, timeout: c.longest})
	}
}

func (c *claude) restID() string { return fmt.Sprint(backgroundWork, c.rests) }

func (c *claude) stopResting() {
	if c.main.call(c.restID()) != nil {
		c.main.returned(activity.Report{Call: c.restID()})
	}
}

func (c *claude) wake() {
	c.errorKind = ""
	c.stopResting()
	c.goesOn()
}

// claudeResult ends one prompt. Work in the background brings another prompt when it is done.
type claudeResult struct {
	Subtype    string
	Failed     bool `json:"is_error"`
	Result     json.RawMessage
	Structured json.RawMessage `json:"structured_output"`
	Errors     list[string]
	Status     int                `json:"api_error_status"`
	Reason     string             `json:"terminal_reason"`
	Turns      *int               `json:"num_turns"`
	Denials    list[claudeDenial] `json:"permission_denials"`
	claudeTotals
}

func (c *claude) end(result claudeResult) {
	c.asked = c.ledger.settle(c.main, result.claudeTotals) || c.asked
	for _, denial := range result.Denials {
		c.deny(denial)
	}
	text, _ := decode[string](result.Result)
	switch {
	case result.Subtype == "error_max_turns" || result.Subtype == "error_max_budget_usd":
		c.failed(cmp.Or(strings.Join(result.Errors, "; "), result.Subtype))
		c.outcome.Permanent = true
	case result.Failed || strings.HasPrefix(result.Subtype, "error"):
		text = cmp.Or(text, strings.Join(result.Errors, "; "), result.Subtype)
		c.failedOn(vendorError{status: result.Status, kind: c.errorKind, text: text, retryAfter: until(c.resetsAt)})
	case result.Turns != nil && *result.Turns == 0 && !c.asked:
		c.failed("no model was asked, as when a task begins with a slash: " + text)
	case !slices.Contains([]string{"", "completed", "stop_hook_prevented"}, result.Reason):
		c.failed("it stopped before the model had finished: " + label(result.Reason))
	default:
		c.answered(result.Result)
		if len(result.Structured) > 0 && string(result.Structured) != "null" {
			c.outcome.Answer = string(result.Structured)
		}
		c.succeeded()
		if c.background {
			c.outcome.Finished, c.outcome.Error = false, "it ended before its background work had"
			c.rest()
		}
	}
}

// claudeCall leaves out a shell command's description, which a model that loops words anew each time.
func claudeCall(id, tool string, input json.RawMessage) call {
	c := call{id: id, tool: tool, arguments: input, edits: slices.Contains([]string{"Edit", "Write", "NotebookEdit"}, tool)}
	shell, _ := decode[struct {
		Command json.RawMessage
		Timeout float64
	}](input)
	if (tool == "Bash" || tool == "PowerShell") && shell.Command != nil {
		c.shell, c.arguments, c.timeout = true, shell.Command, milliseconds(shell.Timeout)
	}
	return c
}

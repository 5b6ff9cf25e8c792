package stream

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func claude() Format {
	return Format{Name: "claude", Command: "claude -p --output-format stream-json --verbose", read: readClaude,
		opens: func(line []byte) bool {
			event, _ := decode[claudeEvent](line)
			return event.Type == "system" && event.Session != ""
		}}
}

type claudeEvent struct {
	Type, Subtype string
	Session       string `json:"session_id"`
	Error         string // a kind, such as rate_limit
	Message       struct {
		ID      string
		Content []claudeBlock
		Usage   claudeUsage
	}
	RetryDelay float64 `json:"retry_delay_ms"`
	Limit      struct {
		Status   string
		ResetsAt int64
	} `json:"rate_limit_info"`
	Tool string `json:"tool_name"`

	Failed     bool `json:"is_error"`
	Result     json.RawMessage
	Structured json.RawMessage `json:"structured_output"`
	Errors     []string
	Usage      claudeUsage
	Denials    []claudeEvent `json:"permission_denials"`
}

type claudeBlock struct {
	Type, Text, ID, Name string
	Input, Content       json.RawMessage
	Call                 string `json:"tool_use_id"`
	Failed               bool   `json:"is_error"`
}

type claudeUsage struct {
	In      int64 `json:"input_tokens"`
	Cached  int64 `json:"cache_read_input_tokens"`
	Caching int64 `json:"cache_creation_input_tokens"`
	Out     int64 `json:"output_tokens"`
}

func (u claudeUsage) tokens() int64 { return u.In + u.Cached + u.Caching + u.Out }

func readClaude(run *Run, line []byte) {
	switch event, _ := decode[claudeEvent](line); {
	case event.Type == "stream_event",
		event.Subtype == "thinking_tokens", event.Subtype == "task_progress", event.Subtype == "compact_boundary":
		run.alive()
	case event.Subtype == "init": // of a later run too
		run.goesOn()
	case event.Type == "rate_limit_event":
		run.resetAt = time.Time{}
		if event.Limit.Status == "rejected" {
			run.resetAt = time.Unix(event.Limit.ResetsAt, 0)
		}
	case event.Subtype == "api_retry":
		pause := milliseconds(event.RetryDelay)
		run.retrying("[retrying after "+label(event.Error)+"]", Refusal{claudeReason(event.Error), pause}, pause)
	case event.Subtype == "permission_denied":
		run.denied(event.Tool)
	case event.Type == "assistant" && event.Error != "": // only the result says whether the run ends on it
		run.outcome.Refusal = Refusal{Reason: claudeReason(event.Error)}
	case event.Type == "assistant":
		run.goesOn()
		run.used(event.Message.ID, event.Message.Usage.tokens())
		fallthrough
	case event.Type == "user":
		for _, block := range event.Message.Content {
			block.read(run, event.Type)
		}
	case event.Type == "result":
		event.end(run)
	}
}

func (b claudeBlock) read(run *Run, from string) {
	switch {
	case b.Type == "tool_use":
		arguments, timeout := claudeArguments(b.Input)
		run.called(b.ID, b.Name, arguments, timeout)
	case b.Type == "tool_result":
		run.returned(b.Call, b.Content, b.Failed)
	case from == "assistant":
		run.said(b.Text)
	}
}

func (e claudeEvent) end(run *Run) {
	run.usedInAll(e.Usage.tokens())
	for _, denial := range e.Denials {
		run.denied(denial.Tool)
	}
	if e.Failed || strings.HasPrefix(e.Subtype, "error") {
		text, _ := decode[string](e.Result)
		refusal := run.outcome.Refusal
		refusal.RetryAfter = cmp.Or(believed(time.Until(run.resetAt)), retryTime(text, time.Now()))
		run.failed(cmp.Or(text, strings.Join(e.Errors, "; "), e.Subtype), refusal)
		return
	}
	run.answered(e.Result)
	if len(e.Structured) > 0 && string(e.Structured) != "null" {
		run.outcome.Answer = string(e.Structured)
	}
	run.succeeded()
}

// claudeArguments leaves out a shell command's description, which a model that loops words anew each time.
func claudeArguments(input json.RawMessage) (arguments []byte, timeout time.Duration) {
	members, _ := decode[map[string]json.RawMessage](input)
	if members["command"] == nil {
		return input, 0
	}
	limit, _ := decode[float64](members["timeout"])
	return members["command"], milliseconds(limit)
}

func claudeReason(kind string) fleet.Reason {
	return map[string]fleet.Reason{
		"rate_limit":            fleet.ReasonRateLimit,
		"billing_error":         fleet.ReasonOutOfCredits,
		"account_on_hold":       fleet.ReasonOrgDisabled,
		"oauth_org_not_allowed": fleet.ReasonOrgDisabled,
		"authentication_failed": fleet.ReasonAgentError,
	}[kind]
}

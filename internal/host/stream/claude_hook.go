package stream

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// Hook is what Claude Code hands to a hook: the HookInput of its Agent SDK.
type Hook struct {
	hookCall
	Name    string         `json:"hook_event_name"`
	Session string         `json:"session_id"`
	Agent   string         `json:"agent_id"` // of a sub-agent
	Calls   list[hookCall] `json:"tool_calls"`

	Error       string // a tool's text, or the kind of a vendor's
	Details     string `json:"error_details"`
	Said        string `json:"last_assistant_message"`
	Interrupted bool   `json:"is_interrupt"`

	Server     string         `json:"mcp_server_name"`
	Background list[struct{}] `json:"background_tasks"`
	Transcript string         `json:"transcript_path"`
}

type hookCall struct {
	ID       string          `json:"tool_use_id"`
	Tool     string          `json:"tool_name"`
	Input    json.RawMessage `json:"tool_input"`
	Response json.RawMessage `json:"tool_response"`
}

// ReadHook reads a hook's input. One that is not known has no reports.
func ReadHook(input []byte) Hook {
	hook, _ := decode[Hook](input)
	return hook
}

// Turn returns the id of the event's turn. A session's turns all have the session's id, and a sub-agent's its own.
func (h Hook) Turn() string { return cmp.Or(h.Agent, h.Session) }

// Reports returns what the event tells.
func (h Hook) Reports() []activity.Report {
	reports := h.ownReports()
	for i := range reports {
		reports[i].Turn = h.Turn()
		if h.Agent != "" {
			reports[i].Parent = h.Session
		}
	}
	if h.Agent == "" {
		reports = append(h.backgroundReports(), reports...)
	}
	for i := range reports {
		reports[i].Hook = true
	}
	return reports
}

func (h Hook) ownReports() (reports []activity.Report) {
	thinking := activity.Report{Event: activity.EventModel}
	end := func(outcome string) []activity.Report {
		return append(h.usage(), activity.Report{Event: activity.EventEnd, Outcome: outcome})
	}
	switch h.Name {
	case "UserPromptSubmit", "SubagentStart":
		return []activity.Report{{Event: activity.EventStart}, thinking}
	case "PreToolUse":
		reports = append(reports, claudeCall(h.ID, h.Tool, h.Input).report())
		if h.Tool == "AskUserQuestion" {
			wait := activity.Report{Event: activity.EventWait, Call: label(h.ID), For: "the answer to a question"}
			reports = append(reports, wait)
		}
		return reports
	case "PermissionRequest":
		return []activity.Report{{Event: activity.EventWait, For: "permission to use " + label(h.Tool)}}
	case "Elicitation":
		return []activity.Report{{Event: activity.EventWait, For: "the answer to a question of " + label(h.Server)}}
	case "PostToolUse":
		return []activity.Report{resultReport(h.ID, textOf(h.Response), false), thinking}
	case "PostToolUseFailure":
		if h.Interrupted {
			return end(activity.OutcomeAborted)
		}
		return []activity.Report{resultReport(h.ID, h.Error, true), thinking}
	case "PostToolBatch": // only this ends a call that was not allowed to run
		for _, call := range h.Calls {
			reports = append(reports, resultReport(call.ID, textOf(call.Response), true))
		}
		return append(append(reports, h.usage()...), thinking)
	case "Stop", "SubagentStop":
		return end(activity.OutcomeOK)
	case "Interrupt":
		return end(activity.OutcomeAborted)
	case "SessionEnd":
		return []activity.Report{{Event: activity.EventEnd, Outcome: activity.OutcomeAborted}}
	case "StopFailure":
		words := vendorError{kind: h.Error, text: cmp.Or(h.Said, h.Details)}.words()
		why := limits.Cut(secret.Mask(words), activity.MaxError)
		return append(h.usage(), activity.Report{Event: activity.EventEnd, Outcome: activity.OutcomeError, Error: why})
	}
	return nil
}

// backgroundReports keep a turn of its own open from a stop with work in the background until the session goes on.
// It is a wait, since a server that a person has started there may run for days.
func (h Hook) backgroundReports() []activity.Report {
	turn := h.Session + ".background"
	switch {
	case h.Name == "Stop" && len(h.Background) > 0:
		return []activity.Report{{Turn: turn, Event: activity.EventWait, For: "its " + backgroundWork}}
	case h.Name == "Stop" || h.Name == "UserPromptSubmit" || h.Name == "SessionEnd":
		return []activity.Report{{Turn: turn, Event: activity.EventEnd, Outcome: activity.OutcomeOK}}
	}
	return nil
}

// HookAnswer is what a hook prints. The zero value lets the session go on.
type HookAnswer map[string]any

// Stop returns the answer that ends the event's turn, and keeps a tool from running.
func (h Hook) Stop(reason string) HookAnswer {
	reason = "lubdub stopped this turn: " + reason
	answer := HookAnswer{"continue": false, "stopReason": reason}
	if h.Name == "PreToolUse" {
		answer["hookSpecificOutput"] = HookAnswer{
			"hookEventName": h.Name, "permissionDecision": "deny", "permissionDecisionReason": reason,
		}
	}
	return answer
}

// Nudge returns the answer that puts a text before the model, after the results of its tools.
func (h Hook) Nudge(text string) HookAnswer {
	if text == "" || !strings.HasPrefix(h.Name, "PostTool") {
		return nil
	}
	return HookAnswer{"hookSpecificOutput": HookAnswer{"hookEventName": h.Name, "additionalContext": text}}
}

// Brief returns the hook without its texts, which is all that [Run.Nudge] needs.
func (h Hook) Brief() Hook {
	brief := Hook{Name: h.Name, Agent: h.Agent}
	for _, call := range h.Calls {
		brief.Calls = append(brief.Calls, hookCall{ID: label(call.ID)})
	}
	return brief
}

// Nudge returns the nudge, if there is one, for the turn whose tools a PostToolBatch hook has the results of.
// The stream tells of those results, so it waits a moment for that to be read.
func (r *Run) Nudge(h Hook) string {
	const patience, pause = 500 * time.Millisecond, 2 * time.Millisecond
	for waited := time.Duration(0); len(h.Calls) > 0 && waited < patience; waited += pause {
		if t := r.afterResults(h); t != nil {
			return t.Nudge()
		}
		time.Sleep(pause)
	}
	return ""
}

func (r *Run) afterResults(h Hook) *turn {
	r.mu.Lock()
	defer r.mu.Unlock()
	if slices.ContainsFunc(h.Calls, func(c hookCall) bool { return !slices.Contains(r.returned, label(c.ID)) }) {
		return nil
	}
	return cmp.Or(r.find(func(t *turn) bool { return t.agent == h.Agent }), r.main)
}

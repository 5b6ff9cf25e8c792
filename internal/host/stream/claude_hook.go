package stream

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

type hookCall struct {
	ID       string          `json:"tool_use_id"`
	Tool     string          `json:"tool_name"`
	Input    json.RawMessage `json:"tool_input"`
	Response json.RawMessage `json:"tool_response"`
}

type hookEvent struct {
	hookCall
	Name    string     `json:"hook_event_name"`
	Session string     `json:"session_id"`
	Calls   []hookCall `json:"tool_calls"`
	Error   string     // a tool's text, or the kind of a vendor's
	Said    string     `json:"last_assistant_message"`
}

// ClaudeHook returns the reports for what Claude Code hands to a hook.
// A session's turns all have the session's id. An event that is not known has no reports.
func ClaudeHook(payload []byte) []activity.Report {
	event, _ := decode[hookEvent](payload)
	reports := event.reports()
	for i := range reports {
		reports[i].Turn, reports[i].Hook = event.Session, true
	}
	return reports
}

func (e hookEvent) reports() (reports []activity.Report) {
	thinking := activity.Report{Event: activity.EventModel}
	switch e.Name {
	case "UserPromptSubmit":
		return []activity.Report{{Event: activity.EventStart}, thinking}
	case "PreToolUse":
		arguments, timeout := claudeArguments(e.Input)
		reports = append(reports, toolReport(e.ID, e.Tool, arguments, timeout))
		if e.Tool == "AskUserQuestion" {
			reports = append(reports, activity.Report{Event: activity.EventWait, For: "the answer to a question"})
		}
		return reports
	case "PermissionRequest":
		return []activity.Report{{Event: activity.EventWait, For: "permission to use " + label(e.Tool)}}
	case "PostToolUse":
		return []activity.Report{resultReport(e.ID, e.Response, false), thinking}
	case "PostToolUseFailure":
		return []activity.Report{resultReport(e.ID, []byte(e.Error), true), thinking}
	case "PostToolBatch": // only this ends a call that was not allowed to run
		for _, call := range e.Calls {
			reports = append(reports, resultReport(call.ID, call.Response, true))
		}
		return append(reports, thinking)
	case "Stop":
		return []activity.Report{{Event: activity.EventEnd, Outcome: activity.OutcomeOK}}
	case "SessionEnd":
		return []activity.Report{{Event: activity.EventEnd, Outcome: activity.OutcomeAborted}}
	case "StopFailure":
		if reason := claudeReason(e.Error); reason != "" {
			reports = append(reports, Refusal{reason, retryTime(e.Said, time.Now())}.report())
		}
		why := limits.Cut(secret.Mask(cmp.Or(e.Said, e.Error)), activity.MaxError)
		return append(reports, activity.Report{Event: activity.EventEnd, Outcome: activity.OutcomeError, Error: why})
	}
	return nil
}

package stream

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// turn is the main agent of a Run, or a sub-agent.
type turn struct {
	Reporter
	run   *Run
	calls []call // that are open
	// streams says that its model's words have been seen as they came.
	streams bool
	// A sub-agent is known by the call that launched it or by its file, and perhaps by an id of its own.
	launchedBy, agent string
}

// call is a call of a tool.
type call struct {
	id, tool  string
	arguments json.RawMessage // with none, it is never a repeat
	timeout   time.Duration
	// edits means that the tool changes files, and shell that it may.
	edits, shell bool
	denied       bool
}

func (r *Run) newTurn(reporter Reporter) *turn {
	t := &turn{Reporter: reporter, run: r}
	t.think()
	return t
}

// launched returns a sub-agent's turn, or nil. With no call it is the main agent's.
func (r *Run) launched(by string) *turn {
	return r.find(func(t *turn) bool { return t.launchedBy == by })
}

// subAgent returns the turn that a call has launched, and begins it if need be. With no call it is the main agent's.
func (r *Run) subAgent(launchedBy string) *turn {
	if known := r.launched(launchedBy); known != nil || len(r.subs) == maxOpen {
		return cmp.Or(known, r.main)
	}
	parent := cmp.Or(r.find(func(t *turn) bool { return t.call(launchedBy) != nil }), r.main)
	t := r.newTurn(r.setup.Begin(parent.ID()))
	t.launchedBy, r.subs = launchedBy, append(r.subs, t)
	return t
}

// end ends a sub-agent's turn.
func (t *turn) end(outcome string) {
	if t != nil && t != t.run.main {
		t.run.subs = slices.DeleteFunc(t.run.subs, func(other *turn) bool { return other == t })
		t.End(activity.Report{Outcome: outcome})
	}
}

// think stands for a call to the model. No stream shows where each begins.
func (t *turn) think() {
	t.run.busyLooks = 0
	unseen := t.run.setup.Received == nil && !t.streams
	t.Send(activity.Report{Event: activity.EventModel, Model: t.run.setup.Model, Unseen: unseen})
}

func (t *turn) alive() { t.Send(activity.Report{Event: activity.EventOutput}) }

// said takes new words of the model's.
func (t *turn) said(text string) { t.Send(activity.Report{Event: activity.EventOutput, Text: &text}) }

// used reports usage that has not been counted yet.
func (t *turn) used(model string, usage, reprices fleet.Usage) {
	if usage != (fleet.Usage{}) {
		t.run.charges++
		t.Send(usageReport("usage "+strconv.Itoa(t.run.charges), cmp.Or(model, t.run.setup.Model), usage, reprices))
	}
}

func (t *turn) call(id string) *call {
	if i := slices.IndexFunc(t.calls, func(c call) bool { return c.id == label(id) }); i >= 0 {
		return &t.calls[i]
	}
	return nil
}

func (t *turn) called(c call) {
	c.timeout = max(c.timeout, t.run.setup.ToolAllowance)
	t.Send(c.report())
	t.run.note("[" + label(c.tool) + "]")
	c.id, c.tool, c.arguments = label(c.id), label(c.tool), nil
	t.calls = append(t.calls[max(0, len(t.calls)+1-maxOpen):], c)
}

func (t *turn) returned(result activity.Report) {
	r := t.run
	if c := t.call(result.Call); c != nil && c.tool != backgroundWork {
		r.access.note(*c, result.Outcome == activity.OutcomeOK)
	}
	result.Event = activity.EventResult
	t.calls = slices.DeleteFunc(t.calls, func(c call) bool { return c.id == result.Call })
	r.returned = append(r.returned[max(0, len(r.returned)+1-maxOpen):], result.Call)
	t.Send(result)
	t.think()
}

func (c call) report() activity.Report {
	return activity.Report{
		Event: activity.EventTool, Call: label(c.id), Tool: label(c.tool),
		Arguments: c.arguments, ExpectSeconds: c.timeout.Seconds(),
	}
}

func resultReport(id, text string, failed bool) activity.Report {
	report := activity.Report{Event: activity.EventResult, Call: label(id), Text: &text, Outcome: activity.OutcomeOK}
	if failed {
		report.Outcome = activity.OutcomeError
	}
	return report
}

func label(text string) string { return limits.Cut(text, limits.MaxName) }

func milliseconds(count float64) time.Duration {
	return refusal.Believed(time.Duration(min(max(count, 0), 1e12) * float64(time.Millisecond)))
}

func until(unixSeconds int64) time.Duration {
	return refusal.Believed(time.Until(time.Unix(unixSeconds, 0)))
}

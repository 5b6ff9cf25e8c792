package heartbeat

import (
	"cmp"
	"encoding/json"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Turn takes the reports of one turn. Each is a sign of life, and none waits. It is safe for concurrent use.
type Turn struct {
	reporter *agentapi.Turn
	calls    atomic.Int64
	model    atomic.Pointer[string] // that it called last
}

// ID returns the id by which an operator can abort the turn.
func (t *Turn) ID() string { return t.reporter.ID() }

// Output reports a sign of life.
func (t *Turn) Output() { t.reporter.Send(activity.Report{Event: activity.EventOutput}) }

// Text reports the next part of what a model streams. It is a sign of life, unless the text keeps repeating itself.
// Only hashes of it are kept.
func (t *Turn) Text(part string) {
	t.reporter.Send(activity.Report{Event: activity.EventOutput, Text: &part})
}

// Nudge returns, once, what to tell the model if the turn has been repeating itself, and otherwise "".
// Ask after a tool's result, and add the text to the next prompt. It waits at most a second for a sidecar.
func (t *Turn) Nudge() string { return t.reporter.Nudge() }

// Model reports that a call to a model begins. The turn may then be silent for the agent's model_expect.
// It waits at most a second for a sidecar, so that under a brake or a spent budget the turn's context ends before the call.
func (t *Turn) Model(name string) Call {
	defer t.reporter.Flush()
	t.model.Store(&name)
	return t.begin(activity.Report{Event: activity.EventModel, Model: name})
}

// Tool describes a call of a tool.
type Tool struct {
	Name string
	// Input is the call's arguments, as JSON or any other text, by which a loop is found. Only hashes of it are kept.
	Input string
	// Expect is how long the call may take, if that is longer than the agent's tool_expect.
	Expect time.Duration
}

// Tool reports that a call of a tool begins. Calls may overlap.
func (t *Turn) Tool(tool Tool) Call {
	arguments := json.RawMessage(tool.Input)
	if !json.Valid(arguments) {
		arguments, _ = json.Marshal(tool.Input) // a string always can be
	}
	return t.begin(activity.Report{
		Event: activity.EventTool, Tool: tool.Name, Arguments: arguments, ExpectSeconds: tool.Expect.Seconds(),
	})
}

// Wait reports that the turn waits for something, such as "approval", until end is called.
// A turn that waits is never aborted for being silent.
func (t *Turn) Wait(what string) (end func()) {
	call := t.begin(activity.Report{Event: activity.EventWait, For: what})
	return func() { call.End(Result{}) }
}

func (t *Turn) begin(report activity.Report) Call {
	report.Call = strconv.FormatInt(t.calls.Add(1), 10)
	t.reporter.Send(report)
	return Call{turn: t, id: report.Call, model: report.Model, isTool: report.Event == activity.EventTool}
}

func (t *Turn) lastModel() string { return *cmp.Or(t.model.Load(), new(string)) }

func (t *Turn) noteRefusals(err error, model string) {
	for _, f := range failuresIn(err) {
		if f.Reason != "" {
			t.reporter.Send(activity.Report{
				Event: activity.EventRefused, Reason: string(f.Reason), Model: cmp.Or(f.Model, model),
				RetryAfterSeconds: f.RetryAfter.Seconds(),
			})
		}
	}
}

// Call is a call to a model or a tool that has begun.
type Call struct {
	turn      *Turn
	id, model string
	isTool    bool
}

// Result is how a [Call] ended.
type Result struct {
	// Output is what a tool returned: calls with different outputs are no loop. Only hashes of it are kept.
	Output string
	// Usage is what a model call has used. Tokens is for a caller that knows only the sum.
	Usage  fleet.Usage
	Tokens int64
	// Err is why the call failed. A [Failure] with a Reason is a vendor's refusal.
	Err error
}

// End reports the call's result.
func (c Call) End(result Result) {
	report := activity.Report{
		Event: activity.EventResult, Call: c.id, Outcome: activity.OutcomeOK,
		Model: c.model, Usage: result.Usage, Tokens: result.Tokens,
	}
	if result.Err != nil {
		report.Outcome, result.Output = activity.OutcomeError, result.Output+result.Err.Error()
	}
	if c.isTool {
		report.Text = &result.Output
	}
	c.turn.reporter.Send(report)
	c.turn.noteRefusals(result.Err, c.model)
}

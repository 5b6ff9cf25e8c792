package stream

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
)

// The bounds of a Run's memory.
const (
	maxOpen   = 64 // calls of one turn, sub-agents, and members of a list
	maxDenied = 16
)

// Reporter takes the reports of one turn.
type Reporter interface {
	ID() string
	Send(activity.Report)
	End(activity.Report)
	Nudge() string
}

// Setup is what a Run needs of whoever runs the CLI.
type Setup struct {
	// Turn is the run's own, which the caller begins and ends. Begin begins that of a sub-agent.
	Turn  Reporter
	Begin func(parent string) Reporter
	// Transcript gets what a person would want to read, which leaves out the tools' arguments and results.
	Transcript io.Writer

	// Script means that the command is not the CLI itself.
	Script bool
	// Model is the fleet's name for the model, by which it cools. It may be empty.
	Model string
	// ToolAllowance is how long any tool may be quiet, if that is more than the policy says.
	ToolAllowance time.Duration
	// A vendor's wait of more than LongWait is not sat out: the Run fails, and calls GiveUp.
	LongWait time.Duration
	GiveUp   func()
	// Received returns how many bytes the CLI's open connections have had. It is nil where the system does not say.
	Received func() int64
}

// Run is one run of a command, as far as its stream has come. It is safe for concurrent use.
type Run struct {
	setup  Setup
	reader reader

	mu    sync.Mutex
	lines lines
	began bool // an event has come
	main  *turn
	subs  []*turn
	// returned has the ids of the latest calls that have ended.
	returned []string
	charges  int // numbers the reports of usage

	received, busyLooks int64
	quietUntil          time.Time // the CLI pauses before it asks its vendor again

	access  access
	outcome Outcome
	sealed  *Outcome // as it stood when the command was told to end
}

// access tells an agent that its permissions have stopped from one that has found another way. Both CLIs call either a success.
type access struct{ edited, deniedEdit, deniedLast bool }

func (a *access) note(c call, ok bool) {
	a.edited = a.edited || c.edits && ok
	foundAnotherWay := c.shell && ok
	a.deniedEdit = c.denied && c.edits || a.deniedEdit && !foundAnotherWay
	a.deniedLast = c.denied
}

func (a access) stopped() bool { return !a.edited && (a.deniedEdit || a.deniedLast) }

// Outcome is what a stream says of how its run ended.
type Outcome struct {
	// Finished means that the stream has said so, and that nothing goes on in the background.
	Finished bool
	// Error says why the run failed, if it did. With Permanent, another attempt would only do the same again.
	Error     string
	Permanent bool
	Refusal   refusal.Refusal

	Answer string
	// Unusable says why the answer cannot be had as it was given, if it cannot.
	Unusable string
	// Denied names the tools that the agent was not allowed to use.
	Denied []string
}

// Start returns a Run, which is in a call to its model.
func (f *Format) Start(setup Setup) *Run {
	r := &Run{setup: setup}
	r.main, r.lines.each = r.newTurn(setup.Turn), r.read
	r.reader = f.newReader(r)
	return r
}

// Write takes the next part of the stream. It never fails.
func (r *Run) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lines.Write(data)
}

func (r *Run) read(line []byte) {
	switch {
	case line == nil:
		r.skipped()
	case line[0] == '{' && json.Valid(line):
		r.began = true
		r.reader.read(line)
	default: // from a script around the CLI, perhaps
		r.main.alive()
		r.note(string(line))
	}
}

// Look takes note of what the stream does not show. Call it about once a second.
//
// Codex prints nothing while its model streams, and neither do Claude Code's sub-agents. The sign of that is bytes that
// keep arriving: more than a keep-alive has, and in more looks than a new connection takes.
func (r *Run) Look() {
	const keepAlive, looksForLife = 100, 3
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reader.catchUp()
	thinking := slices.DeleteFunc(r.turns(), func(t *turn) bool { return len(t.calls) > 0 })
	if r.setup.Received == nil || len(thinking) == 0 || r.outcome.Finished {
		return
	}
	before := r.received
	if r.received = r.setup.Received(); r.received-before > keepAlive {
		if r.busyLooks++; r.busyLooks >= looksForLife {
			for _, t := range thinking {
				t.alive()
			}
		}
	}
}

// End reads what is left, ends the sub-agents' turns, and sums the stream up.
func (r *Run) End() Outcome {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines.flush()
	r.reader.catchUp()
	for _, t := range slices.Backward(r.turns()) {
		t.end(activity.OutcomeAborted)
	}
	return r.standing()
}

// standing returns the outcome that counts.
func (r *Run) standing() Outcome { return *cmp.Or(r.sealed, &r.outcome) }

// Seal says that the command is being ended. What it prints from now on is no outcome of its work, though its usage counts.
func (r *Run) Seal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seal()
}

func (r *Run) seal() { r.sealed = cmp.Or(r.sealed, new(r.outcome)) }

// InModel reports whether the CLI has started, and waits for nothing but its model.
func (r *Run) InModel() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.began && !r.outcome.Finished && !r.inTool()
}

func (r *Run) inTool() bool { return r.find(func(t *turn) bool { return len(t.calls) > 0 }) != nil }

// Over reports whether the run's outcome stands, even if its command never exits.
// A success does not stand for a script, which may have work of its own to do after the CLI.
func (r *Run) Over() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome := r.standing()
	return outcome.Finished && (outcome.Error != "" || !r.setup.Script)
}

// Excused reports whether the run is in a tool call, or waits to ask its vendor again.
func (r *Run) Excused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Now().Before(r.quietUntil) || r.inTool()
}

func (r *Run) turns() []*turn { return append([]*turn{r.main}, r.subs...) }

func (r *Run) find(matches func(*turn) bool) *turn {
	turns := r.turns()
	if i := slices.IndexFunc(turns, matches); i >= 0 {
		return turns[i]
	}
	return nil
}

func (r *Run) note(text string) {
	if text = strings.TrimSpace(text); text != "" {
		_, _ = io.WriteString(r.setup.Transcript, text+"\n") // it is only for people
	}
}

// skipped guesses what an overlong line was: the result of a tool if one was running, and else the answer.
func (r *Run) skipped() {
	r.note("[an event of over 8 MiB was skipped]")
	for _, t := range slices.Backward(r.turns()) {
		if len(t.calls) > 0 {
			t.returned(activity.Report{Call: t.calls[len(t.calls)-1].id})
			return
		}
	}
	r.main.alive()
	r.outcome.Answer, r.outcome.Unusable = "", "is too large"
}

// goesOn forgets the trouble that the run has come through.
func (r *Run) goesOn() {
	r.outcome.Finished, r.outcome.Error, r.outcome.Permanent, r.outcome.Refusal = false, "", false, refusal.Refusal{}
	r.quietUntil = time.Time{}
}

// answered takes a JSON string as the answer so far.
func (r *Run) answered(text json.RawMessage) {
	r.goesOn()
	r.outcome.Answer, _ = decode[string](text)
	r.outcome.Unusable = ""
	if !input.IsText(text) {
		r.outcome.Unusable = "is not UTF-8"
	}
}

// denied notes that the agent may not use a tool.
func (r *Run) denied(tool string) {
	if tool = label(tool); !slices.Contains(r.outcome.Denied, tool) && len(r.outcome.Denied) < maxDenied {
		r.note("[refused permission to use " + tool + "]")
		r.outcome.Denied = append(r.outcome.Denied, tool)
	}
}

// succeeded takes the CLI's word that the run is done, unless the agent has only been stopped by its permissions.
func (r *Run) succeeded() {
	r.goesOn()
	r.outcome.Finished = true
	if r.access.stopped() {
		r.failed("the agent gave up without changing a file; give it the permissions that its tasks need")
	}
}

func (r *Run) failed(why string) {
	if why != r.outcome.Error {
		r.note(why)
	}
	r.outcome.Finished, r.outcome.Error, r.outcome.Refusal = true, cmp.Or(why, "it gave no reason"), refusal.Refusal{}
}

// vendorError is a model call that failed, in the words of its vendor or its CLI.
type vendorError struct {
	status     int
	kind, text string
	retryAfter time.Duration // if the vendor has named a time
}

func (e vendorError) words() string { return strings.Trim(e.kind+": "+e.text, ": ") }

func (e vendorError) refusal() refusal.Refusal {
	refused := refusal.Of(e.status, e.words(), time.Now())
	if refused.Reason != "" {
		refused.RetryAfter = cmp.Or(e.retryAfter, refused.RetryAfter)
	}
	return refused
}

func (e vendorError) report(model string) activity.Report {
	return activity.Report{
		Event: activity.EventRefused, Model: model, Status: e.status, Error: cmp.Or(e.words(), "no reason was given"),
		RetryAfterSeconds: e.retryAfter.Seconds(),
	}
}

// failedOn ends the run on an error that may be its vendor's.
func (r *Run) failedOn(e vendorError) {
	r.failed(cmp.Or(e.text, e.kind))
	if r.outcome.Refusal = e.refusal(); r.outcome.Refusal.Reason != "" {
		r.main.Send(e.report(r.setup.Model))
	}
}

// retrying is an error after which the CLI asks again by itself. A standby is of more use than a long pause.
func (r *Run) retrying(t *turn, e vendorError, pause time.Duration) {
	refused := e.refusal()
	if wait := max(pause, refused.RetryAfter); refused.Reason != "" && wait > r.setup.LongWait {
		e.retryAfter = wait
		r.failedOn(e)
		r.seal()
		r.setup.GiveUp()
		return
	}
	why := cmp.Or(e.text, e.kind)
	r.note("[retrying: " + label(why) + "]")
	r.busyLooks, r.quietUntil = 0, time.Now().Add(pause)
	t.Send(e.report(r.setup.Model))
	if t == r.main { // it stands, unless the run goes on
		r.outcome.Error, r.outcome.Refusal = why, refused
	}
}

package records

import (
	"cmp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// What a task keeps of its attempts. The first that failed is always among them, whole.
const (
	maxAttempts    = 32
	wholeAttempts  = 5 // the latest, whose traces are not shortened
	maxTraceError  = 4 << 10
	shortTraceText = 200
)

// Attempt is a claim that has ended. The json tags are the stored format.
type Attempt struct {
	Token   int64     `json:"token"`
	Agent   string    `json:"agent"`
	Outcome Outcome   `json:"outcome"`
	ByOwner bool      `json:"by_owner,omitempty"`
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
}

// Trace is what an attempt left behind. The json tags are the stored format.
type Trace struct {
	Instance string `json:"instance,omitempty"`
	Error    string `json:"error,omitempty"`
	Step     string `json:"step,omitempty"`
	Output   string `json:"output,omitempty"`
}

// noteAttempt records the end of the present claim.
func (tx *Tx) noteAttempt(t *Task, end Ending) {
	t.EndedAt = tx.Now
	t.Ended = append(slices.Clone(t.Ended), Attempt{
		Token: t.Token, Agent: t.ClaimedBy, Outcome: end.Outcome, ByOwner: end.ByOwner,
		Start: cmp.Or(t.ClaimedAt, tx.Now), End: tx.Now,
	})
	trace := t.presentTrace()
	trace.Error = limits.Ends(validText(end.Why), maxTraceError)
	t.Traces = with(t.Traces, t.Token, trace)
	t.boundAttempts()
}

func (t *Task) presentTrace() Trace {
	if !t.ClaimedHere() {
		return Trace{}
	}
	return Trace{Instance: t.Instance, Step: t.Step}
}

func (t *Task) boundAttempts() {
	firstFailure := slices.IndexFunc(t.Ended, func(a Attempt) bool { return a.Outcome != Returned })
	kept, traces := make([]Attempt, 0, maxAttempts), map[int64]Trace{}
	excess := len(t.Ended) - maxAttempts
	for i, attempt := range t.Ended {
		trace := t.Traces[attempt.Token]
		switch {
		case i == firstFailure || i >= len(t.Ended)-wholeAttempts:
		case excess > 0:
			excess--
			t.OmittedAttempts++
			continue
		default:
			trace.Error, trace.Step = limits.Ends(trace.Error, shortTraceText), limits.Cut(trace.Step, shortTraceText)
			trace.Output = ""
		}
		kept, traces[attempt.Token] = append(kept, attempt), trace
	}
	t.Ended, t.Traces = kept, traces
}

// NoteOutput puts what the owner has printed in t, for the owner's next write to store.
// Only owners move an output to its trace, so that a monitor can release a task without reading it.
func (t *Task) NoteOutput(output string) {
	if output == "" {
		return
	}
	if t.OutputToken != t.Token && t.Output != "" {
		trace := t.Traces[t.OutputToken]
		trace.Output = t.Output
		t.Traces = with(t.Traces, t.OutputToken, trace)
		t.boundAttempts()
	}
	t.Output, t.OutputToken = output, t.Token
}

// EndedByOwner reports whether the holder of token has already failed the task or handed it back.
func (t *Task) EndedByOwner(token int64) bool {
	return slices.ContainsFunc(t.Ended, func(a Attempt) bool { return a.Token == token && a.ByOwner })
}

// Attempted lists the claims on the task that have ended, the one that completed it included.
func (t *Task) Attempted() []Attempt {
	last := Attempt{Token: t.Token, Agent: t.ClaimedBy, Start: t.ClaimedAt, End: cmp.Or(t.FrozenAt, t.CompletedAt)}
	switch {
	case t.Status == fleet.Completed:
		last.Outcome = Succeeded
	case t.IsRun && !t.FrozenAt.IsZero():
		last.Outcome = TimedOut
	case t.IsRun && t.Status == fleet.Failed:
		last.Outcome = Errored
	default:
		return t.Ended
	}
	return append(slices.Clip(t.Ended), last)
}

// Describe returns an attempt on the task as people see it, but for the host, which its instance knows.
func (t *Task) Describe(a Attempt) fleet.Attempt {
	trace := t.Traces[a.Token]
	if a.Token == t.Token {
		trace = t.presentTrace()
	}
	if a.Token == t.OutputToken {
		trace.Output = t.Output
	}
	return fleet.Attempt{
		Agent: a.Agent, Instance: trace.Instance, StartedAt: a.Start, EndedAt: a.End,
		Outcome: string(a.Outcome), Error: trace.Error, Step: trace.Step, Output: trace.Output,
		CostUSD: t.Costs[a.Token].Cost.USD(), Tokens: t.Costs[a.Token].Tokens,
	}
}

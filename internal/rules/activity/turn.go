package activity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
)

// Turn is an open turn as its instance stores it. The json tags are the stored format.
// Its times are worked out from ages and the store's time of a read, so that a late write refreshes no hang.
type Turn struct {
	Work
	ID        string    `json:"id"`
	Agent     string    `json:"agent"`
	Task      string    `json:"task,omitzero"`  // whose claim it serves
	Token     int64     `json:"token,omitzero"` // of that claim, once it is known
	StartedAt time.Time `json:"started_at"`
	// Serial tells it from an earlier turn of the same id.
	Serial int64 `json:"serial,omitzero"`
	// Hook means that hooks report it. They can miss its end, so it is no reason to restart anything.
	Hook bool `json:"hook,omitzero"`
	PID  int  `json:"pid,omitzero"` // of its process, if it has named one
	// Tools names those that it called last.
	Tools string `json:"tools,omitzero"`

	// What it has been doing since PhaseAt. Subject names the model, the tool, or what it waits for.
	Phase   Phase     `json:"phase,omitzero"`
	Subject string    `json:"subject,omitzero"`
	PhaseAt time.Time `json:"phase_at,omitzero"`

	// Aborted says why it has been told to end, if it has.
	Aborted string `json:"aborted,omitzero"`
}

// Phase is what a turn is in. Empty is between calls.
type Phase string

// The phases.
const (
	InModel  Phase = "model"
	InTool   Phase = "tool"
	InWait   Phase = "wait"
	Refused  Phase = "refused"  // it sits out a vendor's retry time
	Polling  Phase = "polling"  // it repeats slow tool calls
	Retrying Phase = "retrying" // its model calls have failed since its last sign of life
)

// Waits reports whether it is for somebody else to move the turn on.
func (t Turn) Waits() bool { return t.Phase == InWait || t.Phase == Refused || t.Phase == Polling }

// Doing says what the turn is doing and for how long, such as "in the tool bash for 12m".
func (t Turn) Doing(now time.Time) string {
	what, since := "in a turn", t.StartedAt
	switch t.Phase {
	case InModel:
		what, since = "in a call to "+cmp.Or(t.Subject, "its model"), t.PhaseAt
	case InTool:
		what, since = "in the tool "+cmp.Or(t.Subject, "that it called"), t.PhaseAt
	case InWait:
		what, since = "waiting for "+cmp.Or(t.Subject, "an answer"), t.PhaseAt
	case Refused:
		what, since = "refused by "+cmp.Or(t.Subject, "its vendor"), t.PhaseAt
	case Polling:
		what, since = "polling with "+cmp.Or(t.Subject, "its tools"), t.PhaseAt
	case Retrying:
		what, since = "retrying a call to "+cmp.Or(t.Subject, "its model"), t.PhaseAt
	}
	doing := fmt.Sprintf("%s for %s", what, human.Rough(max(now.Sub(since), 0)))
	if t.Unseen {
		doing += ", where its runtime shows no sign of life"
	}
	return doing
}

// Shifted returns the turn by a clock that is ahead by d.
func (t Turn) Shifted(d time.Duration) Turn {
	t.Work, t.StartedAt, t.PhaseAt = t.Work.Shifted(d), shift(t.StartedAt, d), shift(t.PhaseAt, d)
	return t
}

// Shifted returns the work by a clock that is ahead by d.
func (w Work) Shifted(d time.Duration) Work {
	w.AliveAt, w.AllowedFrom = shift(w.AliveAt, d), shift(w.AllowedFrom, d)
	w.StepAt, w.RepeatingSince = shift(w.StepAt, d), shift(w.RepeatingSince, d)
	return w
}

// allowing adds an allowance. Of several, the silence clock gets the one that ends last, and the step clock the longest.
func (w Work) allowing(from time.Time, allowance time.Duration) Work {
	if allowance > 0 {
		end := latest(w.AllowedFrom.Add(w.Allowance), from.Add(allowance))
		w.Allowance = max(w.Allowance, allowance)
		w.AllowedFrom = end.Add(-w.Allowance)
	}
	return w
}

// Joined returns work that is as well as the better of two.
func (w Work) Joined(other Work) Work {
	w.AliveAt, w.StepAt = latest(w.AliveAt, other.AliveAt), latest(w.StepAt, other.StepAt)
	return w.excusedBy(other)
}

func shift(at time.Time, d time.Duration) time.Time {
	if at.IsZero() {
		return at
	}
	return at.Add(d)
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// Ended is a turn that is over, as its agent's record keeps it. The json tags are the stored format.
type Ended struct {
	ID        string    `json:"id"`
	Instance  string    `json:"instance,omitzero"`
	Host      string    `json:"host,omitzero"`
	PID       int       `json:"pid,omitzero"`
	Task      string    `json:"task,omitzero"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Outcome   string    `json:"outcome"` // ok, error, aborted, or lost if its end was never reported
	Error     string    `json:"error,omitzero"`
	Tools     string    `json:"tools,omitzero"` // names those that it called last
	Tokens    int64     `json:"tokens,omitzero"`
	CostUSD   float64   `json:"cost_usd,omitzero"`
}

// wentWrong reports whether it failed, was lost, or was aborted for a reason. A person's interruption gives none.
func (e Ended) wentWrong() bool {
	return e.Outcome != OutcomeOK && (e.Outcome != OutcomeAborted || e.Error != "")
}

// KeepLatest returns the latest [MaxLatest] of turns, and before them as many earlier ones that went wrong.
// Of those, a flood of one error does not push out the others.
func KeepLatest(turns []Ended) []Ended {
	split := max(len(turns)-MaxLatest, 0)
	var kept []Ended
	for _, turn := range turns[:split] {
		if turn.wentWrong() {
			kept = slices.DeleteFunc(kept, func(other Ended) bool { return other.Error == turn.Error && len(kept) == MaxLatest })
			kept = appendLatest(kept, MaxLatest, turn)
		}
	}
	return append(kept, turns[split:]...)
}

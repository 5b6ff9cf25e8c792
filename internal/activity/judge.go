package activity

import (
	"fmt"
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/policy"
)

// ownWork is the turn as the clocks see it, by its reports alone.
func (turn *openTurn) ownWork(now time.Time, settings policy.Agent) Work {
	w := Work{AliveAt: turn.aliveAt, StepAt: turn.stepAt, Waiting: turn.in(InWait)}
	standing := settings.Expect
	for _, c := range turn.calls {
		switch c.phase {
		case InModel:
			standing = max(standing, settings.ModelExpect)
		case InTool:
			standing = max(standing, settings.ToolExpect)
		}
		w = w.Allowing(c.began, c.declared)
	}
	if r := turn.refusal; r != nil {
		w = w.Allowing(r.At, r.RetryAfter+standing)
	}
	// Repeats last from the first to the latest, not until now: a burst does not turn into a loop by growing old.
	if repeats, lasted := turn.cycles.repeats(); repeats > 0 {
		w.Repeats, w.RepeatingSince = repeats, now.Add(-lasted)
	}
	return w.Allowing(turn.aliveAt, standing)
}

// view returns the turn as it stands, and how it is doing.
func (turn *openTurn) view(now time.Time, p *policy.Policy) (Turn, Verdict) {
	settings := p.Agent(turn.agent)
	view := Turn{
		Work: turn.claim.with(turn.ownWork(now, settings)), ID: turn.id, Agent: turn.agent, Task: turn.claim.Task,
		StartedAt: turn.startedAt, Serial: turn.serial, Hook: turn.hook, Aborted: turn.aborted,
	}
	verdict := view.Judge(At(now), p, settings)
	// The oldest tool is the one that holds the turn up. A wait is always the last call.
	for _, c := range turn.calls {
		if view.Phase != InTool || c.phase == InWait {
			view.Phase, view.Subject, view.PhaseAt = c.phase, c.subject, c.began
		}
	}
	pollsSince, polls := turn.cycles.polling()
	switch r := turn.refusal; {
	case r != nil && now.Before(r.At.Add(r.RetryAfter)):
		view.Phase, view.Subject, view.PhaseAt = Refused, r.Model, r.At
	case polls && !verdict.Overdue && view.Phase != InWait:
		view.Phase, view.Subject, view.PhaseAt = Polling, turn.cycles.recent[0].subject, pollsSince
	}
	return view, verdict
}

// Judge aborts the turns that the clocks call for. It spares those that serve a claim unless claimsKnown,
// because their owners may have declared a silence.
func (t *Tracker) Judge(now time.Time, p *policy.Policy, claimsKnown bool) {
	for _, turn := range t.inOrder() {
		view, verdict := turn.view(now, p)
		switch {
		case turn.hook && verdict.Overdue && !turn.in(InTool): // most likely a person has interrupted it
			t.tally(turn.agent).ended(Ended{
				ID: turn.id, Task: view.Task, StartedAt: turn.startedAt, EndedAt: turn.aliveAt,
				Outcome: OutcomeAborted, Tokens: turn.tokens,
			})
			delete(t.turns, turn.turnKey)
		case verdict.End == "" || turn.serves() && !claimsKnown:
		case verdict.Silent:
			t.abort(turn, now, fmt.Sprintf("it %s, %s", verdict.End, view.Doing(now)))
		case view.Repeats > 0:
			t.abort(turn, now, fmt.Sprintf("it %s, last calling %s", verdict.End, turn.cycles.recent[0].subject))
		default:
			t.abort(turn, now, "it "+verdict.End)
		}
	}
}

// Adopt takes over the aborts that an operator has added to stored turns.
func (t *Tracker) Adopt(now time.Time, stored []Turn) {
	for _, marked := range stored {
		turn := t.turns[turnKey{marked.Agent, marked.ID}]
		if turn != nil && turn.serial == marked.Serial && turn.aborted == "" && marked.Aborted != "" {
			turn.aborted, turn.abortedAt = marked.Aborted, now
		}
	}
}

func (t *Tracker) abort(turn *openTurn, now time.Time, why string) {
	if turn.aborted == "" {
		turn.aborted, turn.abortedAt = why, now
		tally := t.tally(turn.agent)
		tally.Aborts = appendLatest(tally.Aborts, maxWords, turn.asAbort())
	}
}

func (turn *openTurn) asAbort() Abort {
	return Abort{Agent: turn.agent, Turn: turn.id, Reason: turn.aborted, Task: turn.claim.Task, ClaimLost: turn.claim.Lost != ""}
}

// Aborts lists the open turns that have to end, oldest first.
func (t *Tracker) Aborts() []Abort {
	aborts := []Abort{}
	for _, turn := range t.inOrder() {
		if turn.aborted != "" {
			aborts = append(aborts, turn.asAbort())
		}
	}
	return aborts
}

// Listened returns when each agent that listens last said so.
func (t *Tracker) Listened() map[string]time.Time { return maps.Clone(t.listened) }

// Vitals is what a supervisor needs to know of its process. Each time is zero if there is none.
type Vitals struct {
	// Working means that a turn is well, and waits for nobody.
	Working bool
	// AdvancedAt is the last sign of life of a turn that was neither looping nor aborted.
	AdvancedAt time.Time
	// AbortedAt is the oldest abort that has not been heeded. Turns of hooks do not count.
	AbortedAt time.Time
	// ListenedAt is when any agent last listened.
	ListenedAt time.Time
}

// Vitals sums up all turns and agents.
func (t *Tracker) Vitals(now time.Time, p *policy.Policy) Vitals {
	v := Vitals{AdvancedAt: t.advancedAt}
	for _, turn := range t.turns {
		view, verdict := turn.view(now, p)
		v.Working = v.Working || standingOf(view, verdict) == working
		if turn.aborted != "" && !turn.hook && (v.AbortedAt.IsZero() || turn.abortedAt.Before(v.AbortedAt)) {
			v.AbortedAt = turn.abortedAt
		}
	}
	for _, at := range t.listened {
		v.ListenedAt = latest(v.ListenedAt, at)
	}
	return v
}

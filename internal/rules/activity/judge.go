package activity

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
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
	return w.Allowing(turn.aliveAt, standing).excusedBy(turn.lent)
}

// excusedBy adds the wait and the allowance of other work.
func (w Work) excusedBy(other Work) Work {
	w.Waiting = w.Waiting || other.Waiting
	return w.Allowing(other.AllowedFrom, other.Allowance)
}

// lend lets a turn be silent for as long as one that works for it may be.
func (t *Tracker) lend(now time.Time, p *policy.Policy) {
	for _, turn := range t.turns {
		turn.lent = Work{}
	}
	for _, turn := range t.turns {
		if turn.above != nil && turn.aborted == "" {
			work := turn.ownWork(now, p.Agent(turn.agent))
			turn.forAncestors(func(ancestor *openTurn) { ancestor.lent = ancestor.lent.excusedBy(work) })
		}
	}
}

// view returns the turn as it stands, and how it is doing.
func (turn *openTurn) view(now time.Time, p *policy.Policy) (Turn, Verdict) {
	settings := p.Agent(turn.agent)
	view := Turn{
		Work: turn.claim.with(turn.ownWork(now, settings)), ID: turn.id, Agent: turn.agent, Task: turn.claim.Task,
		Token: turn.claim.Token, StartedAt: turn.startedAt, Serial: turn.serial, Hook: turn.hook, Aborted: turn.aborted,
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

// Judge aborts the turns that the clocks call for. It spares one that serves a claim until it has learnt
// of that claim, and unless claimsKnown, because the owner may have declared a silence.
func (t *Tracker) Judge(now time.Time, p *policy.Policy, claimsKnown bool) {
	t.lend(now, p)
	for _, turn := range t.inOrder() {
		view, verdict := turn.view(now, p)
		spared := turn.serves() && (!claimsKnown || !turn.learnt)
		switch {
		case turn.hook && verdict.Overdue && !turn.in(InTool): // most likely a person has interrupted it
			t.tally(turn.agent).ended(Ended{
				ID: turn.id, Task: view.Task, StartedAt: turn.startedAt, EndedAt: turn.aliveAt,
				Outcome: OutcomeAborted, Tokens: turn.tokens,
			})
			t.leaveClaim(turn, "")
			t.drop(turn)
		case verdict.End == "" || spared:
		case verdict.Silent:
			t.abort(turn, now, p, fmt.Sprintf("it %s, %s", verdict.End, view.Doing(now)))
		case view.Repeats > 0:
			t.abort(turn, now, p, fmt.Sprintf("it %s, last calling %s", verdict.End, turn.cycles.recent[0].subject))
		default:
			t.abort(turn, now, p, "it "+verdict.End)
		}
	}
}

// Adopt takes over the aborts that an operator has added to stored turns.
func (t *Tracker) Adopt(now time.Time, p *policy.Policy, stored []Turn) {
	for _, marked := range stored {
		turn := t.turns[turnKey{marked.Agent, marked.ID}]
		if turn != nil && turn.serial == marked.Serial && turn.aborted == "" && marked.Aborted != "" {
			turn.abort(now, p, marked.Aborted)
		}
	}
}

func (t *Tracker) abort(turn *openTurn, now time.Time, p *policy.Policy, why string) {
	if turn.aborted == "" {
		turn.abort(now, p, why)
		tally := t.tally(turn.agent)
		tally.Aborts = appendLatest(tally.Aborts, maxWords, turn.asAbort())
	}
}

// abort stops the turn from feeding its claim, so that the claim runs out if the turn goes on.
func (turn *openTurn) abort(now time.Time, p *policy.Policy, why string) {
	turn.aborted, turn.abortedAt, turn.abortedWork = why, now, turn.ownWork(now, p.Agent(turn.agent))
	if turn.abortedWork.Waiting {
		turn.abortedWork = Work{AliveAt: now, StepAt: now}
	}
}

func (turn *openTurn) asAbort() Abort {
	return Abort{Agent: turn.agent, Turn: turn.id, Reason: turn.aborted, Task: turn.claim.Task, ClaimLost: turn.claim.Lost != ""}
}

// Aborts lists the open turns that have to end.
func (t *Tracker) Aborts() []Abort {
	aborts := []Abort{}
	for _, turn := range t.turns {
		if turn.aborted != "" {
			aborts = append(aborts, turn.asAbort())
		}
	}
	slices.SortFunc(aborts, func(a, b Abort) int { return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Turn, b.Turn)) })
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
	t.lend(now, p)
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

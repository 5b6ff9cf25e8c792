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
	w := Work{AliveAt: turn.aliveAt, StepAt: turn.stepAt, Used: turn.used}
	standing, waitsSince := settings.Expect, time.Time{}
	if turn.retrying {
		standing = max(standing, settings.ModelExpect)
	}
	for _, c := range turn.calls {
		switch c.phase {
		case InModel:
			standing = max(standing, settings.ModelExpect)
		case InTool:
			standing = max(standing, settings.ToolExpect)
		default:
			w.Waiting, waitsSince = true, c.began
		}
		w.Unseen = w.Unseen || c.unseen
		w = w.allowing(c.began, c.declared)
	}
	if heardAt, frozen := turn.waiterFrozen(waitsSince, now, settings.FunctionalThreshold); w.Waiting && frozen {
		return Work{AliveAt: heardAt, StepAt: latest(turn.stepAt, heardAt), Used: turn.used}
	}
	if w.Unseen && turn.aborted != "" { // its end could be seen
		w.Unseen, w.AliveAt = false, latest(w.AliveAt, turn.abortedAt)
	}
	if r := turn.refusal; r != nil {
		standing += r.RetryAfter
	}
	// Repeats last from the first to the latest, not until now: a burst does not turn into a loop by growing old.
	if loop, what := turn.loop(); loop.repeats > 0 && !waitsSince.After(loop.last) {
		w.Repeats, w.RepeatingSince, w.Repeated = loop.repeats, now.Add(-loop.lasted()), what
	}
	w.Unanswered = turn.proxy && turn.in(InTool) && !turn.in(InModel)
	return w.allowing(turn.aliveAt, standing).excusedBy(turn.lent)
}

// waiterFrozen reports whether a reporter that kept listing the turn as open has stopped, and when it was last heard.
func (turn *openTurn) waiterFrozen(waitsSince, now time.Time, limit time.Duration) (heardAt time.Time, frozen bool) {
	heardAt = latest(latest(turn.listedAt, turn.history.listenedAt), turn.aliveAt)
	return heardAt, turn.listedAt.Add(limit).After(waitsSince) && now.Sub(heardAt) > limit
}

// loop returns the run that the turn is in, and names what it repeats.
func (turn *openTurn) loop() (loop *run, what string) {
	switch loop = &turn.repeated.loop; {
	case turn.said.loops():
		return &turn.said.loop, "the same text"
	case loop.repeats > 0:
		return loop, "the same calls of " + nameTools(loop.tools, shortName)
	default:
		return loop, ""
	}
}

// view returns the turn as it stands, and how it is doing.
func (turn *openTurn) view(now time.Time, p *policy.Policy) (Turn, Verdict) {
	settings := p.Agent(turn.agent)
	view := Turn{
		Work: turn.claim.with(turn.ownWork(now, settings)), ID: turn.id, Agent: turn.agent, Task: turn.claim.Task,
		Token: turn.claim.Token, StartedAt: turn.startedAt, Serial: turn.serial, Hook: turn.hook, PID: turn.pid,
		Aborted: turn.aborted,
	}
	verdict := view.Judge(At(now), p, settings)
	// A wait holds the turn up, or else its oldest tool.
	for _, c := range turn.calls {
		if c.phase == InWait || view.Phase != InTool && view.Phase != InWait {
			view.Phase, view.Subject, view.PhaseAt = c.phase, c.subject, c.began
		}
	}
	switch r, polling := turn.refusal, &turn.repeated.polling; {
	case r != nil && now.Before(r.At.Add(r.RetryAfter)):
		view.Phase, view.Subject, view.PhaseAt = Refused, r.Model, r.At
	case view.Phase == InWait:
	case turn.retrying && view.Phase != InTool:
		view.Phase, view.Subject, view.PhaseAt = Retrying, turn.model, turn.aliveAt
	case polling.count > 0 && !verdict.Overdue:
		view.Phase, view.Subject, view.PhaseAt = Polling, nameTools(polling.tools, shortName), polling.since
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
			t.abandon(turn, OutcomeAborted, "")
		case turn.proxy && verdict.Overdue && len(turn.calls) == 0:
			t.abandon(turn, OutcomeError, "its client gave up on a model call")
		case view.Unanswered && verdict.Silence > p.StuckDead && turn.history.startedAt.After(turn.aliveAt):
			t.abandon(turn, OutcomeAborted, "") // its client has moved on
		case verdict.End == "" || spared || turn.aborted != "":
		case verdict.Loop || turn.said.loops() || verdict.Looping && !verdict.Silent: // whichever clock has run out
			turn.looped = true
			t.abort(turn, now, p, "it has been "+view.Loop(At(now)))
			t.noteLoopAbort(turn, now, p)
		case verdict.Silent:
			t.abort(turn, now, p, fmt.Sprintf("it %s, %s", verdict.End, view.Doing(now)))
		default:
			t.abort(turn, now, p, fmt.Sprintf("it %s, %s%s", verdict.End, view.Doing(now), spending(turn.used)))
		}
	}
}

// abandon records a turn whose end its reporter cannot see. A later report starts it again.
func (t *Tracker) abandon(turn *openTurn, outcome, why string) {
	t.record(turn, turn.aliveAt, outcome, why)
	t.leaveClaim(turn, "")
	t.drop(turn)
}

// ByOperator is why a turn was aborted, if an operator asked.
const ByOperator = "an operator asked for it"

// Adopt takes over an operator's aborts: those added to stored turns, and the ids, by agent, of turns that had no room.
func (t *Tracker) Adopt(now time.Time, p *policy.Policy, stored []Turn, others map[string][]string) {
	for agent, ids := range others {
		for _, id := range ids {
			if turn := t.turns[turnKey{agent, id}]; turn != nil {
				t.abortQuietly(turn, now, p, ByOperator)
			}
		}
	}
	for _, marked := range stored {
		turn := t.turns[turnKey{marked.Agent, marked.ID}]
		if turn != nil && turn.serial == marked.Serial && marked.Aborted != "" {
			t.abortQuietly(turn, now, p, marked.Aborted)
		}
	}
}

// abort tells a turn to end, and makes news of it.
func (t *Tracker) abort(turn *openTurn, now time.Time, p *policy.Policy, why string) {
	if turn.aborted == "" {
		t.abortQuietly(turn, now, p, why)
		news := t.newsOf(turn.agent)
		news.Aborts = appendLatest(news.Aborts, maxNews, turn.asAbort())
	}
}

// abortQuietly stops the turn from feeding its claim, so that the claim runs out if the turn goes on.
func (t *Tracker) abortQuietly(turn *openTurn, now time.Time, p *policy.Policy, why string) {
	if turn.aborted != "" {
		return
	}
	turn.aborted, turn.abortedAt, turn.abortedWork = why, now, turn.ownWork(now, p.Agent(turn.agent))
	if turn.abortedWork.Waiting || turn.abortedWork.Unseen {
		turn.abortedWork = Work{AliveAt: now, StepAt: now}
	}
	t.aborted[turn] = true
}

func (turn *openTurn) asAbort() Abort {
	return Abort{
		Agent: turn.agent, Turn: turn.id, Reason: turn.aborted, Loop: turn.looped,
		Task: turn.claim.Task, Token: turn.claim.Token, ClaimLost: turn.claim.Lost != "",
	}
}

// Aborts lists the open turns that have to end.
func (t *Tracker) Aborts() []Abort {
	aborts := make([]Abort, 0, len(t.aborted))
	for turn := range t.aborted {
		aborts = append(aborts, turn.asAbort())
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
	// AbortedAt is the oldest abort that has not been heeded. Turns of hooks and proxies do not count.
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
		if turn.aborted != "" && !turn.hook && !turn.proxy && (v.AbortedAt.IsZero() || turn.abortedAt.Before(v.AbortedAt)) {
			v.AbortedAt = turn.abortedAt
		}
	}
	for _, at := range t.listened {
		v.ListenedAt = latest(v.ListenedAt, at)
	}
	return v
}

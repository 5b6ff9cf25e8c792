package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/failover"
)

// turnSlack allows for the sidecar's pace of judging and storing.
const turnSlack = 15 * time.Second

// bounds says how long after its start a turn may be shown as hung or looping, and be aborted.
func (w *world) bounds(t *turn) (shown, aborted time.Duration) {
	p, agent := w.policy, w.policy.Agent(t.agent)
	allowance := agent.ToolExpect
	switch t.does {
	case steps, waits:
		return time.Until(forever()), time.Until(forever())
	case polls:
		if agent.LoopPoll <= slowCall {
			return time.Until(forever()), p.StepRelease
		}
		return max(time.Duration(agent.LoopWarn)*slowCall, agent.FunctionalThreshold), p.StuckWarn
	case loops:
		return max(time.Duration(agent.LoopWarn)*quickCall, agent.FunctionalThreshold),
			max(time.Duration(agent.LoopAbort)*quickCall, p.StuckWarn)
	case hangsInModel, retries:
		allowance = agent.ModelExpect
	}
	return allowance + agent.FunctionalThreshold, allowance + p.StuckDead
}

// undisturbed reports a turn whose process has met no fault since before it began.
func (t *turn) undisturbed() bool { return !t.process.unwell && t.process.wellFrom.Before(t.startedAt) }

// sawAbort holds an abort to promise 9, and passes it on.
func (w *world) sawAbort(t *turn, reason string) {
	if t.aborted {
		return
	}
	t.aborted = true
	w.note("the turn %s is aborted: %s", t.id, reason)
	if _, due := w.bounds(t); t.undisturbed() && t.age() < due && !w.deservesBrake(t) {
		w.broke(9, "the turn %s, which %s, was aborted before its time: %s", t.id, t.does, reason)
	}
	if !t.stubborn {
		t.stop()
	}
}

// deservesBrake reports whether three loops of a turn's agent have been aborted, unless the turn has stepped through them.
func (w *world) deservesBrake(t *turn) bool {
	aborted := 0
	for _, other := range w.turns {
		besideIt := t.does == steps && other.startedAt.After(t.startedAt)
		if other.agent == t.agent && other.does == loops && other.aborted && !besideIt {
			aborted++
		}
	}
	return aborted >= 3
}

// examineTurns holds what a check says of an agent's turns to promise 9.
func (w *world) examineTurns(a failover.AgentReport) {
	for _, id := range slices.Sorted(maps.Keys(w.turns)) {
		t := w.turns[id]
		if t.agent != a.Name || t.ended || t.aborted || !t.undisturbed() {
			continue
		}
		age := t.age()
		shownAfter, abortedAfter := w.bounds(t)
		doomed := t.doomed()
		// A sidecar that has never read the policy aborts nothing.
		if doomed && age > abortedAfter+turnSlack && w.storeWellSince(t.process.startedAt, time.Minute) {
			w.broke(9, "the turn %s %s, and has not been aborted after %s", id, t.does, age)
		}
		troubled := slices.ContainsFunc(a.Turns, func(r failover.TurnReport) bool {
			return r.ID == id && (r.Activity == failover.Hung || r.Activity == failover.Looping)
		})
		switch from := t.startedAt.Add(-w.policy.Grace() - w.pace); {
		case !w.storeWellSince(from, time.Until(forever())) || len(w.gapsSince(from)) > 0:
		case age < shownAfter && (troubled || a.State != failover.Healthy && t.does != waits && age > turnSlack):
			w.broke(9, "a check calls %s %s (%s), and its turn %s only %s", a.Name, a.State, a.Reason, id, t.does)
		case doomed && age > shownAfter+turnSlack && !troubled:
			w.broke(9, "the turn %s %s, and after %s a check shows %v", id, t.does, age, a.Turns)
		}
	}
}

// storeWellSince reports whether the store was there at a time, and for a while after.
func (w *world) storeWellSince(t time.Time, while time.Duration) bool {
	return !slices.ContainsFunc(w.absences, func(a absence) bool { return a.from.Before(t.Add(while)) && a.until.After(t) })
}

// sawRestart holds a restart to promise 10.
func (w *world) sawRestart(p *process, reason string) {
	w.inject("restart", p.id+" "+reason)
	for _, id := range slices.Sorted(maps.Keys(w.ledger)) {
		e := w.ledger[id]
		if e.owner == p && !e.waiting && w.now().Sub(w.silentFrom(e, e.allowed.atLeast)) <= w.policy.FunctionalThreshold {
			w.broke(10, "%s was restarted while it advanced %s", p.id, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.turns)) {
		if t := w.turns[id]; t.process == p && t.does == steps && !t.ended && t.undisturbed() {
			w.broke(10, "%s was restarted while its turn %s advanced", p.id, id)
		}
	}
	blamed := slices.ContainsFunc(w.runs, func(r *run) bool { return r.process == p && !w.jobs[r.task].blameless() })
	if p.kind == worker && !blamed && !p.unwell && p.wellFrom.Equal(p.startedAt) {
		w.broke(10, "%s was restarted, though nothing has ever been wrong with it", p.id)
	}
}

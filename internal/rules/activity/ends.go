package activity

import (
	"cmp"
	"hash/maphash"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// overtaking is how far a report and a list of open turns can pass each other on their way.
const overtaking = 2 * time.Second

func (t *Tracker) end(turn *openTurn, at time.Time, outcome, why string) {
	t.record(turn, at, outcome, why)
	if turn.aborted != "" && outcome != OutcomeOK {
		t.noteProxyAbort(turn, turn.asAbort())
	}
	turn.feedAncestors(at, at) // they have only now stopped waiting for it
	t.drop(turn)
	t.ended.add(maphash.Comparable(t.seed, turn.turnKey), at)
}

// forgetInterrupted drops the sub-agents of a session that is interrupted, since no hook tells of their end.
// One that goes on in the background starts again with its next report.
func (t *Tracker) forgetInterrupted(session *openTurn, end Report) {
	if !session.hook || end.Outcome != OutcomeAborted {
		return
	}
	for _, turn := range t.turns {
		if turn.hook && turn.above == session {
			t.drop(turn)
		}
	}
}

// record says how a turn went.
func (t *Tracker) record(turn *openTurn, at time.Time, outcome, why string) {
	if turn.braked && turn.used == (fleet.Usage{}) {
		return // it was turned away as it started, and a runaway starts thousands
	}
	news := t.newsOf(turn.agent)
	switch {
	case turn.aborted != "" && outcome == OutcomeOK:
		outcome, why = OutcomeAborted, turn.aborted+"; it then ended well"
	case turn.aborted != "":
		outcome, why = OutcomeAborted, turn.aborted
	case turn.refusal != nil && (outcome == "" || outcome == OutcomeError):
		outcome, why = OutcomeError, cmp.Or(why, turn.refusal.Reason)
		if turn.refusal.Reason != "" {
			news.refused(*turn.refusal)
		}
	case outcome == "" && why != "":
		outcome = OutcomeError
	case outcome == "" || outcome == OutcomeOK:
		outcome = OutcomeOK
		t.noteAnswer(turn)
	}
	ended := Ended{
		ID: turn.id, Task: turn.claim.Task, PID: turn.pid, StartedAt: turn.startedAt, EndedAt: latest(at, turn.startedAt),
		Outcome: outcome, Error: limits.Cut(why, MaxError), Tools: namesOf(turn.tools),
		Tokens: turn.used.Tokens(), CostUSD: turn.used.CostUSD,
	}
	news.ended(ended)
	t.noteOutcome(turn, ended)
}

// noteListed takes a list of open turns as a sign that their reporter is still there, unless it leaves on purpose.
func (t *Tracker) noteListed(now time.Time, b Batch) {
	for _, id := range b.Open {
		for _, turn := range t.byID[id] {
			turn.listedAt = now
		}
	}
	if b.Open == nil {
		for _, agent := range b.Listening {
			t.historyOf(agent).listenedAt = now
		}
	}
	if len(b.Leaving) > 0 {
		leaving := setOf(b.Leaving)
		for _, turn := range t.turns {
			if leaving[turn.agent] {
				turn.listedAt = time.Time{}
			}
		}
	}
}

// keepOnly ends the turns of the agents that are not open. One that has just reported has to be missed twice.
func (t *Tracker) keepOnly(now time.Time, agents, open map[string]bool) {
	for _, turn := range t.inOrder() {
		switch {
		case !agents[turn.agent] || turn.hook || turn.proxy:
		case open[turn.id]:
			turn.unlisted = false
		case turn.unlisted || now.Sub(turn.aliveAt) > overtaking:
			t.lose(turn, now, "its runtime no longer has it")
		default:
			turn.unlisted = true
		}
	}
}

// EndProcess ends the turns that named a pid.
func (t *Tracker) EndProcess(now time.Time, pid int) {
	for _, turn := range t.inOrder() {
		if turn.pid == pid {
			t.lose(turn, now, "its process has ended")
		}
	}
}

// lose ends a turn that is gone without a word.
func (t *Tracker) lose(turn *openTurn, now time.Time, why string) {
	t.leaveClaim(turn, cmp.Or(turn.aborted, why))
	t.end(turn, now, OutcomeLost, why)
}

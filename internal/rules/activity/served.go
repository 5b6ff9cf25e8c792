package activity

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// Claim is what is known of the claim that a turn serves.
type Claim struct {
	Task  string
	Token int64 // 0 until it is known
	// Work has the owner's own reports, declarations and timeout.
	Work Work
	// Over means that there is nothing to serve: its owner has ended it, or it is no claim of lubdub's.
	// Lost says how it was taken away, if it was.
	Over bool
	Lost string
}

// Serving is a turn that serves a claim.
type Serving struct {
	Agent, Turn string
	Serial      int64
	StartedAt   time.Time
	Task        string
	Token       int64
	Work        Work // what the turn passes on
}

func (turn *openTurn) serves() bool {
	return turn.claim.Task != "" && !turn.claim.Over && turn.claim.Lost == ""
}

func (turn *openTurn) serving(work Work) Serving {
	if turn.aborted != "" {
		work = turn.abortedWork
	}
	return Serving{
		Agent: turn.agent, Turn: turn.id, Serial: turn.serial, StartedAt: turn.startedAt,
		Task: turn.claim.Task, Token: turn.claim.Token, Work: work,
	}
}

// Serving lists the turns that serve a claim, oldest first.
func (t *Tracker) Serving(now time.Time, p *policy.Policy) (all []Serving) {
	t.lend(now, p)
	for _, turn := range t.inOrder() {
		if turn.serves() {
			work := turn.ownWork(now, p.Agent(turn.agent))
			work.Waiting = work.Waiting || work.Unseen // the turn's own step clock ends that
			all = append(all, turn.serving(work))
		}
	}
	return all
}

// leaveClaim notes that a turn ends, and with it the allowances that it gave its claim.
func (t *Tracker) leaveClaim(turn *openTurn, gone string) {
	if turn.helper {
		gone = ""
	}
	if turn.serves() {
		last := Work{AliveAt: turn.aliveAt, StepAt: turn.stepAt}
		left := Left{Serving: turn.serving(last), Gone: gone, Aborted: turn.aborted != "", Looped: turn.looped}
		t.news.Left = appendLatest(t.news.Left, MaxTurns, left)
	}
}

// Learn takes what the store says of a turn's claim. A turn whose claim is lost has to end.
func (t *Tracker) Learn(now time.Time, p *policy.Policy, of Serving, claim Claim) {
	turn := t.turns[turnKey{of.Agent, of.Turn}]
	if turn == nil || turn.serial != of.Serial {
		return
	}
	if turn.claim.Work.Waiting && !claim.Work.Waiting {
		turn.stepAt = latest(turn.stepAt, claim.Work.AliveAt)
	}
	claim.Work = claim.Work.noOlderThan(turn.claim.Work)
	turn.claim, turn.learnt = claim, true
	if claim.Lost != "" {
		t.abort(turn, now, p, claim.Lost)
	}
}

// noOlderThan undoes a freeze of this process, in which the store's clock ran on and all that it holds grew older.
func (w Work) noOlderThan(before Work) Work {
	w.AliveAt, w.StepAt = latest(w.AliveAt, before.AliveAt), latest(w.StepAt, before.StepAt)
	if w.Allowance == before.Allowance {
		w.AllowedFrom = latest(w.AllowedFrom, before.AllowedFrom)
	}
	return w
}

// with adds what the claim's owner has said to a turn's own work.
func (c Claim) with(w Work) Work {
	w.HasTimeout = c.Work.HasTimeout
	return w.Joined(c.Work)
}

package activity

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/policy"
)

// Claim is what is known of the claim that a turn serves.
type Claim struct {
	Task  string
	Token int64 // 0 until it is known
	// Work has the owner's own reports, declarations and timeout.
	Work Work
	// Over means that its owner has ended it. Lost says how it was taken away, if it was.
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
	// Work is what the turn passes on. That of an aborted turn is zero.
	Work Work
}

func (turn *openTurn) serves() bool {
	return turn.claim.Task != "" && !turn.claim.Over && turn.claim.Lost == ""
}

func (turn *openTurn) serving() Serving {
	return Serving{
		Agent: turn.agent, Turn: turn.id, Serial: turn.serial, StartedAt: turn.startedAt,
		Task: turn.claim.Task, Token: turn.claim.Token,
	}
}

// Serving lists the turns that serve a claim, oldest first.
func (t *Tracker) Serving(now time.Time, p *policy.Policy) (all []Serving) {
	for _, turn := range t.inOrder() {
		if !turn.serves() {
			continue
		}
		serving := turn.serving()
		if turn.aborted == "" {
			serving.Work = turn.ownWork(now, p.Agent(turn.agent))
		}
		all = append(all, serving)
	}
	return all
}

// Learn takes what the store says of a turn's claim. A turn whose claim is lost has to end.
func (t *Tracker) Learn(now time.Time, of Serving, claim Claim) {
	turn := t.turns[turnKey{of.Agent, of.Turn}]
	if turn == nil || turn.serial != of.Serial {
		return
	}
	turn.claim = claim
	if claim.Lost != "" {
		t.abort(turn, now, claim.Lost)
	}
}

// with adds what the claim's owner has said to a turn's own work.
func (c Claim) with(w Work) Work {
	w.AliveAt, w.StepAt = latest(w.AliveAt, c.Work.AliveAt), latest(w.StepAt, c.Work.StepAt)
	w.Waiting, w.HasTimeout = w.Waiting || c.Work.Waiting, c.Work.HasTimeout
	return w.Allowing(c.Work.AllowedFrom, c.Work.Allowance)
}

package activity

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Spender is a turn as budgets see it. One that works for another serves that one's task.
type Spender struct {
	Agent string
	Task  string
	Token int64
	// Spent includes the turns that have worked for it.
	Spent spend.Spent
}

// Account knows the prices, the budgets, and what has been spent outside the open turns.
type Account interface {
	// Charge takes the usage of one call, once, and returns its cost. Its model is "" if none was named.
	// reprices is earlier usage that a runtime's own cost covers. Its estimate is subtracted, so the cost can be negative.
	Charge(by Spender, model string, used, reprices fleet.Usage) spend.Spent
	// Stop says why a turn has to end, or "". own means that the turn's or its task's budget is spent; otherwise it is a brake.
	Stop(Spender) (why string, own bool)
}

func (turn *openTurn) spender() Spender {
	s := Spender{Agent: turn.agent, Task: turn.claim.Task, Token: turn.claim.Token, Spent: turn.spent}
	turn.forAncestors(func(ancestor *openTurn) {
		if s.Task == "" {
			s.Task, s.Token = ancestor.claim.Task, ancestor.claim.Token
		}
	})
	return s
}

// charge takes the usage of one call, once. turn is nil if it has ended.
func (t *Tracker) charge(turn *openTurn, r Report, model string, used fleet.Usage) {
	by := Spender{Agent: r.Agent, Task: r.Task, Token: r.Token}
	if turn != nil {
		t.findParent(turn)
		by = turn.spender()
	}
	var cost spend.Spent
	if t.Account != nil {
		cost = t.Account.Charge(by, model, used, r.Reprices)
		used.CostUSD = cost.Cost.USD()
	}
	if turn != nil {
		turn.used, turn.spent = plus(turn.used, used), turn.spent.Plus(cost)
		turn.forAncestors(func(ancestor *openTurn) { ancestor.spent = ancestor.spent.Plus(cost) })
	}
}

// Brake aborts the turns that the Account stops.
func (t *Tracker) Brake(now time.Time, p *policy.Policy) {
	for _, turn := range t.inOrder() {
		t.brake(turn, now, p)
	}
}

// BrakeReported is Brake for the turns of some reports alone, so that the reply to them has their aborts.
func (t *Tracker) BrakeReported(now time.Time, p *policy.Policy, reports []Report) {
	for _, r := range reports {
		if turn := t.turns[turnKey{r.Agent, r.Turn}]; turn != nil {
			turn.forAncestors(func(ancestor *openTurn) { t.brake(ancestor, now, p) })
			t.brake(turn, now, p)
		}
	}
}

func (t *Tracker) brake(turn *openTurn, now time.Time, p *policy.Policy) {
	if turn.aborted != "" {
		return
	}
	why, own := "", false
	turn.forAncestors(func(ancestor *openTurn) {
		if ancestor.braked {
			why = ancestor.aborted
		}
	})
	if why == "" {
		why, own = t.Account.Stop(turn.spender())
	}
	switch turn.braked = why != ""; {
	case own:
		t.abort(turn, now, p, why)
	case turn.braked:
		t.abortQuietly(turn, now, p, why)
	}
}

package activity

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// maxParents is how many turns above it a report is a sign of life for.
const maxParents = 8

// findParent prefers a turn of the same agent, and then the newest. A child may be reported before its parent.
func (t *Tracker) findParent(child *openTurn) {
	if child.parent == "" || child.above != nil && t.turns[child.above.turnKey] == child.above {
		return
	}
	if child.above = t.turns[turnKey{child.agent, child.parent}]; child.above != nil && child.above != child {
		return
	}
	child.above = nil
	for _, other := range slices.Backward(t.byID[child.parent]) {
		if other != child {
			child.above = other
			return
		}
	}
}

func (turn *openTurn) forAncestors(visit func(*openTurn)) {
	for ancestor, depth := turn.above, 0; ancestor != nil && depth < maxParents; ancestor, depth = ancestor.above, depth+1 {
		visit(ancestor)
	}
}

// feedAncestors makes a sign of life and a step count for the turns that this one works for.
func (turn *openTurn) feedAncestors(aliveAt, stepAt time.Time) {
	turn.forAncestors(func(ancestor *openTurn) {
		ancestor.aliveAt, ancestor.stepAt = latest(ancestor.aliveAt, aliveAt), latest(ancestor.stepAt, stepAt)
	})
}

// lend lets a turn be silent for as long as one that works for it may be.
func (t *Tracker) lend(now time.Time, p *policy.Policy) {
	for _, turn := range t.turns {
		turn.lent = Work{}
		t.findParent(turn)
	}
	for _, turn := range t.turns {
		if turn.above != nil && turn.aborted == "" {
			work := turn.ownWork(now, p.Agent(turn.agent))
			turn.forAncestors(func(ancestor *openTurn) { ancestor.lent = ancestor.lent.excusedBy(work) })
		}
	}
}

// excusedBy adds the wait and the allowance of other work.
func (w Work) excusedBy(other Work) Work {
	w.Waiting, w.Unseen = w.Waiting || other.Waiting, w.Unseen || other.Unseen
	return w.allowing(other.AllowedFrom, other.Allowance)
}

package activity

import (
	"cmp"
	"hash/maphash"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxCounted is how many calls' usage is recognised when it is sent again: several of the largest batches.
const maxCounted = 4 * MaxBatch

// usage returns what a report says was used. A bare count of tokens is taken for input.
func (r Report) usage() fleet.Usage {
	if r.Usage == (fleet.Usage{}) {
		return fleet.Usage{Input: r.Tokens}
	}
	return r.Usage
}

// count is the one place where usage is counted: once for a call's id, also if it comes after the end of its turn.
// turn is then nil. Usage with no id cannot be told from a repeat, so it counts only in an open turn.
func (t *Tracker) count(turn *openTurn, r Report) {
	used := r.usage()
	if used == (fleet.Usage{}) || turn == nil && r.Call == "" {
		return
	}
	if r.Call != "" && !t.counted.add(maphash.Comparable(t.seed, [3]string{r.Agent, r.Turn, r.Call}), struct{}{}) {
		return
	}
	model := r.Model
	if turn != nil {
		model = cmp.Or(model, turn.modelOf(t.hash(r.Call)))
	}
	t.charge(turn, r, model, used)
}

// modelOf returns the model of an open call, or else the one that the turn called last.
func (turn *openTurn) modelOf(id uint64) string {
	if i := turn.indexOf(id); i >= 0 && turn.calls[i].phase == InModel {
		return turn.calls[i].subject
	}
	return turn.model
}

func plus(a, b fleet.Usage) fleet.Usage {
	return fleet.Usage{
		Input: a.Input + b.Input, Cached: a.Cached + b.Cached, CacheWrite: a.CacheWrite + b.CacheWrite,
		Output: a.Output + b.Output, CostUSD: a.CostUSD + b.CostUSD,
	}
}

package activity

import (
	"cmp"
	"hash/maphash"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// The bounds of one turn.
const (
	maxCalls    = 64  // open at once
	maxFinished = 256 // calls whose late or repeated reports are recognised
	maxSubject  = 200 // bytes
)

// call is a model call, a tool call or a wait. Ids and digests are kept as hashes, and 0 is none.
type call struct {
	phase        Phase
	id           uint64
	subject      string
	args, result uint64
	declared     time.Duration
	began, ended time.Time
}

// asksTheSame is false without a digest: thirty calls of one tool need be no loop.
func (c call) asksTheSame(other call) bool {
	return c.args != 0 && c.args == other.args && c.subject == other.subject
}

// ends reports whether a call's beginning ends an earlier one. One with no id gets no result of its own from then on.
// A wait ends when the turn goes on, so not at another wait.
func (c call) ends(earlier call) bool {
	if earlier.phase == InWait {
		return earlier.id == 0 || c.phase != InWait
	}
	return earlier.id == 0 && (earlier.phase == InModel || c.phase == InTool)
}

func (t *Tracker) hash(text string) uint64 {
	if text == "" {
		return 0
	}
	return maphash.String(t.seed, text)
}

// waitID keeps a wait apart from the tool call whose id it may share.
func waitID(id uint64) uint64 { return -id }

// begin opens a call or a wait, and reports false if it was known.
func (t *Tracker) begin(turn *openTurn, r Report, at time.Time, settings policy.Agent) bool {
	next := call{phase: Phase(r.Event), id: t.hash(r.Call), began: at, declared: human.FromSeconds(r.ExpectSeconds)}
	if turn.hasFinished(next.id) {
		return false
	}
	switch next.phase {
	case InModel:
		next.subject = r.Model
	case InTool:
		next.subject, next.args = limits.Cut(r.Tool, maxSubject), t.hash(r.Digest)
	default:
		next.subject, next.id = limits.Cut(r.For, maxSubject), waitID(next.id)
	}
	if turn.hasFinished(next.id) || next.id != 0 && turn.indexOf(next.id) >= 0 {
		return false
	}

	if next.phase == InTool {
		t.noteAnswer(turn)
		turn.foldResults(settings)
		if turn.cycles.begin(next) {
			turn.stepAt = latest(turn.stepAt, at)
		}
	}
	turn.endRefusal(at)
	turn.endCalls(at, next.ends)
	if len(turn.calls) == maxCalls {
		leastUseful := max(slices.IndexFunc(turn.calls, func(c call) bool { return c.phase == InModel }), 0)
		turn.calls = slices.Delete(turn.calls, leastUseful, leastUseful+1)
	}
	turn.calls = append(turn.calls, next)
	return true
}

// finish ends the call or wait that a result names, and reports false if the result was known.
func (t *Tracker) finish(turn *openTurn, r Report, at time.Time, settings policy.Agent) bool {
	id := t.hash(r.Call)
	if turn.hasFinished(id) {
		return false
	}
	i := turn.indexOf(id)
	if i < 0 && id == 0 {
		i = len(turn.calls) - 1
	}
	if i < 0 {
		if turn.indexOf(waitID(id)) < 0 {
			turn.remember(id) // its beginning may yet arrive
		}
		turn.endCalls(at, func(c call) bool { return c.id == waitID(id) })
		return true
	}

	done := turn.calls[i]
	turn.endCalls(at, func(c call) bool { return c == done || c.phase == InWait && c.id == waitID(id) })
	switch {
	case done.phase == InTool:
		done.ended, done.result = at, t.hash(cmp.Or(r.Outcome, OutcomeOK)+r.Digest)
		turn.results = append(turn.results, done)
		if !turn.in(InTool) {
			turn.foldResults(settings)
		}
	case done.phase == InModel && (r.Outcome == OutcomeOK || r.Outcome == "" && turn.refusal == nil):
		turn.endRefusal(at)
		t.tally(turn.agent).succeeded(done.subject, done.began)
	}
	return true
}

// noteAnswer counts as a success a model call that gets no result, since the turn has gone on from it.
func (t *Tracker) noteAnswer(turn *openTurn) {
	for _, c := range turn.calls {
		if c.phase == InModel && c.id == 0 && turn.refusal == nil {
			t.tally(turn.agent).succeeded(c.subject, c.began)
		}
	}
}

// foldResults takes calls that overlapped in the order in which they began, which a loop keeps, not that of their results.
func (turn *openTurn) foldResults(settings policy.Agent) {
	slices.SortStableFunc(turn.results, func(a, b call) int {
		return cmp.Or(a.began.Compare(b.began), cmp.Compare(a.args, b.args))
	})
	for _, done := range turn.results {
		if turn.cycles.finish(done, settings.LoopPoll) {
			turn.stepAt = latest(turn.stepAt, done.ended)
		}
	}
	turn.results = nil
}

func (turn *openTurn) endCalls(at time.Time, ends func(call) bool) {
	turn.calls = slices.DeleteFunc(turn.calls, func(c call) bool {
		if !ends(c) {
			return false
		}
		if c.phase == InWait {
			turn.skip(c.began, at)
		}
		turn.remember(c.id)
		return true
	})
}

func (turn *openTurn) endRefusal(at time.Time) {
	if r := turn.refusal; r != nil {
		turn.skip(r.At, r.At.Add(min(at.Sub(r.At), r.RetryAfter)))
		turn.refusal = nil
	}
}

// skip takes a time in which the turn could not go on off its step clock.
func (turn *openTurn) skip(from, to time.Time) {
	turn.stepAt = turn.stepAt.Add(max(to.Sub(latest(from, turn.stepAt)), 0))
}

func (turn *openTurn) indexOf(id uint64) int {
	for i, c := range slices.Backward(turn.calls) {
		if c.id == id {
			return i
		}
	}
	return -1
}

func (turn *openTurn) in(phase Phase) bool {
	return slices.ContainsFunc(turn.calls, func(c call) bool { return c.phase == phase })
}

func (turn *openTurn) hasFinished(id uint64) bool { return slices.Contains(turn.finished, id) }

func (turn *openTurn) remember(id uint64) {
	if id != 0 {
		turn.finished = appendLatest(turn.finished, maxFinished, id)
	}
}

// appendLatest appends, and keeps the last limit items.
func appendLatest[T any](list []T, limit int, items ...T) []T {
	list = append(list, items...)
	return slices.Delete(list, 0, max(len(list)-limit, 0))
}

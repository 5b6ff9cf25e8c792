package activity

import (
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

// call is a model call, a tool call or a wait. Its id is kept as a hash, and 0 is none.
type call struct {
	phase    Phase
	id       uint64
	subject  string
	declared time.Duration
	began    time.Time
	unseen   bool
	request
}

// ends reports whether a call's beginning ends an earlier one, which with no id can get no result of its own from then on.
func (c call) ends(earlier call) bool {
	return earlier.id == 0 && (earlier.phase != InTool || c.phase == InTool)
}

// waitID keeps a wait apart from the tool call whose id it may share.
func waitID(id uint64) uint64 { return -id }

// begin opens a call or a wait, and reports whether that is a sign of life.
func (t *Tracker) begin(turn *openTurn, r Report, at time.Time) (isLife bool) {
	next := call{
		phase: Phase(r.Event), id: t.hash(r.Call), began: at, declared: human.FromSeconds(r.ExpectSeconds), unseen: r.Unseen,
	}
	if turn.hasFinished(next.id) {
		return false
	}
	if next.phase == InWait {
		next.id = waitID(next.id)
	}
	if turn.hasFinished(next.id) || next.id != 0 && turn.indexOf(next.id) >= 0 {
		return false
	}

	retries := next.phase == InModel && turn.retrying
	switch next.phase {
	case InModel:
		next.subject, turn.model = r.Model, r.Model
		t.noteProxyAbort(turn, Abort{})
		if retries {
			next.declared = 0
		}
	case InTool:
		next.subject, next.request = limits.Cut(r.Tool, maxSubject), t.requestOf(r.Tool, r)
		turn.noteTool(next.subject)
		t.noteAnswer(turn)
		if !turn.repeated.recent.couldRepeat(next.request) {
			turn.step(at)
		}
	default:
		next.subject = limits.Cut(r.For, maxSubject)
	}
	turn.said = stream{}
	turn.endRefusal(at)
	turn.endCalls(at, next.ends)
	if len(turn.calls) == maxCalls {
		leastUseful := max(slices.IndexFunc(turn.calls, func(c call) bool { return c.phase == InModel }), 0)
		turn.calls = slices.Delete(turn.calls, leastUseful, leastUseful+1)
	}
	turn.calls = append(turn.calls, next)
	return !retries
}

// finish ends the call or wait that a result names, and reports whether that is a sign of life.
func (t *Tracker) finish(turn *openTurn, r Report, at time.Time, settings policy.Agent) (isLife bool) {
	id := t.hash(r.Call)
	if turn.hasFinished(id) {
		return false
	}
	i := turn.indexOf(id)
	if i < 0 && id == 0 {
		i = len(turn.calls) - 1
	}
	if i < 0 {
		waited := turn.indexOf(waitID(id)) >= 0
		if !waited {
			turn.remember(id) // its beginning may yet arrive
		}
		turn.endCalls(at, func(c call) bool { return c.id == waitID(id) })
		return waited || !turn.retrying || r.Outcome == OutcomeOK
	}

	done := turn.calls[i]
	turn.calls = slices.Delete(turn.calls, i, i+1)
	turn.noteEnd(done, at)
	turn.endCalls(at, func(c call) bool { return c.phase == InWait && c.id == waitID(id) })
	switch {
	case done.phase == InTool:
		t.finishTool(turn, done, r, at, settings)
	case done.phase == InWait:
	case r.Outcome == OutcomeOK || r.Outcome == "" && turn.refusal == nil:
		turn.said = stream{}
		turn.endRefusal(at)
		t.newsOf(turn.agent).succeeded(done.subject, done.began)
	default:
		turn.retrying = true
		return false
	}
	return true
}

func (t *Tracker) finishTool(turn *openTurn, done call, r Report, at time.Time, settings policy.Agent) {
	if late := t.requestOf(done.subject, r); late.exact != 0 { // some runtimes know the arguments only now
		done.request = late
	}
	res := t.responseOf(done.request, r, at)
	if turn.repeated.finish(done, res, at, settings.LoopPoll) {
		turn.step(at)
	}
	turn.compare(done.request, res)
	t.nudge(turn, settings)
}

// output takes streamed text, and reports whether it is a sign of life. A tool's output is judged with its result.
func (turn *openTurn) output(r Report, at time.Time) (isLife bool) {
	for i := range turn.calls {
		turn.calls[i].unseen = false
	}
	if r.Text != nil && !turn.in(InTool) {
		turn.said.write(*r.Text, at)
		for _, c := range []byte(*r.Text) {
			turn.text = hashOn(turn.text, c)
		}
	}
	return !turn.said.loops()
}

// step notes that a turn has done something new.
func (turn *openTurn) step(at time.Time) {
	turn.stepAt = latest(turn.stepAt, at)
	turn.repeated.advance()
}

// noteTool keeps the names of the latest tools, each once.
func (turn *openTurn) noteTool(name string) {
	others := slices.DeleteFunc(turn.tools, func(other string) bool { return other == name })
	turn.tools = appendLatest(others, maxNamed, name)
}

// noteAnswer counts as a success a model call that gets no result, since the turn has gone on from it.
func (t *Tracker) noteAnswer(turn *openTurn) {
	for _, c := range turn.calls {
		if c.phase == InModel && c.id == 0 && turn.refusal == nil {
			t.newsOf(turn.agent).succeeded(c.subject, c.began)
		}
	}
}

func (turn *openTurn) endCalls(at time.Time, ends func(call) bool) {
	turn.calls = slices.DeleteFunc(turn.calls, func(c call) bool {
		if !ends(c) {
			return false
		}
		turn.noteEnd(c, at)
		return true
	})
}

func (turn *openTurn) noteEnd(c call, at time.Time) {
	if c.phase == InWait {
		turn.stepAt = skip(turn.stepAt, c.began, at)
	}
	turn.remember(c.id)
}

// endRefusal takes as much of the vendor's retry time as the turn has sat out off both its clocks.
func (turn *openTurn) endRefusal(at time.Time) {
	if r := turn.refusal; r != nil {
		until := r.At.Add(min(at.Sub(r.At), r.RetryAfter))
		turn.aliveAt, turn.stepAt, turn.refusal = skip(turn.aliveAt, r.At, until), skip(turn.stepAt, r.At, until), nil
	}
}

// skip moves the start of a clock on by a time in which the turn could not go on.
func skip(start, from, to time.Time) time.Time { return start.Add(max(to.Sub(latest(from, start)), 0)) }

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

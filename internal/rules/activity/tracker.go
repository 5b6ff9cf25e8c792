package activity

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// The bounds of a Tracker.
const (
	MaxTurns   = 1000    // open at once
	MaxError   = 1 << 10 // bytes that are kept of a turn's error
	maxEnded   = 4096    // turns whose late reports are recognised
	maxParents = 8       // that a report is a sign of life for
)

// overtaking is how far a report and a list of open turns can pass each other on their way.
const overtaking = 2 * time.Second

// Tracker folds the reports of one instance. All its times are by its caller's clock.
// It is not safe for concurrent use.
type Tracker struct {
	seed     maphash.Seed
	turns    map[turnKey]*openTurn
	serial   int64
	ended    []uint64
	listened map[string]time.Time
	news     News
	// advancedAt is the last sign of life of a turn that was neither looping nor told to end.
	advancedAt time.Time
}

type turnKey struct{ agent, id string }

// openTurn is all that is remembered of a turn.
type openTurn struct {
	turnKey
	serial int64
	parent string
	above  *openTurn // the parent, once it has been found
	pid    int
	hook   bool
	tokens int64

	startedAt, aliveAt, stepAt time.Time

	calls    []call // open, oldest first
	results  []call // of tools, while others that overlap them are open
	finished []uint64
	cycles   cycles
	refusal  *Refusal // until the turn goes on
	unlisted bool     // the last list of open turns left it out

	claim  Claim
	learnt bool // the store has spoken of its claim
	lent   Work // the waits and allowances of the turns that work for it

	aborted     string
	abortedAt   time.Time
	abortedWork Work // as it stood then
}

// NewTracker returns a Tracker with no turns.
func NewTracker() *Tracker {
	return &Tracker{seed: maphash.MakeSeed(), turns: map[turnKey]*openTurn{}, listened: map[string]time.Time{}}
}

// Fold takes a batch whose reports have passed [Report.Check], and all name their agent.
func (t *Tracker) Fold(now time.Time, p *policy.Policy, b Batch) {
	for _, report := range b.Reports {
		t.report(now, p.Agent(report.Agent), report)
	}
	for _, agent := range b.Listening {
		t.listened[agent] = now
	}
	if len(b.Listening) > 0 {
		// The process is well, so an agent that it has stopped naming has gone.
		maps.DeleteFunc(t.listened, func(agent string, at time.Time) bool {
			return now.Sub(at) > p.Agent(agent).FunctionalThreshold
		})
	}
	if b.Open != nil {
		t.keepOnly(now, setOf(b.Listening), setOf(b.Open))
	}
	for _, agent := range b.Leaving {
		delete(t.listened, agent)
	}
}

func (t *Tracker) report(now time.Time, settings policy.Agent, r Report) {
	at := now.Add(-human.FromSeconds(r.AgeSeconds))
	turn := t.open(turnKey{r.Agent, r.Turn}, r, now, at)
	if turn == nil {
		return
	}
	turn.parent, turn.pid, turn.hook = cmp.Or(turn.parent, r.Parent), cmp.Or(turn.pid, r.PID), turn.hook || r.Hook
	if turn.claim.Task == "" {
		turn.claim = Claim{Task: r.Task, Token: r.Token}
	}
	isNews := true
	switch r.Event {
	case EventEnd:
		turn.endCalls(at, func(c call) bool { return c.phase == InWait })
	case EventStart:
		isNews = false
		if at.Before(turn.startedAt) {
			turn.startedAt = at
		}
	case EventModel, EventTool, EventWait:
		isNews = t.begin(turn, r, at, settings)
	case EventResult:
		isNews = t.finish(turn, r, at, settings)
	case EventRefused:
		t.refuse(turn, r, at, settings)
	}
	if isNews {
		turn.tokens += r.Tokens
		t.tally(turn.agent).Tokens += r.Tokens
		turn.aliveAt, turn.unlisted = latest(turn.aliveAt, at), false
	}
	t.passOn(turn, settings)
	if r.Event == EventEnd {
		t.tally(turn.agent).alive(at) // also if it was aborted: the agent has heeded that
		t.leaveClaim(turn, "")
		t.end(turn, at, r.Outcome, r.Error)
	}
}

// open returns a report's turn, which it starts if need be, or nil if that has ended.
func (t *Tracker) open(key turnKey, r Report, now, at time.Time) *openTurn {
	turn, mark := t.turns[key], maphash.Comparable(t.seed, key)
	if r.Hook && r.Event == EventStart {
		if turn != nil {
			t.end(turn, at, OutcomeAborted, "")
		}
		turn, t.ended = nil, slices.DeleteFunc(t.ended, func(other uint64) bool { return other == mark })
	}
	endsNothing := r.Hook && r.Event == EventEnd // a session can end without having had a turn
	if turn != nil || endsNothing || slices.Contains(t.ended, mark) {
		return turn
	}
	if len(t.turns) == MaxTurns {
		t.forgetOne()
	}
	t.serial++
	// The step clock starts now: a turn that is sent again does not say when its last step was.
	turn = &openTurn{turnKey: key, serial: t.serial, startedAt: at, aliveAt: at, stepAt: now}
	for _, other := range t.turns {
		if other.parent == key.id && other.above == nil {
			other.above = turn
		}
	}
	t.turns[key] = turn
	return turn
}

// drop forgets a turn. Its children may still point to it, so it must not hold on to a line of others.
func (t *Tracker) drop(turn *openTurn) {
	delete(t.turns, turn.turnKey)
	turn.above = nil
}

// forgetOne makes room at the cost of the agent with the most turns. The turn's next report starts it again.
func (t *Tracker) forgetOne() {
	counts := map[string]int{}
	for key := range t.turns {
		counts[key.agent]++
	}
	dispensable := slices.MinFunc(slices.Collect(maps.Values(t.turns)), func(a, b *openTurn) int {
		return cmp.Or(falseFirst(a.claim.Task != "", b.claim.Task != ""), cmp.Compare(counts[b.agent], counts[a.agent]),
			a.aliveAt.Compare(b.aliveAt), cmp.Compare(a.serial, b.serial))
	})
	t.drop(dispensable)
	t.news.Forgotten++
}

// passOn makes a turn's life and steps count for its agent and for the turns that it works for.
func (t *Tracker) passOn(turn *openTurn, settings policy.Agent) {
	if turn.aborted != "" {
		return
	}
	t.tally(turn.agent).alive(turn.aliveAt)
	if repeats, _ := turn.cycles.repeats(); repeats < settings.LoopWarn {
		t.advancedAt = latest(t.advancedAt, turn.aliveAt)
	}
	if turn.parent != "" && (turn.above == nil || t.turns[turn.above.turnKey] != turn.above) {
		turn.above = t.parentOf(turn)
	}
	turn.forAncestors(func(ancestor *openTurn) {
		ancestor.aliveAt, ancestor.stepAt = latest(ancestor.aliveAt, turn.aliveAt), latest(ancestor.stepAt, turn.stepAt)
	})
}

func (turn *openTurn) forAncestors(visit func(*openTurn)) {
	for ancestor, depth := turn.above, 0; ancestor != nil && depth < maxParents; ancestor, depth = ancestor.above, depth+1 {
		visit(ancestor)
	}
}

// parentOf prefers a turn of the same agent, and then the newest.
func (t *Tracker) parentOf(child *openTurn) (parent *openTurn) {
	if own := t.turns[turnKey{child.agent, child.parent}]; own != nil && own != child {
		return own
	}
	for _, other := range t.turns {
		if other.id == child.parent && other != child && (parent == nil || other.serial > parent.serial) {
			parent = other
		}
	}
	return parent
}

func (t *Tracker) refuse(turn *openTurn, r Report, at time.Time, settings policy.Agent) {
	turn.endRefusal(at)
	turn.refusal = &Refusal{At: at, Reason: r.Reason, Model: r.Model, RetryAfter: human.FromSeconds(r.RetryAfterSeconds)}
	if turn.refusal.RetryAfter > settings.FunctionalThreshold {
		t.tally(turn.agent).refused(*turn.refusal)
	}
}

func (t *Tracker) end(turn *openTurn, at time.Time, outcome, why string) {
	tally := t.tally(turn.agent)
	switch {
	case turn.aborted != "" && outcome != OutcomeOK:
		outcome, why = OutcomeAborted, turn.aborted
	case turn.refusal != nil && (outcome == "" || outcome == OutcomeError):
		outcome, why = OutcomeError, cmp.Or(why, turn.refusal.Reason)
		tally.refused(*turn.refusal)
	case outcome == "" && why != "":
		outcome = OutcomeError
	case outcome == "" || outcome == OutcomeOK:
		outcome = OutcomeOK
		t.noteAnswer(turn)
	}
	tally.ended(Ended{
		ID: turn.id, Task: turn.claim.Task, StartedAt: turn.startedAt, EndedAt: latest(at, turn.startedAt),
		Outcome: outcome, Error: limits.Cut(why, MaxError), Tokens: turn.tokens,
	})
	// Its parents have only now stopped waiting for it.
	turn.forAncestors(func(ancestor *openTurn) {
		ancestor.aliveAt, ancestor.stepAt = latest(ancestor.aliveAt, at), latest(ancestor.stepAt, at)
	})
	t.drop(turn)
	t.ended = appendLatest(t.ended, maxEnded, maphash.Comparable(t.seed, turn.turnKey))
}

// keepOnly ends the turns of the agents that are not open. One that has just reported has to be missed twice.
func (t *Tracker) keepOnly(now time.Time, agents, open map[string]bool) {
	for _, turn := range t.inOrder() {
		switch {
		case !agents[turn.agent] || turn.hook:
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

// Cover forgets the agents for which covered is false.
func (t *Tracker) Cover(covered func(agent string) bool) {
	maps.DeleteFunc(t.turns, func(key turnKey, _ *openTurn) bool { return !covered(key.agent) })
	maps.DeleteFunc(t.listened, func(agent string, _ time.Time) bool { return !covered(agent) })
}

func (t *Tracker) inOrder() []*openTurn {
	return slices.SortedFunc(maps.Values(t.turns), func(a, b *openTurn) int { return cmp.Compare(a.serial, b.serial) })
}

func setOf(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}

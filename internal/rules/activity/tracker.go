package activity

import (
	"cmp"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The bounds of a Tracker.
const (
	MaxTurns = 1000    // open at once
	MaxError = 1 << 10 // bytes that are kept of a turn's error
	maxEnded = 4096    // turns whose late reports are recognised
)

// Tracker folds the reports of one instance. All its times are by its caller's clock.
// It is not safe for concurrent use.
type Tracker struct {
	// Account, if there is one, is charged for all usage. Brake needs it.
	Account Account

	seed  maphash.Seed
	turns map[turnKey]*openTurn
	// These spare a report any look at all the turns. byID has the oldest first.
	byID    map[string][]*openTurn
	aborted map[*openTurn]bool

	serial      int64
	ended       memory[time.Time]
	counted     memory[struct{}]
	proxyAborts memory[Abort] // by claim
	listened    map[string]time.Time
	histories   map[string]*history
	// integrated has the agents whose model calls an integration reports, so that a proxy's reports would be doubles.
	integrated map[string]bool
	news       News
	nudges     []Nudge // of the batch that is being folded
	// advancedAt is the last sign of life of a turn that was neither looping nor told to end.
	advancedAt time.Time
}

type turnKey struct{ agent, id string }

// openTurn is all that is remembered of a turn.
type openTurn struct {
	turnKey
	serial      int64
	parent      string
	above       *openTurn // the parent, once it has been found
	history     *history  // its agent's
	pid         int
	hook, proxy bool
	helper      bool

	used  fleet.Usage
	spent spend.Spent // with the turns that have worked for it
	model string      // that it called last
	tools []string    // the same

	startedAt, aliveAt, stepAt time.Time

	calls    []call // open, oldest first
	finished []uint64
	repeated repetition
	said     stream
	nudges   int
	// text is the hash of all that it has streamed. novel means that something of it was new to its agent, if any was compared.
	text            uint64
	compared, novel bool

	refusal  *Refusal // until the turn goes on
	retrying bool     // a model call has failed since its last sign of life

	listedAt time.Time // when a list of open turns last had it
	unlisted bool      // the last such list left it out

	claim  Claim
	learnt bool // the store has spoken of its claim
	lent   Work // the waits and allowances of the turns that work for it

	aborted     string
	looped      bool // that is why
	braked      bool // or else a brake or a budget is
	abortedAt   time.Time
	abortedWork Work // as it stood then
}

// NewTracker returns a Tracker with no turns.
func NewTracker() *Tracker {
	return &Tracker{
		seed: maphash.MakeSeed(), turns: map[turnKey]*openTurn{}, byID: map[string][]*openTurn{}, aborted: map[*openTurn]bool{},
		ended: memory[time.Time]{size: maxEnded}, counted: memory[struct{}]{size: maxCounted},
		proxyAborts: memory[Abort]{size: MaxTurns},
		listened:    map[string]time.Time{}, histories: map[string]*history{}, integrated: map[string]bool{},
	}
}

// Len returns the number of open turns.
func (t *Tracker) Len() int { return len(t.turns) }

// Fold takes a batch whose reports have passed [Report.Check], and all name their agent.
// It returns the nudges that they call for, for the reply to that batch.
func (t *Tracker) Fold(now time.Time, p *policy.Policy, b Batch) []Nudge {
	t.nudges = nil
	for _, report := range b.Reports {
		if !t.isDouble(report) {
			t.report(now, p.Agent(report.Agent), report)
		}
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
	t.noteListed(now, b)
	if b.Open != nil && len(b.Listening) > 0 {
		t.keepOnly(now, setOf(b.Listening), setOf(b.Open))
	}
	for _, agent := range b.Leaving {
		delete(t.listened, agent)
	}
	return t.nudges
}

// isDouble reports whether a proxy tells of an agent whose integration does.
func (t *Tracker) isDouble(r Report) bool {
	if !r.Proxy && r.Event == EventModel && !t.integrated[r.Agent] {
		t.integrated[r.Agent] = true
		for _, turn := range t.turns {
			if turn.proxy && turn.agent == r.Agent {
				t.leaveClaim(turn, "")
				t.drop(turn)
			}
		}
	}
	return r.Proxy && t.integrated[r.Agent]
}

func (t *Tracker) report(now time.Time, settings policy.Agent, r Report) {
	at := now.Add(-human.FromSeconds(r.AgeSeconds))
	turn := t.open(turnKey{r.Agent, r.Turn}, r, now, at)
	if turn == nil {
		t.count(nil, r)
		return
	}
	turn.parent, turn.pid = cmp.Or(turn.parent, r.Parent), cmp.Or(turn.pid, r.PID)
	turn.hook, turn.proxy = turn.hook || r.Hook, turn.proxy || r.Proxy
	if turn.claim.Task == "" {
		turn.claim, turn.helper = Claim{Task: r.Task, Token: r.Token}, r.Helper
	}
	t.findParent(turn)
	t.count(turn, r)
	isLife := false
	switch r.Event {
	case EventStart:
		if at.Before(turn.startedAt) {
			turn.startedAt = at
		}
	case EventModel, EventTool, EventWait:
		isLife = t.begin(turn, r, at)
	case EventResult:
		isLife = t.finish(turn, r, at, settings)
	case EventOutput:
		isLife = turn.output(r, at)
	case EventRefused:
		t.refuse(turn, r, at, settings)
	case EventEnd:
		isLife = true
		turn.endCalls(at, func(c call) bool { return c.phase == InWait })
		hasReason := turn.refusal != nil && turn.refusal.Reason != "" // from a report that knew the model
		if r.Reason != "" && !hasReason && (r.Outcome == "" || r.Outcome == OutcomeError) {
			r.Model = cmp.Or(r.Model, turn.model)
			t.refuse(turn, r, at, settings)
		}
	}
	if isLife {
		turn.aliveAt, turn.unlisted, turn.retrying = latest(turn.aliveAt, at), false, false
	}
	t.passOn(turn, settings)
	if r.Event == EventEnd {
		t.newsOf(turn.agent).alive(at) // also if it was aborted: the agent has heeded that
		t.leaveClaim(turn, "")
		turn.noteExchange(at, settings)
		t.forgetInterrupted(turn, r)
		t.end(turn, at, r.Outcome, r.Error)
	}
}

// open returns a report's turn, which it starts if need be, or nil if that has ended.
func (t *Tracker) open(key turnKey, r Report, now, at time.Time) *openTurn {
	turn := t.turns[key]
	endedAt, ended := t.ended.get(maphash.Comparable(t.seed, key))
	switch {
	case r.Hook && r.Event == EventStart:
		if turn != nil {
			t.leaveClaim(turn, "")
			t.end(turn, at, OutcomeAborted, "")
		}
	case turn != nil:
		return turn
	case r.Hook && r.Event == EventEnd: // a session can end without having had a turn
		return nil
	case ended && (!r.Hook || r.Event == EventResult || at.Before(endedAt)): // another hook can make a session go on
		return nil
	}
	if len(t.turns) == MaxTurns {
		t.makeRoom()
	}
	t.serial++
	h := t.historyOf(key.agent)
	h.startedAt = latest(h.startedAt, at)
	// The step clock starts now: a turn that is sent again does not say when its last step was.
	turn = &openTurn{turnKey: key, history: h, serial: t.serial, startedAt: at, aliveAt: at, stepAt: now}
	t.turns[key], t.byID[key.id] = turn, append(t.byID[key.id], turn)
	return turn
}

// drop forgets a turn, whose next report starts it again. Its children may still point to it, so it lets go of its parent.
func (t *Tracker) drop(turn *openTurn) {
	delete(t.turns, turn.turnKey)
	delete(t.aborted, turn)
	t.byID[turn.id] = slices.DeleteFunc(t.byID[turn.id], func(other *openTurn) bool { return other == turn })
	if len(t.byID[turn.id]) == 0 {
		delete(t.byID, turn.id)
	}
	turn.above = nil
}

// makeRoom forgets the longest silent turns of the agent that has most. It takes several, so that it is seldom needed.
func (t *Tracker) makeRoom() {
	const atOnce = MaxTurns / 20
	counts := map[string]int{}
	for key := range t.turns {
		counts[key.agent]++
	}
	dispensable := slices.SortedFunc(maps.Values(t.turns), func(a, b *openTurn) int {
		return cmp.Or(falseFirst(a.claim.Task != "", b.claim.Task != ""), cmp.Compare(counts[b.agent], counts[a.agent]),
			a.aliveAt.Compare(b.aliveAt), cmp.Compare(a.serial, b.serial))
	})
	for _, turn := range dispensable[:atOnce] {
		t.drop(turn)
	}
	t.news.Forgotten += atOnce
}

// passOn makes a turn's life and steps count for its agent and for the turns that it works for.
func (t *Tracker) passOn(turn *openTurn, settings policy.Agent) {
	if turn.aborted != "" {
		return
	}
	t.newsOf(turn.agent).alive(turn.aliveAt)
	if turn.repeated.loop.repeats < settings.LoopWarn {
		t.advancedAt = latest(t.advancedAt, turn.aliveAt)
	}
	turn.feedAncestors(turn.aliveAt, turn.stepAt)
}

// refuse notes a vendor's no, which is no sign of life. One with no reason calls for no cooldown.
func (t *Tracker) refuse(turn *openTurn, r Report, at time.Time, settings policy.Agent) {
	turn.endRefusal(at)
	turn.retrying = true
	turn.refusal = &Refusal{At: at, Reason: r.Reason, Model: r.Model, RetryAfter: human.FromSeconds(r.RetryAfterSeconds)}
	if r.Reason != "" && turn.refusal.RetryAfter > settings.FunctionalThreshold {
		t.newsOf(turn.agent).refused(*turn.refusal)
	}
}

// Cover forgets the agents for which covered is false.
func (t *Tracker) Cover(covered func(agent string) bool) {
	for _, turn := range t.turns {
		if !covered(turn.agent) {
			t.drop(turn)
		}
	}
	maps.DeleteFunc(t.listened, func(agent string, _ time.Time) bool { return !covered(agent) })
	maps.DeleteFunc(t.histories, func(agent string, _ *history) bool { return !covered(agent) })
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

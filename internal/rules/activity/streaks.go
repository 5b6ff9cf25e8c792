package activity

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// How many turns in a row have to go wrong before that counts against their agent.
const (
	FailuresInARow = 5
	LoopsInARow    = 3
)

// Streak is a number of an agent's turns in a row that went wrong in one way. The json tags are the stored format.
type Streak struct {
	Count  int       `json:"count"`
	Since  time.Time `json:"since"`
	LastAt time.Time `json:"last_at"`
	Last   string    `json:"last,omitzero"` // what went wrong
}

// Plus returns the streak with a later one added.
func (s Streak) Plus(later Streak) Streak {
	if later.Count == 0 {
		return s
	}
	return Streak{s.Count + later.Count, cmp.Or(s.Since, later.Since), later.LastAt, later.Last}
}

// Shifted returns the streak by a clock that is ahead by d.
func (s Streak) Shifted(d time.Duration) Streak {
	s.Since, s.LastAt = shift(s.Since, d), shift(s.LastAt, d)
	return s
}

func streakOfOne(at time.Time, what string) Streak {
	const maxLast = 300
	return Streak{1, at, at, limits.Ends(what, maxLast)}
}

// LoopAbort is the abort of a turn that looped, and that worked neither for a task nor for another of its agent's turns.
type LoopAbort struct {
	Streak
	StartedAt time.Time
	// OthersAt is when another turn of the agent, which is still open and well, last showed life.
	OthersAt time.Time
}

// After returns the streak of aborts with this one. Turns that looped side by side count as one.
func (a LoopAbort) After(before Streak, ahead time.Duration) Streak {
	switch {
	case shift(a.OthersAt, ahead).After(before.LastAt):
		return a.Shifted(ahead)
	case a.StartedAt.Add(ahead).Before(before.LastAt):
		return before
	default:
		return before.Plus(a.Shifted(ahead))
	}
}

// isTop reports whether a turn is no sub-agent of one of its own agent's.
func (turn *openTurn) isTop() bool {
	return turn.parent == "" || turn.above != nil && turn.above.agent != turn.agent
}

// noteOutcome adds a turn that has ended to its agent's streaks. Tasks and refusals have rules of their own.
func (t *Tracker) noteOutcome(turn *openTurn, ended Ended) {
	switch news := t.newsOf(turn.agent); {
	case !turn.isTop():
	case ended.Outcome == OutcomeOK:
		news.Succeeded, news.Failures, news.LoopAborts = true, Streak{}, nil
	case ended.Outcome == OutcomeError && turn.claim.Task == "" && (turn.refusal == nil || turn.refusal.Reason == ""):
		news.Failures = news.Failures.Plus(streakOfOne(ended.EndedAt, ended.Error))
	}
}

// noteLoopAbort makes news of a turn that has just been aborted as a loop.
func (t *Tracker) noteLoopAbort(turn *openTurn, now time.Time, p *policy.Policy) {
	if !turn.isTop() || turn.claim.Task != "" {
		return
	}
	abort := LoopAbort{Streak: streakOfOne(now, turn.aborted), StartedAt: turn.startedAt}
	for _, other := range t.turns {
		if other.agent == turn.agent && other.aborted == "" && other.isTop() {
			if _, verdict := other.view(now, p); !verdict.Looping {
				abort.OthersAt = latest(abort.OthersAt, other.aliveAt)
			}
		}
	}
	news := t.newsOf(turn.agent)
	news.LoopAborts = appendLatest(news.LoopAborts, maxNews, abort)
}

// Exchange is a series of an agent's turns that follow each other closely, and bring nothing new.
// The json tags are the stored format.
type Exchange struct {
	Agent string      `json:"agent"`
	Turns int         `json:"turns"`
	Since time.Time   `json:"since"`
	Tools string      `json:"tools,omitzero"`
	Used  fleet.Usage `json:"used,omitzero"`
}

// Describe says what is repeated, for how long and at what cost. It completes "it …".
func (e Exchange) Describe(now time.Time) string {
	what := "the same text"
	if e.Tools != "" {
		what = "the same calls of " + e.Tools
	}
	return fmt.Sprintf("has repeated %s in %s over %s with nothing new%s",
		what, human.Count(e.Turns, "turn"), human.Rough(now.Sub(e.Since)), spending(e.Used))
}

// history is what an agent's turns have brought, by which the agent is judged as a turn is.
type history struct {
	startedAt time.Time // of its latest turn
	// listenedAt is when it last listened with no list of open turns, which speaks for all of them.
	listenedAt time.Time
	recent     recentCalls
	exchange   stretch
	used       fleet.Usage // in the exchange
}

func (t *Tracker) historyOf(agent string) *history {
	if t.histories[agent] == nil {
		t.histories[agent] = &history{}
	}
	return t.histories[agent]
}

// compare judges a call, or all of a turn's text, against what the agent's turns have had.
// If it is new, the turns that this one works for are in no loop.
func (turn *openTurn) compare(req request, res response) {
	isNew := turn.history.recent.add(req, res) != stale
	turn.compared, turn.novel = true, turn.novel || isNew
	turn.forAncestors(func(ancestor *openTurn) {
		ancestor.compared = true
		if isNew && turn.aborted == "" {
			ancestor.novel, ancestor.repeated.loop = true, run{}
		}
	})
}

// noteExchange adds a turn that has ended to its agent's exchange, or ends that. A turn with nothing to compare is new.
func (turn *openTurn) noteExchange(at time.Time, settings policy.Agent) {
	if turn.text != 0 {
		turn.compare(request{exact: turn.text}, response{steady: turn.text})
	}
	if !turn.isTop() || turn.aborted != "" {
		return
	}
	h := turn.history
	isNew := turn.novel || !turn.compared || turn.claim.Task != ""
	if isNew || turn.startedAt.Sub(h.exchange.last) > settings.LoopPoll {
		h.exchange, h.used = stretch{}, fleet.Usage{}
	}
	if !isNew {
		h.exchange.extend(turn.startedAt, at, turn.tools...)
		h.used = plus(h.used, turn.used)
	}
}

// Exchanges lists those that have lasted stuck_warn and still go on, by agent.
func (t *Tracker) Exchanges(now time.Time, p *policy.Policy) (all []Exchange) {
	for agent, h := range t.histories {
		if h.exchange.count <= 1 || h.exchange.lasted() <= p.StuckWarn {
			continue
		}
		nextBy := h.exchange.last.Add(p.Agent(agent).LoopPoll)
		goesOn := !now.After(nextBy)
		for _, turn := range t.turns {
			follows := turn.startedAt.After(h.exchange.since) && !turn.startedAt.After(nextBy)
			goesOn = goesOn || turn.agent == agent && follows && !turn.novel
		}
		if goesOn {
			all = append(all, Exchange{agent, h.exchange.count, h.exchange.since, namesOf(h.exchange.tools), h.used})
		}
	}
	slices.SortFunc(all, func(a, b Exchange) int { return cmp.Compare(a.Agent, b.Agent) })
	return all
}

package proxy

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

const (
	// stopLasts is how long a stopped turn is refused, from its first refusal on. That outlasts a framework's
	// retries, and yet lets a person ask the same again.
	stopLasts = 30 * time.Second
	// startsOver is how soon after that refusal the turn's first request is a framework's next try, and no person's.
	startsOver = 3 * time.Second
	maxNudges  = 4096
)

// turn is a conversation with a call in flight, or one whose next request is expected.
type turn struct {
	id, agent string
	task      string
	token     int64
	serial    int // of its last model call

	opening uint64 // stands for its first request

	// Its last request, and the last reply that it got.
	length          int
	prefix, context uint64
	response        string
	calls           []openCall
	// awaitsResults means that the last request got that reply. Otherwise the client may repeat the request.
	awaitsResults bool

	cut       context.CancelCauseFunc // of its call in flight, or nil
	nudge     activity.Nudge          // not yet passed on
	stopped   error
	refusedAt time.Time // when its client was first told that it is stopped
}

// openCall is a tool call that has no result yet. Reports use an id of ours, since some vendors repeat theirs.
type openCall struct{ vendorID, id string }

// report fills in what describes the turn. Every report has it, since the host may have forgotten the turn.
func (t *turn) report(r activity.Report) activity.Report {
	r.Agent, r.Turn, r.Task, r.Token, r.Proxy = t.agent, t.id, t.task, t.token, true
	return r
}

func (t *turn) end(outcome, why string) activity.Report {
	return t.report(activity.Report{Event: activity.EventEnd, Outcome: outcome, Error: why})
}

func (t *turn) extendedBy(r *request) bool {
	return t.length > 0 && len(r.prefixes) > t.length && r.prefixes[t.length-1] == t.prefix
}

// fit says how surely a request continues the turn: 0 if it does not. answered has the ids of its last results.
func (t *turn) fit(r *request, answered []string, onlyResults bool) (score int) {
	if t.stopped != nil && time.Since(t.refusedAt) < startsOver && t.opening != 0 && r.whole() == t.opening {
		return 1
	}
	answers := slices.ContainsFunc(t.calls, func(c openCall) bool {
		return c.vendorID != "" && slices.Contains(answered, c.vendorID)
	})
	if !t.awaitsResults {
		repeats := t.length > 0 && r.whole() == t.prefix+t.context
		if repeats || answers && onlyResults { // a person's next message is a new turn
			return 1
		}
		return 0
	}
	if answers || r.previous != "" && r.previous == t.response {
		score += 8
	}
	if t.extendedBy(r) {
		score += 4
	}
	if score > 0 && r.context == t.context {
		score += 2
	}
	return score
}

// table ties requests to turns. While a turn has a call in flight, that call owns all of it but nudge and stopped.
type table struct {
	prefix string // of its turns' ids

	mu     sync.Mutex
	turns  []*turn // the least recently used first
	serial int
	// nudges has the texts that were added, by the prefix of their message. A client never sees them, so each
	// later request needs them again.
	nudges     map[uint64]string
	nudgeOrder []uint64
}

func newTable() *table { return &table{prefix: random.ID()[:8] + "-", nudges: map[uint64]string{}} }

// take returns the turn that a request continues, or else a new one, and gives it a call in flight.
func (tb *table) take(agent string, r *request, tail []message, cut context.CancelCauseFunc) (t *turn, isNew bool) {
	var answered []string
	onlyResults := true
	for _, m := range tail {
		onlyResults = onlyResults && m.said == nil
		for _, result := range m.results[max(len(m.results)-maxCalls, 0):] {
			answered = append(answered, result.id)
		}
	}
	tb.mu.Lock()
	defer tb.mu.Unlock()
	now, best := time.Now(), 1
	tb.turns = slices.DeleteFunc(tb.turns, func(t *turn) bool {
		return !t.refusedAt.IsZero() && now.Sub(t.refusedAt) > stopLasts
	})
	for _, other := range tb.turns {
		if other.cut != nil || other.agent != agent {
			continue
		}
		if score := other.fit(r, answered, onlyResults); score >= best {
			t, best = other, score
		}
	}
	if isNew = t == nil; isNew {
		tb.serial++
		t = &turn{id: tb.prefix + strconv.Itoa(tb.serial), agent: agent, opening: r.whole()}
	}
	tb.remove(t)
	idle := slices.IndexFunc(tb.turns, func(t *turn) bool { return t.cut == nil })
	if idle >= 0 && len(tb.turns) >= activity.MaxTurns {
		tb.remove(tb.turns[idle])
	}
	tb.turns, t.cut = append(tb.turns, t), cut
	if t.stopped != nil {
		cut(t.stopped)
	}
	return t, isNew
}

func (tb *table) remove(t *turn) {
	if i := slices.Index(tb.turns, t); i >= 0 {
		tb.turns = slices.Delete(tb.turns, i, i+1)
	}
}

// release ends a turn's call in flight, and reports whether the turn has been stopped.
// told says that the client has been refused.
func (tb *table) release(t *turn, over, told bool) (stopped bool) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if t.cut = nil; over {
		tb.remove(t)
	}
	if told && t.refusedAt.IsZero() {
		t.refusedAt = time.Now()
	}
	return t.stopped != nil
}

// obey takes a host's reply, and returns the ends of the turns that it has stopped between calls, and the new reasons.
func (tb *table) obey(reply activity.Reply) (ends []activity.Report, reasons []string) {
	if len(reply.Abort)+len(reply.Nudge) == 0 {
		return nil, nil
	}
	tb.mu.Lock()
	defer tb.mu.Unlock()
	byID := make(map[string]*turn, len(tb.turns))
	for _, t := range tb.turns {
		byID[t.id] = t
	}
	for _, nudge := range reply.Nudge {
		if t := byID[nudge.Turn]; t != nil {
			t.nudge = nudge
		}
	}
	for _, abort := range reply.Abort {
		if !strings.HasPrefix(abort.Turn, tb.prefix) {
			continue
		}
		t := cmp.Or(byID[abort.Turn], &turn{id: abort.Turn, agent: abort.Agent})
		if t.stopped == nil {
			reasons = append(reasons, abort.Reason)
		}
		if t.stopped = stopError(abort.Reason); t.cut != nil {
			t.cut(t.stopped)
		} else {
			ends = append(ends, t.end(activity.OutcomeAborted, ""))
		}
	}
	return ends, reasons
}

// nudgesFor returns the texts that a request has to carry, by message: those of earlier requests, and the turn's new one,
// which it also returns by itself.
func (tb *table) nudgesFor(t *turn, r *request, added []message) (texts map[int]string, latest *activity.Nudge) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	if nudge := t.nudge; nudge.Text != "" {
		t.nudge = activity.Nudge{}
		if i := r.nudgeTarget(added); i >= 0 && tb.nudges[r.prefixes[i]] == "" {
			tb.nudges[r.prefixes[i]], tb.nudgeOrder, latest = nudge.Text, append(tb.nudgeOrder, r.prefixes[i]), &nudge
		}
		if len(tb.nudgeOrder) > maxNudges {
			delete(tb.nudges, tb.nudgeOrder[0])
			tb.nudgeOrder = tb.nudgeOrder[1:]
		}
	}
	texts = map[int]string{}
	for i, prefix := range r.prefixes {
		if text := tb.nudges[prefix]; text != "" {
			texts[i] = text
		}
	}
	return texts, latest
}

// endAll ends the turns of a command that has exited. One that ends well has taken its last tool call for an answer.
func (tb *table) endAll(failed bool) (ends []activity.Report) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	for _, t := range tb.turns {
		switch {
		case t.stopped != nil:
		case !t.awaitsResults:
			ends = append(ends, t.end(activity.OutcomeError, "its last model call got no answer"))
		case failed:
			ends = append(ends, t.end(activity.OutcomeError, "its process has failed"))
		default:
			ends = append(ends, t.end(activity.OutcomeOK, ""))
		}
	}
	tb.turns = nil
	return ends
}

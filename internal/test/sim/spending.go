package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	tokensPerCall = 1000
	// spendSlack allows for one host's write and another's read, on the slowest way to the store and after a backoff.
	spendSlack = 25 * time.Second
	// clockSlack is how far a host's idea of the store's time can be off.
	clockSlack = 3 * time.Second
)

// journal is the file that a sidecar hands on to the next one of its program.
type journal struct {
	text   []byte
	name   string
	holder *process // nil if it is free
	// informed means that its holders have had the time to read the policy.
	informed bool
}

func (j *journal) Load() []byte           { return j.text }
func (j *journal) Save(text []byte) error { j.text = text; return nil }

// takeJournal is called with the lock held.
func (w *world) takeJournal(p *process) *journal {
	i := slices.IndexFunc(w.journals, func(j *journal) bool { return j.name == p.name && j.holder == nil })
	if i < 0 {
		i, w.journals = len(w.journals), append(w.journals, &journal{name: p.name})
	}
	w.journals[i].holder = p
	return w.journals[i]
}

// modelCall is one whose usage has been reported.
type modelCall struct {
	agent, turn string
	journal     *journal
	// It was counted between these.
	from, by time.Time
}

// runAway has an agent start turn after turn, each of so many calls that are all new, until its process ends or for a time.
func (w *world) runAway(p *process, agent string, calls int, lasts time.Duration) {
	end := time.Now().Add(lasts)
	w.running.Go(func() {
		for n := 0; time.Now().Before(end) && timing.Sleep(p.living, quickCall); n++ {
			w.spendTurn(p, agent, fmt.Sprintf("%s/%s/%d", p.id, agent, n), calls)
		}
	})
}

// spendTurn asks before each call, as the proxy does.
func (w *world) spendTurn(p *process, agent, turn string, calls int) {
	report := func(r activity.Report) (abort string, sent bool) {
		w.beforeReport(p, turn)
		if r.Agent, r.Turn, r.Model = agent, turn, "m"; p.isGone() {
			return "", false
		}
		if r.Event == activity.EventResult {
			call := &modelCall{agent: agent, turn: turn, journal: p.journal, from: w.now(), by: forever()}
			w.locked(func() { w.modelCalls = append(w.modelCalls, call) })
			defer w.locked(func() { call.by = w.now() })
		}
		reply, err := p.manager.Report(p.living, activity.Batch{Reports: []activity.Report{r}})
		w.must(err)
		if i := slices.IndexFunc(reply.Abort, func(a activity.Abort) bool { return a.Turn == turn }); i >= 0 {
			abort = reply.Abort[i].Reason
		}
		return abort, !p.isGone()
	}
	defer report(activity.Report{Event: activity.EventEnd})
	for n := range calls {
		asked := w.now()
		abort, sent := report(activity.Report{Event: activity.EventModel, Call: fmt.Sprint(n)})
		if !sent {
			return
		}
		w.locked(func() { w.sawAnswer(p, agent, turn, asked, abort) })
		if abort != "" || !timing.Sleep(p.living, quickCall) {
			return
		}
		report(activity.Report{Event: activity.EventResult, Call: fmt.Sprint(n), Usage: fleet.Usage{Input: tokensPerCall}})
	}
}

// inTouch reports whether a process has been able to reach the store for spendSlack, until a time.
func (w *world) inTouch(p *process, until time.Time) bool {
	from := until.Add(-spendSlack)
	return p != nil && !p.unwell && !p.side.lossy && p.wellFrom.Before(from) && w.storeWellSince(from, w.now().Sub(from))
}

// sawAnswer holds a host's yes or no to a call to promise 11. It knows the budgets that are in tokens.
func (w *world) sawAnswer(p *process, agent, turn string, asked time.Time, abort string) {
	p.journal.informed = p.journal.informed || w.inTouch(p, asked)
	own, deserved := w.policy.Limits(agent), false
	for i, limit := range append(own, w.policy.FleetLimits()...) {
		known, all := w.spentAgainst(limit, i >= len(own), p, agent, turn, asked)
		deserved = deserved || all >= limit.Tokens
		if abort == "" && limit.Tokens > 0 && known >= limit.Tokens && p.journal.informed {
			w.broke(11, "%s let %s call its model with %d tokens spent of %s", p.id, agent, known, limit)
		}
	}
	if strings.Contains(abort, "budget") {
		w.inject("spent budget", turn)
		if !deserved {
			w.broke(11, "%s was within its budgets, and was told: %s", agent, abort)
		}
	}
}

// spentAgainst returns the tokens that a process has to know of, and all that can count against a limit.
func (w *world) spentAgainst(
	limit spend.Limit, ofFleet bool, p *process, agent, turn string, asked time.Time,
) (known, all int64) {
	var earliest, latest time.Time // that the period can start, by a clock that is off
	if limit.Per.OnCalendar() {
		earliest, _ = limit.Per.Bounds(asked.Add(-clockSlack))
		latest, _ = limit.Per.Bounds(w.now().Add(clockSlack))
	}
	for _, c := range w.modelCalls {
		if !ofFleet && c.agent != agent || !limit.Per.OnCalendar() && c.turn != turn || c.by.Before(earliest.Add(-clockSlack)) {
			continue
		}
		all += tokensPerCall
		heard := c.by.Before(asked.Add(-spendSlack)) && w.inTouch(p, asked) && w.inTouch(c.journal.holder, asked)
		if c.from.After(latest.Add(clockSlack)) && (c.journal == p.journal && c.by.Before(asked) || heard) {
			known += tokensPerCall
		}
	}
	return known, all
}

package sim

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// What a turn can do.
const (
	steps        = "steps" // one new tool call after another
	quietTool    = "runs"  // one tool call
	polls        = "polls" // the same slow tool call again and again
	waits        = "waits" // for a person
	loops        = "loops" // the same quick tool call, until it is aborted
	hangsInTool  = "hangs-in-tool"
	hangsInModel = "hangs-in-model"
	retries      = "retries" // a model call that fails each time, until it is aborted
)

const (
	quickCall = 2 * time.Second
	slowCall  = 15 * time.Second
)

// turn is one of a gateway's turns, and what really became of it.
type turn struct {
	id, agent string
	does      string
	style     *style // nil if it reports digests
	lasts     time.Duration
	stubborn  bool // it ignores an abort

	process        *process
	startedAt      time.Time
	startedByTimer time.Time
	stop           context.CancelFunc
	aborted, ended bool
}

// doomed reports a turn that ends only when it is aborted.
func (t *turn) doomed() bool {
	return slices.Contains([]string{loops, hangsInTool, hangsInModel, retries}, t.does)
}

// age leaves out the time in which the host slept.
func (t *turn) age() time.Duration { return time.Since(t.startedByTimer) }

// beforeReport keeps a report apart from the manager's ticks and from other reports, so that their order is the seed's.
func (w *world) beforeReport(p *process, who string) {
	time.Sleep(w.dice.upTo(time.Millisecond, who, 0))
	p.main.whileFrozen()
}

// listen is a gateway's event loop. It stands still while its program is frozen.
func (w *world) listen(ctx context.Context, p *process) {
	const long, short = 19.5, 0.5 // seconds, which end between the manager's ticks
	wait := long
	for w.beforeReport(p, p.id); ctx.Err() == nil; w.beforeReport(p, p.id) {
		reply, err := p.manager.Report(ctx, activity.Batch{Listening: p.agents, WaitSeconds: wait})
		w.must(err)
		if wait = long; len(reply.Abort) > 0 {
			wait = short // or the manager would cut it to a tick
		}
		w.locked(func() {
			for _, abort := range reply.Abort {
				if t := w.turns[abort.Turn]; t != nil { // a runaway hears of its own
					w.sawAbort(t, abort.Reason)
				}
			}
		})
	}
}

// beginTurn has a gateway start a turn.
func (w *world) beginTurn(p *process, t *turn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var ctx context.Context
	ctx, t.stop = context.WithCancel(p.living)
	t.process, t.startedAt, t.startedByTimer, w.turns[t.id] = p, w.now(), time.Now(), t
	w.note("%s begins the turn %s of %s, which %s", p.id, t.id, t.agent, t.does)
	w.running.Go(func() {
		report := func(r activity.Report) {
			w.beforeReport(p, t.id)
			r.Agent, r.Turn = t.agent, t.id
			if !p.isGone() {
				_, err := p.manager.Report(ctx, activity.Batch{Reports: []activity.Report{r}})
				w.must(err)
			}
		}
		report(activity.Report{Event: activity.EventStart})
		t.play(ctx, report)
		report(activity.Report{Event: activity.EventEnd})
		w.locked(func() { t.ended = true })
	})
}

func (t *turn) play(ctx context.Context, report func(activity.Report)) {
	for n := 0; t.does == retries && t.age() < t.lasts; n++ {
		report(activity.Report{Event: activity.EventModel, Call: fmt.Sprint(n)})
		if !timing.Sleep(ctx, slowCall) {
			return
		}
		report(activity.Report{Event: activity.EventRefused, Call: fmt.Sprint(n), Error: "the stream was disconnected"})
	}
	event, took, same := activity.EventTool, t.lasts, true
	switch t.does {
	case steps:
		took, same = quickCall, false
	case polls:
		took = slowCall
	case waits:
		event = activity.EventWait
	case loops:
		took = quickCall
	case hangsInModel:
		event = activity.EventModel
	}
	for n := 0; t.age() < t.lasts; n++ {
		call, digest := fmt.Sprint(n), "same"
		if !same {
			digest = call
		}
		begin := activity.Report{Event: event, Call: call, Tool: "bash", For: "a person", Digest: digest}
		end := activity.Report{Event: activity.EventResult, Call: call, Digest: digest}
		if t.style != nil {
			t.style.tell(n, &begin, &end)
		}
		report(begin)
		if !timing.Sleep(ctx, took) {
			return
		}
		report(end)
	}
}

// openTurn names a turn that has neither ended nor been told to, or is empty.
func (w *world) openTurn() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(w.turns)) {
		if t := w.turns[id]; !t.ended && !t.aborted {
			return id
		}
	}
	return ""
}

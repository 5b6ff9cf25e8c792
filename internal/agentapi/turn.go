package agentapi

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Turn reports one turn over a Link, and never keeps the turn waiting. It is safe for concurrent use.
type Turn struct {
	link  *Link
	start queued
	stop  context.CancelCauseFunc

	// The link's lock guards these.
	calls   []queued // that are open
	aliveAt time.Time
	nudge   string
	ended   bool
}

// Begin reports the start of a turn. The context ends with [fleet.ErrTurnAborted] when the host names it. Call End.
func (l *Link) Begin(ctx context.Context, start activity.Report) (context.Context, *Turn) {
	start.Event, start.PID = activity.EventStart, os.Getpid()
	t := &Turn{link: l, start: queued{Report: start, at: time.Now()}}
	ctx, t.stop = context.WithCancelCause(ctx)
	t.Send(start)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.turns[t.key()] = t
	l.start(&l.polling, l.poll)
	return context.WithValue(ctx, currentTurn{}, t), t
}

type currentTurn struct{}

// TurnOf returns the turn that a context belongs to, or nil.
func TurnOf(ctx context.Context) *Turn {
	t, _ := ctx.Value(currentTurn{}).(*Turn)
	return t
}

// ID returns the turn's id.
func (t *Turn) ID() string { return t.start.Turn }

func (t *Turn) key() turnKey { return turnKey{t.start.Agent, t.start.Turn} }

// Send queues a report, and fills in whose it is. It cuts texts that are too long. After End it does nothing.
func (t *Turn) Send(report activity.Report) {
	report.Agent, report.Turn = t.start.Agent, t.start.Turn
	report.Error = limits.Ends(secret.Mask(report.Error), activity.MaxError)
	if err := report.Check(); err != nil { // JSON may not carry it to a host, which would mend it
		t.link.log.Warn("a report had a mistake", "error", err)
		report = report.Mended()
	}
	next := queued{Report: shortened(report), at: time.Now()}
	t.link.mu.Lock()
	defer t.link.mu.Unlock()
	if t.ended {
		return
	}
	t.aliveAt, t.ended = next.at, report.Event == activity.EventEnd
	t.noteCall(next)
	t.link.enqueue(next)
}

// noteCall remembers what a new host would have to be told.
func (t *Turn) noteCall(next queued) {
	const maxCalls = 512
	switch next.Event {
	case activity.EventResult:
		t.calls = slices.DeleteFunc(t.calls, func(c queued) bool {
			return c.Call == next.Call && c.Event != activity.EventRefused
		})
	case activity.EventModel, activity.EventTool, activity.EventWait, activity.EventRefused:
		t.calls = slices.DeleteFunc(t.calls, func(c queued) bool { return c.Call == "" })
		t.calls = append(t.calls[max(len(t.calls)+1-maxCalls, 0):], next)
	}
}

// retold returns the reports that bring a new host up to date.
func (t *Turn) retold() []queued {
	alive := activity.Report{Agent: t.start.Agent, Turn: t.start.Turn, Event: activity.EventOutput}
	return slices.Concat([]queued{t.start}, t.calls, []queued{{Report: alive, at: t.aliveAt}})
}

// flushPatience is how long a turn waits for its host, which as a rule answers within a millisecond.
// It is over the time that the host gives a slow store to tell of a brake.
const flushPatience = time.Second

// Flush waits briefly for the answer to the reports so far. If that aborts the turn, its context has then ended.
func (t *Turn) Flush() { t.link.flush(flushPatience) }

// Nudge returns, once, the text that the host has for the turn's model after the reports so far, or "".
func (t *Turn) Nudge() (text string) {
	t.Flush()
	t.link.mu.Lock()
	defer t.link.mu.Unlock()
	text, t.nudge = t.nudge, ""
	return text
}

// End reports the turn's end, and ends its context. It gives the report a moment to leave, in case the process exits next.
func (t *Turn) End(report activity.Report) {
	report.Event = activity.EventEnd
	t.Send(report)
	t.stop(nil)
	l := t.link
	l.mu.Lock()
	if delete(l.turns, t.key()); len(l.turns)+len(l.claims) == 0 {
		l.repoll()
	}
	l.mu.Unlock()
	l.flush(flushPatience)
}

// ErrLooped comes with [fleet.ErrTurnAborted] if the turn was aborted as a loop.
var ErrLooped = errors.New("the turn looped")

func (t *Turn) abort(abort activity.Abort) { t.stop(AbortError(abort)) }

// AbortError is the cause with which an aborted turn's work ends.
func AbortError(abort activity.Abort) error {
	why := errors.New(abort.Reason)
	switch {
	case abort.ClaimLost:
		why = errs.New(fleet.ErrClaimLost, "%s", abort.Reason)
	case abort.Loop:
		why = errs.New(ErrLooped, "%s", abort.Reason)
	}
	return errs.New(fleet.ErrTurnAborted, "turn aborted: %w", why)
}

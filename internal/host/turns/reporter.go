package turns

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Reporter reports one turn to a host, and never keeps the turn waiting. It is safe for concurrent use.
type Reporter struct {
	host  socket.Host
	log   *slog.Logger
	start stamped
	stop  context.CancelCauseFunc
	// queued wakes the sender. tried is closed once that has tried to send the end.
	queued, tried chan struct{}

	mu      sync.Mutex
	queue   []stamped
	calls   []stamped // that are open
	aliveAt time.Time
	ended   bool
	sidecar string // who has had the reports so far
}

type stamped struct {
	activity.Report
	at time.Time
}

// maxQueued bounds what waits for a host that is away, and the open calls that are remembered.
const maxQueued = 512

// Begin reports the start of a turn. The context ends with [fleet.ErrTurnAborted] when the host names it. Call End.
func Begin(ctx context.Context, host socket.Host, start activity.Report, log *slog.Logger) (context.Context, *Reporter) {
	start.Event = activity.EventStart
	r := &Reporter{
		host: host, log: log.With("agent", start.Agent, "turn", start.Turn), start: stamped{start, time.Now()},
		queued: make(chan struct{}, 1), tried: make(chan struct{}),
	}
	ctx, r.stop = context.WithCancelCause(ctx)
	r.Send(start)
	go r.send(context.WithoutCancel(ctx))
	go r.listen(ctx)
	return context.WithValue(ctx, reporterKey{}, r), r
}

type reporterKey struct{}

// Current returns the turn that a context belongs to, or nil.
func Current(ctx context.Context) *Reporter {
	r, _ := ctx.Value(reporterKey{}).(*Reporter)
	return r
}

// ID returns the turn's id.
func (r *Reporter) ID() string { return r.start.Turn }

// Send queues a report, and fills in whose it is. One that a host would refuse is logged and left out.
func (r *Reporter) Send(report activity.Report) {
	report.Agent, report.Turn = r.start.Agent, r.start.Turn
	if err := check(report); err != nil {
		r.log.Warn("a report was left out", timing.ErrorAttrs(err)...)
		report = activity.Report{Agent: report.Agent, Turn: report.Turn, Event: activity.EventOutput}
	}
	r.enqueue(report)
}

func (r *Reporter) enqueue(report activity.Report) {
	next := stamped{report, time.Now()}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ended {
		return
	}
	r.aliveAt, r.ended = next.at, report.Event == activity.EventEnd
	r.noteCall(next)
	if last := len(r.queue) - 1; last >= 0 && r.queue[last].Event == activity.EventOutput && r.queue[last].Tokens == 0 {
		r.queue = r.queue[:last] // any later report says as much
	}
	r.requeue(nil, next)
	wake(r.queued)
}

// requeue puts reports before and after the queue, of which the first and the latest are kept.
func (r *Reporter) requeue(before []stamped, after ...stamped) {
	r.queue = append(slices.Insert(r.queue, 0, before...), after...)
	if excess := len(r.queue) - maxQueued; excess > 0 {
		r.queue = slices.Delete(r.queue, 1, 1+excess)
	}
}

// noteCall remembers what a new sidecar would have to be told.
func (r *Reporter) noteCall(next stamped) {
	switch next.Event {
	case activity.EventResult:
		r.calls = slices.DeleteFunc(r.calls, func(c stamped) bool {
			return c.Call == next.Call && c.Event != activity.EventRefused
		})
	case activity.EventModel, activity.EventTool, activity.EventWait, activity.EventRefused:
		r.calls = slices.DeleteFunc(r.calls, func(c stamped) bool {
			return c.Call == "" || c.Event == activity.EventWait && next.Event != activity.EventWait
		})
		r.calls = append(r.calls[max(len(r.calls)+1-maxQueued, 0):], next)
	}
}

// End reports the turn's end, and ends its context. It gives the report a moment to leave, in case the process exits next.
func (r *Reporter) End(report activity.Report) {
	const patience = 100 * time.Millisecond
	report.Agent, report.Turn, report.Event = r.start.Agent, r.start.Turn, activity.EventEnd
	report.Error = limits.Ends(secret.Mask(report.Error), activity.MaxError)
	r.enqueue(report)
	r.stop(nil)
	await(context.Background(), r.tried, patience)
}

// send delivers the queue in order, until the end has been delivered or there is nobody to tell.
func (r *Reporter) send(ctx context.Context) {
	tried := sync.OnceFunc(func() { close(r.tried) })
	for range r.queued {
		r.mu.Lock()
		sent, ended := r.queue, r.ended
		r.queue = nil
		r.mu.Unlock()
		var batch activity.Batch
		for _, report := range sent {
			report.AgeSeconds += time.Since(report.at).Seconds()
			batch.Reports = append(batch.Reports, report.Report)
		}
		reply, err := r.host.Report(ctx, batch)
		retry := errors.Is(err, fleet.ErrUnavailable)
		if ended {
			tried()
			if !retry || errors.Is(err, socket.ErrDead) {
				return
			}
		}
		switch {
		case err == nil:
			r.heed(reply)
		case retry:
			r.mu.Lock()
			r.requeue(sent)
			r.mu.Unlock()
			await(ctx, nil, timing.Interval)
			wake(r.queued)
		default:
			r.log.Warn("reports were refused", timing.ErrorAttrs(err)...)
		}
	}
}

// listen waits for an abort.
func (r *Reporter) listen(ctx context.Context) {
	for ctx.Err() == nil {
		reply, err := r.host.Report(ctx, activity.Batch{WaitSeconds: time.Minute.Seconds()})
		if err == nil {
			r.heed(reply)
		}
		timing.Sleep(ctx, timing.Interval/5) // a host that is away or stopping answers at once
	}
}

func (r *Reporter) heed(reply activity.Reply) {
	for _, abort := range reply.Abort {
		if abort.Agent == r.start.Agent && abort.Turn == r.start.Turn {
			why := errors.New(abort.Reason)
			if abort.ClaimLost {
				why = errs.New(fleet.ErrClaimLost, "%s", abort.Reason)
			}
			r.stop(errs.New(fleet.ErrTurnAborted, "turn aborted: %w", why))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sidecar != "" && r.sidecar != reply.Sidecar && !r.ended {
		alive := stamped{activity.Report{Agent: r.start.Agent, Turn: r.start.Turn, Event: activity.EventOutput}, r.aliveAt}
		r.requeue(slices.Concat([]stamped{r.start}, r.calls, []stamped{alive}))
		wake(r.queued)
	}
	r.sidecar = reply.Sidecar
}

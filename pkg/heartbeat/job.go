package heartbeat

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// outcome is what a handler returned, and why its context had ended by then, if it had.
type outcome struct {
	result  string
	err     error
	stopped error
}

// handle runs the handler. It waits for one that ignores a timeout or a lost
// claim, so that a hung agent stops polling and is seen to be stuck. Only Work's end leaves one behind.
func (w *worker) handle(handling context.Context, session *host.Session, c *Claim) outcome {
	ctx, cancel := context.WithCancelCause(host.WithSession(handling, session))
	defer cancel(nil)
	if c.timeout > 0 {
		go func() {
			if timing.SleepAwake(ctx, c.timeout) { // a deadline would run on while the machine is paused
				cancel(overran(c.timeout))
			}
		}()
	}
	if w.outageLimit > 0 {
		go func() { cancel(w.confirm(ctx, c)) }()
	}
	defer session.Link.WatchClaim(c.held, func(lost error) (heeded bool) {
		if c.ending.Load() { // its own end may be what the host has seen
			return c.ended.Load()
		}
		cancel(lost)
		return true
	})()
	defer w.countIfStuck(ctx, c)()

	done := make(chan outcome, 1)
	go func() {
		out := outcome{err: errors.New("the handler ended its goroutine without returning")}
		defer func() {
			if value := recover(); value != nil {
				out.err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			out.stopped = context.Cause(ctx)
			done <- out
		}()
		out.result, out.err = w.handler(withWaits(context.WithValue(ctx, claimKey{}, c), c), c)
		_ = failRequest(out.err) // a nil pointer posing as an error panics here, where that is recovered
	}()
	select {
	case out := <-done:
		return out
	case <-handling.Done():
	}
	select {
	case out := <-done:
		return out
	case <-time.After(lastWords):
		w.log.Warn("a handler ignored the shutdown and was left behind", "agent", w.name, "task", c.held.Task)
		return outcome{err: fleet.ErrShutdown, stopped: context.Cause(ctx)}
	}
}

// confirm returns an error once the claim has gone unconfirmed for the outage limit, and nil when ctx ends.
func (w *worker) confirm(ctx context.Context, c *Claim) error {
	every := max(min(timing.Tick, w.outageLimit/8), time.Millisecond)
	for doubt := time.Now().Add(w.outageLimit); timing.Sleep(ctx, every); {
		bounded, cancel := context.WithDeadline(ctx, doubt)
		_, err := c.api.ClaimState(bounded, c.held.Task, agentapi.ClaimStateRequest{Token: c.held.Token})
		cancel()
		switch {
		case err == nil:
			doubt = time.Now().Add(w.outageLimit)
		case !time.Now().Before(doubt):
			return errs.New(fleet.ErrUnavailable, "cannot confirm the claim: %w", err)
		}
	}
	return nil
}

// report tells the store of an outcome, once.
func (o outcome) report(ctx context.Context, c *Claim) error {
	switch {
	case errors.Is(o.stopped, fleet.ErrTimeout):
		return c.Fail(ctx, o.stopped)
	case o.err == nil:
		return c.Complete(ctx, o.result)
	case errors.Is(o.err, fleet.ErrNoModel) && len(failuresIn(o.err)) == 0:
		const untilModelsMayBeBack = 30
		return c.handBack(ctx, agentapi.HandBackRequest{Delay: untilModelsMayBeBack})
	case errors.Is(o.stopped, fleet.ErrShutdown):
		return c.handBack(ctx, agentapi.HandBackRequest{Stopping: true})
	case o.stopped != nil: // not the task's fault
		return c.Release(ctx)
	case errors.Is(o.err, fleet.ErrUnavailable) && len(failuresIn(o.err)) == 0:
		// The same, but it may be another fleet's store that is away: do not spin.
		return c.handBack(ctx, agentapi.HandBackRequest{Delay: agentapi.SecondsOf(records.RetryDelay(1))})
	default:
		return c.Fail(ctx, o.err)
	}
}

// deliver holds an outcome until the store has it, or has given the task to another.
func (w *worker) deliver(ctx context.Context, c *Claim, out outcome) {
	log := w.log.With("agent", w.name, "task", c.held.Task)
	if out.err != nil && out.stopped == nil {
		log.Warn("task failed", "error", limits.Cut(secret.Mask(out.err.Error()), limits.MaxError))
	}
	delivery := timing.NewFailureLog(log, "holding a task's outcome until the store is back", "outcome delivered")
	for !c.ended.Load() { // the handler may have ended the claim itself
		switch err := out.report(ctx, c); {
		case errors.Is(err, fleet.ErrClaimLost), errors.Is(err, fleet.ErrNotFound):
			log.Warn("outcome dropped", timing.ErrorAttrs(err)[:2]...)
			return
		case errors.Is(err, fleet.ErrInvalid):
			// An unknown reason must not leave the task held, and a result that cannot be stored would be refused again.
			refused := errors.New(errors.Join(err, out.err).Error())
			out, c.Model = outcome{err: &Failure{Err: refused, Permanent: out.err == nil}}, ""
			log.Warn("task failed", timing.ErrorAttrs(err)...)
		default:
			if delivery.Note(ctx, err); err != nil && !timing.Sleep(ctx, random.Around(time.Second)) {
				log.Warn("stopped before the outcome was stored: the task will run again")
				return
			}
		}
	}
}

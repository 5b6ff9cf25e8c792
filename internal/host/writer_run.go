package host

import (
	"context"
	"errors"
	"time"

	"github.com/sony/gobreaker/v2"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Run beats behind a circuit breaker until ctx ends. It fails only if the settings have never worked, or the exit was reported.
func (w *Writer) Run(ctx context.Context) error {
	beats := beatLoop{
		Writer: w,
		stored: timing.NewFailureLog(w.log, "heartbeat not stored", "heartbeats are stored again"),
		probed: timing.NewFailureLog(w.log, "heartbeats withheld", "the probe passes again"),
	}
	defer w.schedule(time.Time{})
	for {
		next, err := beats.turn(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // stopping is what failed the beat
		}
		if err != nil {
			return err
		}
		w.schedule(next)
		select {
		case <-time.After(time.Until(next)):
		case <-w.changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (w *Writer) schedule(next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status.NextBeat = next
}

type beatLoop struct {
	*Writer
	stored, probed *timing.FailureLog

	breaker       *gobreaker.CircuitBreaker[struct{}]
	breakerPolicy *policy.Policy
	paused        bool
	explainedAt   time.Time // when a failing probe was last stored, or that was tried
}

// turn tries one beat and says when to try the next.
func (l *beatLoop) turn(ctx context.Context) (next time.Time, fatal error) {
	start := time.Now()
	l.schedule(start)
	err := l.runProbe(ctx)
	if l.probed.Note(ctx, err); err != nil {
		l.note(err)
		l.explain(ctx, err)
		return start.Add(min(time.Second, l.store.Policy().BeatInterval)), nil
	}
	l.explainedAt = time.Time{}

	l.followPolicy()
	_, err = l.breaker.Execute(func() (struct{}, error) { return struct{}{}, l.beat(ctx, true) })
	if ctx.Err() != nil {
		return start, nil //nolint:nilerr // a beat cut short says nothing about the store
	}
	l.note(err)
	if errors.Is(err, fleet.ErrWrongState) || errors.Is(err, fleet.ErrMisconfigured) && l.Status().LastBeat.IsZero() {
		return start, err
	}
	l.stored.Note(ctx, err)

	wasPaused := l.paused
	if l.paused = l.breaker.State() == gobreaker.StateOpen; !l.paused {
		return start.Add(l.store.Policy().BeatInterval), nil
	}
	pause := l.breakerPolicy.BreakerPause
	if !wasPaused {
		l.log.Error("circuit breaker open: pausing between tries until a beat is stored",
			"failures", l.breakerPolicy.BreakerFailures, "pause", human.Duration(pause))
	}
	// Timed from the trip, and just past it: at exactly its timeout the breaker is still open.
	return time.Now().Add(pause + time.Millisecond), nil
}

// explain stores a probe's failure about once in each beat interval.
func (l *beatLoop) explain(ctx context.Context, failure error) {
	if now := time.Now(); now.Sub(l.explainedAt) >= l.store.Policy().BeatInterval*9/10 {
		l.explainedAt = now
		l.stored.Note(ctx, l.withhold(ctx, failure))
	}
}

func (l *beatLoop) followPolicy() {
	p := l.store.Policy().Policy
	if was := l.breakerPolicy; was != nil && was.BreakerFailures == p.BreakerFailures && was.BreakerPause == p.BreakerPause {
		return
	}
	l.breakerPolicy = p
	l.breaker = gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     p.BreakerPause,
		ReadyToTrip: func(counts gobreaker.Counts) bool { return int(counts.ConsecutiveFailures) >= p.BreakerFailures },
	})
}

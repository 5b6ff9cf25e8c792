package fleettest

import (
	"context"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Spy stands in front of a real store. It counts calls, sets the clock and fails on demand.
type Spy struct {
	driver.Store

	mu        sync.Mutex
	now       time.Time // zero: the store's own
	calls     Calls
	failure   error
	silent    bool
	nextWrite func(write func() error) error
}

// Calls counts the calls to each of a store's methods.
type Calls struct{ Loads, Commits, Takes, Beats int }

// ErrAway is a store that does not answer.
var ErrAway = errs.New(driver.ErrUnavailable, "the store is away").WithHint("Wait for it.")

func (s *Spy) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// Calls returns the calls since it was last asked.
func (s *Spy) Calls() (calls Calls) {
	s.locked(func() { calls, s.calls = s.calls, Calls{} })
	return calls
}

// Now returns the time on the stopped clock.
func (s *Spy) Now() (now time.Time) {
	s.locked(func() { now = s.now })
	return now
}

// Advance moves the stopped clock.
func (s *Spy) Advance(d time.Duration) { s.locked(func() { s.now = s.now.Add(d) }) }

// FailWith fails every call at once. With nil, the store is well again.
func (s *Spy) FailWith(err error) { s.locked(func() { s.failure, s.silent = err, false }) }

// FallSilent makes every call wait until its context ends.
func (s *Spy) FallSilent() { s.locked(func() { s.failure, s.silent = ErrAway, true }) }

// OnNextWrite hands the next write to around, which may run it now, later or
// never. The caller gets around's error.
func (s *Spy) OnNextWrite(around func(write func() error) error) {
	s.locked(func() { s.nextWrite = around })
}

// LoseNextReply lets the next write land, and reports it as unanswered.
func (s *Spy) LoseNextReply() {
	s.OnNextWrite(func(write func() error) error {
		if err := write(); err != nil {
			return err
		}
		return ErrAway
	})
}

// DelayNextWrite reports the next write as unanswered. It reaches the store when land is called.
func (s *Spy) DelayNextWrite() (land func() error) {
	var delayed func() error
	s.OnNextWrite(func(write func() error) error {
		delayed = write
		return ErrAway
	})
	return func() error { return delayed() }
}

func spied[T any](ctx context.Context, s *Spy, count *int, call func(context.Context) (T, error)) (result T, _ error) {
	var around func(func() error) error
	s.mu.Lock()
	*count++
	failure, silent := s.failure, s.silent
	if failure == nil && count != &s.calls.Loads {
		around, s.nextWrite = s.nextWrite, nil
	}
	s.mu.Unlock()
	if silent {
		<-ctx.Done()
	}
	if failure != nil {
		return result, failure
	}
	if around == nil {
		return call(s.onClock(ctx))
	}
	err := around(func() (err error) {
		sent, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		result, err = call(s.onClock(sent))
		return err
	})
	if err == nil && ctx.Err() != nil {
		err = ErrAway // the caller had stopped listening
	}
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

func (s *Spy) onClock(ctx context.Context) context.Context {
	if now := s.Now(); !now.IsZero() {
		return driver.WithTime(ctx, now)
	}
	return ctx
}

// Beat implements [driver.Store].
func (s *Spy) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return spied(ctx, s, &s.calls.Beats, func(ctx context.Context) (driver.Beaten, error) { return s.Store.Beat(ctx, beat) })
}

// Take implements [driver.Store].
func (s *Spy) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return spied(ctx, s, &s.calls.Takes, func(ctx context.Context) (driver.Taken, error) { return s.Store.Take(ctx, take) })
}

// Load implements [driver.Store].
func (s *Spy) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	return spied(ctx, s, &s.calls.Loads, func(ctx context.Context) (driver.Snapshot, error) {
		return s.Store.Load(ctx, selects...)
	})
}

// Commit implements [driver.Store].
func (s *Spy) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	return spied(ctx, s, &s.calls.Commits, func(ctx context.Context) (time.Time, error) { return s.Store.Commit(ctx, commit) })
}

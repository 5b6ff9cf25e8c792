// Package wake lets the idle callers of one process share one cheap look at the store.
//
// A wake-up is only a hint to read again. It proves nothing and stamps nothing, and every wait has a limit of
// its own, so a lost one delays work and never loses it. There is no background goroutine: the caller that has
// waited longest looks for all, so a process whose loops have hung looks at nothing.
package wake

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
)

// Source is a store, as a watcher sees it.
type Source interface {
	// Version returns a number that changes with every write, if the store has one that costs next to nothing.
	Version(ctx context.Context) (version int64, known bool)
	// Look answers a Question.
	Look(ctx context.Context, q Question) (Result, error)
}

// Watcher lines up the waiters of one process. The zero value works.
type Watcher struct {
	mu       sync.Mutex
	waiters  []*waiter // oldest first
	joined   bool      // since the last look
	lookedAt time.Time
	pace     pace
	jitter   time.Duration // a second, give or take, by which to scale the period until the next look

	// The rest belongs to the waiter whose turn it is.
	version   int64
	goodUntil time.Time // until then, an unchanged version means that nothing has happened
	enrolAt   time.Time
	portion   int
}

type waiter struct {
	Want
	woken bool
	nudge chan struct{} // it is woken, its turn has come, or the period may have changed
}

func (w *waiter) notify() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// Wait returns when it may be worth reading again, after limit at the latest, or when ctx ends.
func (w *Watcher) Wait(ctx context.Context, source Source, want Want, limit time.Duration) {
	me := w.join(want)
	defer w.leave(me)
	giveUp := time.Now().Add(limit)
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for {
		lookAt, woken := w.nextLook(me)
		if woken || ctx.Err() != nil || !time.Now().Before(giveUp) {
			return
		}
		looks := !lookAt.IsZero() && lookAt.Before(giveUp)
		if !looks {
			lookAt = giveUp
		}
		timer.Reset(time.Until(lookAt))
		select {
		case <-me.nudge:
		case <-ctx.Done():
		case <-timer.C:
			if looks {
				w.look(ctx, source)
			}
		}
	}
}

// NoteWork says that the process has just had a task.
func (w *Watcher) NoteWork() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pace.workedAt = time.Now()
}

func (w *Watcher) join(want Want) *waiter {
	me := &waiter{Want: want, nudge: make(chan struct{}, 1)}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiters) == 0 {
		w.lookedAt, w.jitter = time.Now(), random.Around(time.Second) // the caller has just read
	} else {
		w.waiters[0].notify()
	}
	w.waiters, w.joined = append(w.waiters, me), true
	return me
}

func (w *Watcher) leave(me *waiter) {
	w.mu.Lock()
	defer w.mu.Unlock()
	led := w.waiters[0] == me
	w.waiters = slices.DeleteFunc(w.waiters, func(other *waiter) bool { return other == me })
	if led && len(w.waiters) > 0 {
		w.waiters[0].notify()
	}
}

// nextLook returns the zero time unless it is the waiter's turn.
func (w *Watcher) nextLook(me *waiter) (at time.Time, woken bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if me.woken || w.waiters[0] != me {
		return time.Time{}, me.woken
	}
	period := w.pace.period(me.Want, w.lookedAt)
	for _, other := range w.waiters[1:] {
		period = min(period, w.pace.period(other.Want, w.lookedAt))
	}
	return w.lookedAt.Add(time.Duration(float64(period) * w.jitter.Seconds())), false
}

func (w *Watcher) look(ctx context.Context, source Source) {
	start := time.Now()
	version, versioned := source.Version(ctx)

	w.mu.Lock()
	w.lookedAt, w.pace.versioned, w.jitter = start, versioned, random.Around(time.Second)
	if versioned && version == w.version && !w.joined && start.Before(w.goodUntil) {
		w.mu.Unlock()
		return
	}
	asking := slices.DeleteFunc(slices.Clone(w.waiters), func(other *waiter) bool { return other.woken })
	w.joined = false
	w.mu.Unlock()

	wants := make([]Want, len(asking))
	for i := range asking {
		wants[i] = asking[i].Want
	}
	question := ask(wants)
	if w.enrolAt.IsZero() {
		w.enrolAt = start.Add(enrolAfter)
	}
	question.Enrol = question.Enrol && !start.Before(w.enrolAt)
	seen, err := source.Look(ctx, question)
	w.goodUntil = time.Time{}
	if ctx.Err() != nil {
		return // the next in line looks
	}
	if seen.Enrolled {
		w.enrolAt = start.Add(CountEvery)
	}
	chosen, more := choose(wants, seen, err != nil, max(w.portion, 1))
	if w.portion = max(w.portion, 1) * portionGrowth; !more {
		w.portion = 1
	}
	if !question.Claims {
		seen.FilingIn = CountEvery // nobody here files
	}
	if err == nil && !more {
		w.version, w.goodUntil = version, start.Add(seen.FilingIn)
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.pace.crowd, w.pace.took, w.pace.behind = seen.Crowd, time.Since(start), more
	for _, i := range chosen {
		asking[i].woken = true
		asking[i].notify()
	}
}

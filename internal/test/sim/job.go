package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// usualStride is how long a job works between reports.
const usualStride = 30 * time.Second

// job says what handling a task is like.
type job struct {
	delegation.Request
	takes     time.Duration
	expect    time.Duration // the silence that it declares at its start
	stride    time.Duration // if not the usual one
	awaits    string        // a task that it waits for at its start
	waits     time.Duration // or how long it waits there for a person
	movesOn   bool          // its first run declares its silence, names a new step, and never ends
	delegated bool
	silent    bool // it reports no progress
	loops     bool // it reports the same step again and again
	stubborn  bool // it ignores its context, and completes the claim itself
	hangs     bool // its first run never ends
	crashes   bool // it ends by crashing its process
	fails     *heartbeat.Failure
	failOnce  bool
}

// blameless reports whether the job gives a monitor no reason to take it away.
func (j job) blameless() bool {
	return !j.silent && !j.loops && !j.hangs && !j.movesOn && j.Timeout == 0 && j.stride == 0
}

// run is one call of a handler.
type run struct {
	task    string
	process *process
	hung    bool
	refused bool // its completion got ErrClaimLost
}

// enqueue adds a task through db, and remembers whether that was acknowledged.
func (w *world) enqueue(db *fleet.DB, j job) error {
	w.locked(func() { w.jobs[j.ID] = j })
	var err error
	if j.delegated {
		_, err = delegation.Delegate(w.ctx, db, j.Request)
	} else {
		_, err = delegation.Enqueue(w.ctx, db, j.Request)
	}
	if err == nil {
		w.locked(func() { w.toldQueued(j.ID) })
	}
	return err
}

// mark is a checkpoint or a result: how far the work has got, and under which claim.
type mark struct{ strides, token int64 }

func (m mark) String() string { return fmt.Sprintf("%d strides under token %d", m.strides, m.token) }

func parseMark(text string) (m mark) {
	_, _ = fmt.Sscanf(text, "%d strides under token %d", &m.strides, &m.token) // none is the start
	return m
}

func (w *world) handler(p *process) heartbeat.Handler {
	return func(ctx context.Context, c *heartbeat.Claim) (string, error) {
		r := &run{task: c.ID, process: p}
		w.mu.Lock()
		j, first := w.jobs[c.ID], !slices.ContainsFunc(w.runs, func(r *run) bool { return r.task == c.ID })
		if w.runs, r.hung = append(w.runs, r), (j.hangs || j.movesOn) && first; p.crashAfter > 0 {
			j.takes, j.crashes = p.crashAfter, true
		}
		w.toldClaimed(c)
		w.mu.Unlock()
		if p.failsAll {
			p.main.pause(w.dice.upTo(time.Second, c.ID, 0))
			return "", errors.New("seat 4 is unassigned")
		}
		w.declare(ctx, j, c)
		// A step that the store never hears of ends no declared silence.
		for r.hung && j.movesOn && errors.Is(w.advance(ctx, c, heartbeat.Progress{Step: "the next"}), fleet.ErrUnavailable) {
			if p.isGone() || !timing.Sleep(ctx, usualStride) {
				break
			}
		}
		if r.hung {
			select {
			case <-p.gone:
			case <-w.ctx.Done():
			}
			return "", errors.New("the process has ended")
		}
		if j.stubborn {
			ctx = w.ctx
		}
		done, err := w.work(ctx, p, j, c)
		p.main.pause(w.dice.upTo(time.Millisecond, c.ID, 0)) // handlers that were stopped together end apart
		switch {
		case err != nil:
			return "", err
		case j.crashes:
			w.hit(p, crash)
			return "", errors.New("the process has crashed")
		case j.fails != nil && (first || !j.failOnce):
			return "", j.fails
		case j.stubborn:
			err := c.Complete(ctx, done.String())
			w.locked(func() {
				if r.refused = errors.Is(err, fleet.ErrClaimLost); err == nil {
					w.toldCompleted(c.ID, done)
				}
			})
		}
		return done.String(), nil
	}
}

// declare has the job declare its silence, and wait for what it needs.
func (w *world) declare(ctx context.Context, j job, c *heartbeat.Claim) {
	if j.expect > 0 {
		asked := w.now()
		w.allow(c.ID, c.Token, func(a *allowance) { a.atMost = forever() })
		err := c.Progress(ctx, heartbeat.Progress{Expect: j.expect})
		w.allow(c.ID, c.Token, func(a *allowance) {
			if a.atMost = w.now().Add(j.expect); err == nil {
				a.atLeast = asked.Add(j.expect)
			}
		})
	}
	if j.awaits != "" {
		_, _ = delegation.Wait(ctx, w.db, j.awaits) // the job goes on, however that ended
	}
	if j.waits > 0 {
		defer timing.BeginWait(ctx, "a person")()
		timing.Sleep(ctx, j.waits)
	}
}

// advance reports a step. A new one ends the declared silence, and only that of a job that loops may not be new.
func (w *world) advance(ctx context.Context, c *heartbeat.Claim, report heartbeat.Progress) error {
	w.allow(c.ID, c.Token, func(a *allowance) { a.atLeast = time.Time{} })
	err := c.Progress(ctx, report)
	if err == nil && report.Step != "polling" {
		w.allow(c.ID, c.Token, func(a *allowance) { a.atMost = time.Time{} })
	}
	return err
}

// work goes on from the claim's checkpoint to the job's end.
func (w *world) work(ctx context.Context, p *process, j job, c *heartbeat.Claim) (mark, error) {
	at := mark{parseMark(c.Checkpoint).strides, c.Token}
	stride := cmp.Or(j.stride, usualStride)
	left := j.takes - time.Duration(at.strides)*stride
	for ; !j.silent && left > stride; left -= stride {
		if !timing.Sleep(ctx, stride) || p.isGone() {
			return at, errors.New("the work was stopped")
		}
		at.strides++
		report := heartbeat.Progress{Step: "polling"}
		if !j.loops {
			report = heartbeat.Progress{Step: fmt.Sprint("step ", at.strides), Checkpoint: at.String()}
		}
		if err := w.advance(ctx, c, report); err == nil && !j.loops {
			w.locked(func() { w.toldSaved(c.ID, at) })
		}
	}
	if !timing.Sleep(ctx, left) || p.isGone() {
		return at, errors.New("the work was stopped")
	}
	return at, nil
}

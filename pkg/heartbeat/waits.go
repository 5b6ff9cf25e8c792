package heartbeat

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// waits stops a claim's silence clock for as long as its handler waits for other tasks, whatever else it reports meanwhile.
type waits struct {
	mu   sync.Mutex
	open int
	what string
	// declaredUntil is the end of a silence that was declared during the waits, and so outlasts them.
	declaredUntil time.Time
}

// withWaits returns a handler's context, under which a wait is reported for its claim.
func withWaits(ctx context.Context, c *Claim) context.Context {
	return timing.WithWaiter(ctx, func(what string) func() {
		c.changeWaits(ctx, +1, what)
		return func() { c.changeWaits(ctx, -1, what) }
	})
}

// changeWaits goes on trying beside the handler if the store is away, since a wait that never ends would hide a hang.
func (c *Claim) changeWaits(ctx context.Context, by int, what string) {
	c.waits.add(by, what)
	unstored := func() bool { return errors.Is(c.report(ctx, records.Report{Waited: true}), fleet.ErrUnavailable) }
	if unstored() {
		go func() {
			for timing.Sleep(ctx, time.Second) && unstored() {
			}
		}()
	}
}

func (w *waits) add(by int, what string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == 0 {
		w.declaredUntil = time.Time{}
	}
	w.open, w.what = w.open+by, what
}

// amend makes a report say how the waits stand. It is called at the write, so that the last write has the last word.
func (w *waits) amend(r records.Report, t *records.Task) records.Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.Expect > 0 || r.Advances(t) {
		w.declaredUntil = time.Now().Add(r.Expect)
	}
	switch {
	case w.open > 0:
		r.Expect, r.Doing, r.Waited = records.Wait, "waiting for "+w.what, false
	case r.Waited:
		r.Expect = max(time.Until(w.declaredUntil), 0)
	}
	return r
}

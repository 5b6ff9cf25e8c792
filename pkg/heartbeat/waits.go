package heartbeat

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// waits stops a claim's silence clock for as long as its handler waits for other tasks.
type waits struct {
	claim *Claim

	mu   sync.Mutex
	open int
	what string
}

// withWaits returns a handler's context, under which a wait is reported for its claim.
func withWaits(ctx context.Context, c *Claim) context.Context {
	w := &waits{claim: c}
	return loop.WithWaiter(ctx, func(what string) func() {
		w.change(ctx, +1, what)
		return func() { w.change(ctx, -1, what) }
	})
}

// change goes on trying beside the handler if the store is away, since a wait that never ends would hide a hang.
func (w *waits) change(ctx context.Context, by int, what string) {
	w.mu.Lock()
	w.open, w.what = w.open+by, what
	w.mu.Unlock()
	if errors.Is(w.store(ctx), fleet.ErrUnavailable) {
		go func() {
			for loop.Sleep(ctx, time.Second) && errors.Is(w.store(ctx), fleet.ErrUnavailable) {
			}
		}()
	}
}

func (w *waits) store(ctx context.Context) error {
	w.mu.Lock()
	waiting, what := w.open > 0, w.what
	w.mu.Unlock()
	if waiting {
		return w.claim.report(ctx, records.Report{Expect: records.Wait, Doing: "waiting for " + what})
	}
	return w.claim.report(ctx, records.Report{Waited: true})
}

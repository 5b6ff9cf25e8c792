// Package loop has what long-running loops share: sleeps that heed a context, and a log of their failures.
package loop

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/random"
)

// Interval is the usual pause between two looks at the store.
const Interval = 500 * time.Millisecond

// Sleep waits for d, and reports false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// Poll calls done about every Interval, until it says so, patience has passed or ctx has ended. It calls it at least once.
func Poll(ctx context.Context, patience time.Duration, done func() bool) {
	for giveUp := time.Now().Add(patience); !done(); {
		if left := time.Until(giveUp); left <= 0 || !Sleep(ctx, min(left, random.Around(Interval))) {
			return
		}
	}
}

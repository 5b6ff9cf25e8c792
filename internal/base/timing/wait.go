// Package timing has what long-running loops share: sleeps that heed a context, and a log of their failures.
package timing

import (
	"context"
	"time"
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

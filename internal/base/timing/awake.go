package timing

import (
	"context"
	"sync"
	"time"
)

// Tick is how often an AwakeClock has to be read while it times something.
const Tick = time.Second

// AwakeClock stands still while its process is frozen, so that a local timer convicts nobody
// when a paused machine resumes. The zero value works, and it is safe for concurrent use.
type AwakeClock struct {
	mu     sync.Mutex
	readAt time.Time
	frozen time.Duration
}

// Now returns the time, less whatever a pause between two calls lasted beyond two Ticks.
func (c *AwakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if !c.readAt.IsZero() {
		c.frozen += max(now.Sub(c.readAt)-2*Tick, 0)
	}
	c.readAt = now
	return now.Add(-c.frozen)
}

// SleepAwake is Sleep by an AwakeClock.
func SleepAwake(ctx context.Context, d time.Duration) bool {
	var clock AwakeClock
	for end := clock.Now().Add(d); ; {
		left := end.Sub(clock.Now())
		if left <= 0 || !Sleep(ctx, min(left, Tick)) {
			return ctx.Err() == nil
		}
	}
}

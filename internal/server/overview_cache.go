package server

import (
	"context"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/records"
)

// overviewLife is how long one read serves every viewer.
const overviewLife = 500 * time.Millisecond

// overviewCache lets many viewers cost one read. It shares a failure as it
// does a success, and never answers with an older overview instead.
type overviewCache struct {
	mu       sync.Mutex
	current  *overviewRead
	lastGood overview // only for the next read to build on
}

type overviewRead struct {
	done     chan struct{}
	endedAt  time.Time // guarded by the cache's mu
	overview overview
	err      error
}

func (c *overviewCache) get(ctx context.Context, read func(ctx context.Context, previous overview) (overview, error)) (overview, error) {
	c.mu.Lock()
	r, previous := c.current, c.lastGood
	if r != nil && (r.endedAt.IsZero() || time.Since(r.endedAt) < overviewLife) {
		c.mu.Unlock()
		select {
		case <-r.done:
			return r.overview, r.err
		case <-ctx.Done():
			return overview{}, ctx.Err()
		}
	}
	r = &overviewRead{done: make(chan struct{}), err: context.Canceled} // stands if read panics
	c.current = r
	c.mu.Unlock()

	defer c.finish(r)
	// The others are waiting for this read even if its own caller goes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), records.CallTimeout)
	defer cancel()
	r.overview, r.err = read(ctx, previous)
	return r.overview, r.err
}

func (c *overviewCache) finish(r *overviewRead) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.endedAt = time.Now(); r.err == nil {
		c.lastGood = r.overview
	}
	close(r.done)
}

// drop makes the next viewer read afresh.
func (c *overviewCache) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = nil
}

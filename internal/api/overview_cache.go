package api

import (
	"context"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/views/page"
)

// overviewLife is how long one read serves every viewer.
const overviewLife = 500 * time.Millisecond

// overviewCache lets many viewers cost one read. It shares a failure as it
// does a success, and never answers with an older overview instead.
type overviewCache struct {
	mu      sync.Mutex
	current *overviewRead
}

type overviewRead struct {
	done     chan struct{}
	endedAt  time.Time // guarded by the cache's mu
	overview page.Overview
	err      error
}

func (c *overviewCache) get(ctx context.Context, read func(context.Context) (page.Overview, error)) (page.Overview, error) {
	c.mu.Lock()
	r := c.current
	if r != nil && (r.endedAt.IsZero() || time.Since(r.endedAt) < overviewLife) {
		c.mu.Unlock()
		select {
		case <-r.done:
			return r.overview, r.err
		case <-ctx.Done():
			return page.Overview{}, ctx.Err()
		}
	}
	r = &overviewRead{done: make(chan struct{}), err: context.Canceled} // stands if read panics
	c.current = r
	c.mu.Unlock()

	defer c.finish(r)
	// The others are waiting for this read even if its own caller goes.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), driver.CallTimeout)
	defer cancel()
	r.overview, r.err = read(ctx)
	return r.overview, r.err
}

func (c *overviewCache) finish(r *overviewRead) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.endedAt = time.Now()
	close(r.done)
}

// drop makes the next viewer read afresh.
func (c *overviewCache) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = nil
}

package neo4jstore

import (
	"context"
	"sync"
	"time"
)

// planner has a statement planned in the background after a call of it timed
// out. A server abandons a plan along with its call, so one that is too starved
// to plan within a call would start over at every try, and never answer.
type planner struct {
	mu     sync.Mutex
	cancel context.CancelFunc // of the one that is under way, if any
	closed bool
	done   sync.WaitGroup
}

const planTimeout = 2 * time.Minute

// start runs rehearse, unless an earlier one is under way.
func (p *planner) start(rehearse func(context.Context)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || p.cancel != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), planTimeout)
	p.cancel = cancel
	p.done.Go(func() {
		rehearse(ctx)
		cancel()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.cancel = nil
	})
}

func (p *planner) close() {
	p.mu.Lock()
	if p.closed = true; p.cancel != nil {
		p.cancel()
	}
	p.mu.Unlock()
	p.done.Wait()
}

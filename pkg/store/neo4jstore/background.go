package neo4jstore

import (
	"context"
	"sync"
	"time"
)

// background runs one job at a time for longer than a call may last. A server
// abandons work along with its call, so work that needs longer than one would
// start over at every try, and never end.
type background struct {
	mu      sync.Mutex
	current *job
	closed  bool
}

type job struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// start returns the job that is under way, or else starts work.
func (b *background) start(timeout time.Duration, work func(context.Context) error) *job {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current != nil {
		return b.current
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	if b.closed {
		cancel()
	}
	j := &job{cancel: cancel, done: make(chan struct{})}
	b.current = j
	go func() {
		defer close(j.done)
		defer cancel()
		j.err = work(ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.current = nil
	}()
	return j
}

func (j *job) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *background) close() {
	b.mu.Lock()
	j := b.current
	b.closed = true
	b.mu.Unlock()
	if j != nil {
		j.cancel()
		<-j.done
	}
}

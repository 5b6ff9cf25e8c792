package timing

import (
	"context"
	"sync"
	"time"
)

// Background runs one job at a time for longer than a call may last. A store
// abandons work along with its call, so work that needs longer than one would
// start over at every try, and never end. The zero value works.
type Background struct {
	mu      sync.Mutex
	current *Job
	closed  bool
}

// Job is one run of some work.
type Job struct {
	cancel context.CancelFunc
	done   chan struct{}
	err    error // set before done is closed
}

// Start returns the job that is under way, or else starts work.
func (b *Background) Start(timeout time.Duration, work func(context.Context) error) *Job {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current != nil {
		return b.current
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	if b.closed {
		cancel()
	}
	j := &Job{cancel: cancel, done: make(chan struct{})}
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

// Wait returns the work's error, or that of ctx if it ends first.
func (j *Job) Wait(ctx context.Context) error {
	select {
	case <-j.done:
		return j.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close gives the job under way a grace in which to finish, then cancels it and every later one.
func (b *Background) Close(grace time.Duration) {
	b.mu.Lock()
	j := b.current
	b.closed = true
	b.mu.Unlock()
	if j != nil {
		defer time.AfterFunc(grace, j.cancel).Stop()
		<-j.done
	}
}

package sim

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// bridge runs a real store's calls outside the bubble, one at a time. Fake time
// stands still meanwhile, so a slow server changes no story.
type bridge struct {
	driver.Store
	mu    sync.Mutex
	calls chan func()
	done  chan struct{}
}

// OnFakeTime makes a real store usable from a simulation. Call it outside one.
func OnFakeTime(t testing.TB, store driver.Store) driver.Store {
	b := &bridge{Store: store, calls: make(chan func()), done: make(chan struct{})}
	go func() {
		for call := range b.calls {
			call()
			b.done <- struct{}{}
		}
	}()
	t.Cleanup(func() { close(b.calls) })
	return b
}

func across[In, Out any](ctx context.Context, b *bridge, method func(context.Context, In) (Out, error), in In) (Out, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, _ := driver.TimeFrom(ctx)
	var out Out
	var err error
	b.calls <- func() {
		ctx, cancel := context.WithTimeout(driver.WithTime(context.Background(), now), time.Minute)
		defer cancel()
		out, err = method(ctx, in)
	}
	<-b.done
	return out, err
}

func (b *bridge) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return across(ctx, b, b.Store.Beat, beat)
}

func (b *bridge) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return across(ctx, b, b.Store.Take, take)
}

func (b *bridge) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	return across(ctx, b, b.Store.Commit, commit)
}

func (b *bridge) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	return across(ctx, b, func(ctx context.Context, selects []driver.Select) (driver.Snapshot, error) {
		return b.Store.Load(ctx, selects...)
	}, selects)
}

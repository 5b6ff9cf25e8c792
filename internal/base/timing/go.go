package timing

import (
	"context"
	"sync"
)

// Go runs task until stop is called, even if ctx ends before. stop waits for it.
func Go(ctx context.Context, task func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() { task(ctx) })
	return func() {
		cancel()
		done.Wait()
	}
}

// Wake leaves a signal in a channel that has room for one, unless one is there already.
func Wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

package timing

import "context"

// Waiter is work that can say that it waits for something, until it calls end.
type Waiter func(what string) (end func())

type waiterKey struct{}

// WithWaiter names the work that calls under ctx belong to.
func WithWaiter(ctx context.Context, w Waiter) context.Context {
	return context.WithValue(ctx, waiterKey{}, w)
}

// BeginWait tells the work that ctx belongs to, if any, that it now waits.
func BeginWait(ctx context.Context, what string) (end func()) {
	if begin, ok := ctx.Value(waiterKey{}).(Waiter); ok {
		return begin(what)
	}
	return func() {}
}

package wake

import "context"

// Gate is asked before each wait, and returns the context that ends it.
type Gate func() context.Context

type gateKey struct{}

// WithGate lets a caller end the waits of a call without cutting off its writes.
func WithGate(ctx context.Context, gate Gate) context.Context {
	return context.WithValue(ctx, gateKey{}, gate)
}

// Gated returns the context under which to wait: the gate's, or else ctx.
func Gated(ctx context.Context) context.Context {
	if gate, ok := ctx.Value(gateKey{}).(Gate); ok {
		return gate()
	}
	return ctx
}

package turns

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
)

type hostKey struct{}

// WithHost says where work in ctx reports its turns. host is not called until something does.
func WithHost(ctx context.Context, host func() socket.Host) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}

// HostOf returns the host of the context that heartbeat's Work gives to a handler.
func HostOf(ctx context.Context) socket.Host {
	return ctx.Value(hostKey{}).(func() socket.Host)() // any other context is a bug
}

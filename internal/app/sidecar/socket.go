package sidecar

import (
	"cmp"
	"context"
	"errors"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// listenForChild opens the socket before the child starts, so that its first request finds it.
// It returns its path, which is empty if there is no socket: an inherited one is another's.
func (i *instance) listenForChild() string {
	var err error
	if path := i.socketPath(); path != "" {
		i.listener, err = socket.Listen(path)
	}
	if err != nil && (i.socket != "" || !errors.Is(err, socket.ErrInUse)) { // a nested sidecar inherits a path that is in use
		i.log.Warn("the command gets a private socket instead", timing.ErrorAttrs(err)...)
	}
	if i.listener == nil {
		i.listener, err = socket.ListenPrivately()
	}
	if err != nil {
		i.log.Warn("the command runs without a socket, so its turns are not seen", timing.ErrorAttrs(err)...)
		return ""
	}
	return i.listener.Path
}

// listenAlone opens the socket of a sidecar with no child, if it has a path. Only one that --socket names has to work.
func (i *instance) listenAlone() (err error) {
	if path := i.socketPath(); path != "" {
		i.listener, err = socket.Listen(path)
	}
	if err != nil && i.socket == "" {
		i.log.Warn("the sidecar beats without a socket, so turns are not seen", timing.ErrorAttrs(err)...)
		return nil
	}
	return err
}

func (c *config) socketPath() string { return cmp.Or(c.socket, cli.Getenv(socket.Variable)) }

// closeSocket is for a socket that will not be served.
func (i *instance) closeSocket() {
	if i.listener != nil {
		_ = i.listener.Close()
	}
}

// serveSocket serves the agents until ctx ends. Nothing that happens to the socket stops the beats.
func (i *instance) serveSocket(ctx context.Context) error {
	if i.listener == nil {
		return nil
	}
	socket.RemoveDead()
	if err := api.ServeSocket(ctx, i.listener, i.host, i.log); err != nil {
		i.log.Error("the socket has failed, so turns are no longer seen", timing.ErrorAttrs(err)...)
	}
	return nil
}

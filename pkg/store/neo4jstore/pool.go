package neo4jstore

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
)

// pool is the driver in use. It is replaced when its connections would have to log in again: the driver sends
// a statement right behind such a login, and a server that reads it too early drops the connection.
type pool struct {
	open    func(password string) (neo4j.DriverWithContext, error) // nil for the application's own driver
	turn    chan struct{}                                          // to replace it
	current atomic.Pointer[client]
}

type client struct {
	neo4j.DriverWithContext
	password string
	expired  atomic.Bool // the server has withdrawn its connections' authorization
}

func newPool(first neo4j.DriverWithContext, password string) *pool {
	p := &pool{turn: make(chan struct{}, 1)}
	p.current.Store(&client{DriverWithContext: first, password: password})
	return p
}

// get returns a driver that logs in with the password.
func (p *pool) get(ctx context.Context, password string) (*client, error) {
	serves := func(c *client) bool { return p.open == nil || c.password == password && !c.expired.Load() }
	if c := p.current.Load(); serves(c) {
		return c, nil
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	old := p.current.Load()
	if serves(old) {
		return old, nil
	}
	opened, err := p.open(password)
	if err != nil {
		return nil, err
	}
	fresh := &client{DriverWithContext: opened, password: password}
	// This is also the one call that a driver needs before it is shared.
	if err := fresh.VerifyConnectivity(ctx); err != nil {
		_ = fresh.close()
		return nil, err
	}
	p.current.Store(fresh)
	const callsUnderWay = time.Minute
	time.AfterFunc(callsUnderWay, func() { _ = old.close() })
	return fresh, nil
}

func (p *pool) close() error {
	if p.open == nil {
		return nil
	}
	return p.current.Load().close()
}

func (c *client) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	return c.Close(ctx)
}

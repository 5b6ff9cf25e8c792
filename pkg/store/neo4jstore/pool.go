package neo4jstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
)

// pool is the driver in use. It is replaced when its connections would have to log in again: the driver sends
// a statement right behind such a login, and a server that reads it too early drops the connection.
//
// A driver must not be closed beside its sessions, so one that is no longer wanted is closed by its last user.
type pool struct {
	open    func(password string) (neo4j.DriverWithContext, error) // nil for the application's own driver
	turn    chan struct{}                                          // to replace it
	current atomic.Pointer[client]

	mu     sync.Mutex // for closed, and each client's users
	closed bool
}

type client struct {
	neo4j.DriverWithContext
	password string
	expired  atomic.Bool // the server has withdrawn its connections' authorization
	users    int
}

var errClosed = errors.New("the handle is closed")

func newPool(first neo4j.DriverWithContext, password string) *pool {
	p := &pool{turn: make(chan struct{}, 1)}
	p.current.Store(&client{DriverWithContext: first, password: password})
	return p
}

// get returns a driver that logs in with the password, which the caller has to release.
func (p *pool) get(ctx context.Context, password string) (*client, error) {
	serves := func(c *client) bool { return p.open == nil || c.password == password && !c.expired.Load() }
	if !serves(p.current.Load()) {
		select {
		case p.turn <- struct{}{}:
			defer func() { <-p.turn }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if !serves(p.current.Load()) {
			return p.replace(ctx, password)
		}
	}
	return p.hold()
}

func (p *pool) replace(ctx context.Context, password string) (*client, error) {
	old, err := p.hold()
	if err != nil {
		return nil, err
	}
	defer func() { _ = p.release(old) }()
	opened, err := p.open(password)
	if err != nil {
		return nil, err
	}
	fresh := &client{DriverWithContext: opened, password: password, users: 1}
	// This is also the one call that a driver needs before it is shared.
	if err := fresh.VerifyConnectivity(ctx); err != nil {
		_ = fresh.close()
		return nil, err
	}
	p.current.Store(fresh)
	return fresh, nil
}

func (p *pool) hold() (*client, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	c := p.current.Load()
	c.users++
	return c, nil
}

func (p *pool) release(c *client) error {
	p.mu.Lock()
	c.users--
	unwanted := c.users == 0 && (p.closed || c != p.current.Load())
	p.mu.Unlock()
	if unwanted {
		return c.close()
	}
	return nil
}

func (p *pool) close() error {
	if p.open == nil {
		return nil
	}
	p.mu.Lock()
	c := p.current.Load()
	p.closed = true
	c.users++
	p.mu.Unlock()
	return p.release(c)
}

func (c *client) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	return c.Close(ctx)
}

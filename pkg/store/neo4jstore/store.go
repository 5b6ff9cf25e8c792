package neo4jstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/loop"
)

// clock is the store's time. Unlike datetime(), it is read where it stands in
// a statement, so after a wait for a lock it is still the present.
const clock = "coalesce($p.now, datetime.realtime())"

type params = map[string]any

type store struct {
	driver     neo4j.DriverWithContext
	database   string
	ownsDriver bool

	// gate lets one call through at a time until the store is known, because
	// the driver races with itself when it opens its first connections at once.
	gate      chan struct{}
	connected atomic.Bool
	setUp     atomic.Bool  // by this handle's first write
	schema    atomic.Int64 // as stored
	readAt    atomic.Int64 // when schema was read, in Unix nanoseconds
	defined   atomic.Int64 // schema items, so far
	refused   refusal      // guarded by gate

	planning, settingUp loop.Background
}

// refusal spaces out failed logins: three in a row lock the user for everyone.
type refusal struct {
	err   error
	until time.Time
}

const (
	loginPause  = 6 * time.Second
	planTimeout = 2 * time.Minute
)

func newStore(driver neo4j.DriverWithContext, database string) *store {
	return &store{driver: driver, database: database, gate: make(chan struct{}, 1)}
}

func (s *store) String() string {
	target := s.driver.Target()
	name := fmt.Sprintf("Neo4j at %s://%s", target.Scheme, target.Host)
	if s.database != "" {
		name += fmt.Sprintf(" (database %s)", s.database)
	}
	return name
}

func (s *store) Close() error {
	s.planning.Close(0)
	s.settingUp.Close(driver.SchemaGrace)
	if !s.ownsDriver {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	return s.driver.Close(ctx)
}

// access is what a statement does, which says how it is prepared and retried.
type access int

const (
	reads      access = iota
	repeatable        // writes, and may be sent again after a broken connection
	once              // writes, and must not be
)

// call runs one of the seam's statements, which return one row. Planning one
// can take a second, so it is planned once: its parameters travel in the map $p,
// since each new type or list size would get a plan of its own, and its hints
// make new statistics irrelevant.
func (s *store) call(ctx context.Context, access access, cypher string, args params) ([]any, error) {
	if now, ok := driver.TimeFrom(ctx); ok {
		args["now"] = now
	}
	cypher = "CYPHER replan=skip " + cypher
	rows, err := s.query(ctx, access, cypher, params{"p": args})
	if errors.Is(err, context.DeadlineExceeded) && s.connected.Load() {
		// A starved server may need longer than a call to plan it. With no parameters it
		// names no record, so it writes nothing; EXPLAIN would leave part of the planning undone.
		s.planning.Start(planTimeout, func(ctx context.Context) error {
			_, err := s.run(ctx, cypher, params{"p": params{}})
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("%s returned %d rows where one was due", s, len(rows))
	}
	return rows[0].Values, nil
}

func (s *store) query(ctx context.Context, access access, cypher string, args params) ([]*neo4j.Record, error) {
	if err := s.prepare(ctx, access); err != nil {
		return nil, err
	}
	rows, err := s.retry(ctx, access, cypher, args)
	if refusedLogin(err) {
		s.connected.Store(false) // back behind the gate, which spaces out logins
	}
	return rows, s.explain(ctx, err)
}

// retry stands in for the driver's own retries, which wait seconds and ignore deadlines.
func (s *store) retry(ctx context.Context, access access, cypher string, args params) ([]*neo4j.Record, error) {
	const maxTries, maxReconnects = 8, 2
	for try := 1; ; try++ {
		rows, err := s.run(ctx, cypher, args)
		var broken *neo4j.ConnectivityError
		reconnect := errors.As(err, &broken) && access != once && try <= maxReconnects
		if err == nil || ctx.Err() != nil || try == maxTries || !reconnect && !rolledBack(err) {
			return rows, err
		}
		select {
		case <-time.After(rand.N(time.Millisecond << try)):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (s *store) run(ctx context.Context, cypher string, args params) ([]*neo4j.Record, error) {
	// On a silent peer, the driver never returns from a call that has no deadline.
	ctx, cancel := context.WithTimeout(ctx, driver.SchemaTimeout)
	defer cancel()
	session := s.driver.NewSession(ctx, neo4j.SessionConfig{DatabaseName: s.database, FetchSize: neo4j.FetchAll})
	defer func() { _ = session.Close(ctx) }() // the result below carries any error
	// The server's own timeouts are off by default.
	deadline, _ := ctx.Deadline()
	timeout := max(time.Until(deadline), time.Millisecond).Round(time.Millisecond)
	result, err := session.Run(ctx, cypher, args, neo4j.WithTxTimeout(timeout))
	if err != nil {
		return nil, err
	}
	return result.Collect(ctx)
}

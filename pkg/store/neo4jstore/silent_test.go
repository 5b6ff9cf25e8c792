package neo4jstore

import (
	"context"
	"net/url"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

// silentDriver answers no statement that reads the graph. It fails the test if it is closed beside a session.
type silentDriver struct {
	neo4j.DriverWithContext
	t        *testing.T
	sessions atomic.Int32
	closed   atomic.Bool
}

func (*silentDriver) Target() url.URL                          { return url.URL{Scheme: "bolt", Host: "silent"} }
func (*silentDriver) VerifyConnectivity(context.Context) error { return nil }

func (d *silentDriver) NewSession(context.Context, neo4j.SessionConfig) neo4j.SessionWithContext {
	assert.False(d.t, d.closed.Load(), "a session on a closed driver")
	d.sessions.Add(1)
	return silentSession{driver: d}
}

func (d *silentDriver) Close(context.Context) error {
	assert.Zero(d.t, d.sessions.Load(), "closed beside sessions")
	d.closed.Store(true)
	return nil
}

type silentSession struct {
	neo4j.SessionWithContext
	driver *silentDriver
}

func (s silentSession) Close(context.Context) error { s.driver.sessions.Add(-1); return nil }

func (silentSession) BeginTransaction(context.Context, ...func(*neo4j.TransactionConfig)) (neo4j.ExplicitTransaction, error) {
	return nil, nil
}

func (silentSession) Run(ctx context.Context, cypher string, _ params, _ ...func(*neo4j.TransactionConfig),
) (neo4j.ResultWithContext, error) {
	if cypher == marksStatement {
		return nil, &neo4j.Neo4jError{Code: forbidden}
	}
	<-ctx.Done()
	if cypher == headerStatement {
		time.Sleep(time.Second) // so that it is the last to let go
	}
	return nil, ctx.Err()
}

// ownStore has a driver of its own, and a session on it that lasts until finish.
func ownStore(t *testing.T) (s *store, first *silentDriver, finish func()) {
	first = &silentDriver{t: t}
	s = newStore(first, "")
	s.pool.open = func(string) (neo4j.DriverWithContext, error) { return &silentDriver{t: t}, nil }
	finished := make(chan struct{})
	go func() {
		assert.NoError(t, s.inSession(t.Context(), func(neo4j.SessionWithContext) error { <-finished; return nil }))
	}()
	synctest.Wait()
	return s, first, func() { close(finished); synctest.Wait() }
}

func noStatement(neo4j.SessionWithContext) error { return nil }

func TestCloseLetsACallUnderWayFinishAndRefusesNewOnes(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, first, finish := ownStore(t)
		require.NoError(t, s.Close())
		assert.ErrorContains(t, s.inSession(t.Context(), noStatement), "closed")
		finish()
		assert.True(t, first.closed.Load())
		assert.NoError(t, s.Close())
	})
}

func TestAReplacedDriverIsClosedAfterItsLastSession(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s, first, finish := ownStore(t)
		s.pool.current.Load().expired.Store(true)
		require.NoError(t, s.inSession(t.Context(), noStatement))
		second := s.pool.current.Load().DriverWithContext.(*silentDriver)
		require.NotSame(t, first, second)

		time.Sleep(driver.SchemaTimeout)
		finish()
		assert.Equal(t, []bool{true, false}, []bool{first.closed.Load(), second.closed.Load()})
		require.NoError(t, s.Close())
		assert.True(t, second.closed.Load())
	})
}

func TestAnApplicationMayCloseItsDriverAfterTheHandle(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		own := &silentDriver{t: t}
		s := newStore(own, "")
		s.connected.Store(true)
		s.schema.Store(driver.Schema)
		ctx, cancel := context.WithTimeout(t.Context(), 9*time.Second)
		defer cancel()
		_, err := s.firstQuery(ctx, reads, "RETURN 1", nil)
		require.ErrorIs(t, err, driver.ErrUnavailable)
		require.NoError(t, s.Close())
		assert.False(t, own.closed.Load())
		assert.Zero(t, own.sessions.Load())
	})
}

func TestAFirstReadThatStallsOnAServerThatAnswersStartsOverOnce(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		s := newStore(&silentDriver{t: t}, "")
		defer func() { _ = s.Close() }()
		prepare := func() error {
			ctx, cancel := context.WithTimeout(driver.WithPatience(t.Context(), time.Minute), driver.CallTimeout)
			defer cancel()
			return s.prepare(ctx, reads)
		}
		require.ErrorIs(t, prepare(), driver.ErrWarmingUp)
		err := prepare()
		require.ErrorIs(t, err, driver.ErrUnavailable)
		assert.NotErrorIs(t, err, driver.ErrWarmingUp)
	})
}

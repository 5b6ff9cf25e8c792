package neo4jstore

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// retry stands in for the driver's own retries, which wait seconds and ignore deadlines.
// It stops short of the deadline, so that the error names the cause.
func (s *store) retry(ctx context.Context, access access, cypher string, args params) ([]*neo4j.Record, error) {
	const longestPause = 9 // about half a second, as a power of two in milliseconds
	start := time.Now()
	deadline, bounded := ctx.Deadline()
	for try := 1; ; try++ {
		var rows []*neo4j.Record
		err := s.login.do(ctx, func() (err error) {
			sent := time.Now()
			rows, err = s.send(ctx, cypher, args)
			s.noteTry(ctx, cypher, time.Since(sent), err)
			return err
		})
		if err == nil || !s.worthRetrying(err, access, try, time.Since(start)) {
			return rows, err
		}
		pause := rand.N(time.Millisecond << min(try, longestPause))
		if bounded && time.Until(deadline) < 2*pause || !timing.Sleep(ctx, pause) {
			return nil, err
		}
	}
}

// retryDetached lets a read finish when its caller cancels it, as each long poll does. The driver would close the connection,
// and once the password has been rotated, there may be no other to be had.
func (s *store) retryDetached(ctx context.Context, access access, cypher string, args params) ([]*neo4j.Record, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return s.retry(ctx, access, cypher, args)
	}
	var rows []*neo4j.Record
	done := make(chan error, 1)
	s.reading.RLock()
	go func() {
		defer s.reading.RUnlock()
		detached, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
		defer cancel()
		defer context.AfterFunc(s.open, cancel)()
		var err error
		rows, err = s.retry(detached, access, cypher, args)
		done <- err
	}()
	select {
	case err := <-done:
		if !time.Now().Before(deadline) {
			<-ctx.Done() // by which the error is explained
		}
		return rows, err
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.Canceled) {
			return nil, ctx.Err()
		}
		err := <-done // it has the same deadline
		return rows, err
	}
}

func (s *store) worthRetrying(err error, access access, tries int, spent time.Duration) bool {
	const (
		maxRaces, maxReconnects = 8, 2
		forOneServer            = 2 * time.Second
		forAnElection           = 8 * time.Second // which also outlasts a lock on the user
	)
	_, broken := errors.AsType[*neo4j.ConnectivityError](err)
	switch code := serverCode(err); {
	case code == deadlocked: // another went ahead, so its turn comes; those that set up one store can lose many times
		return true
	case lostRace(code), code == unplanned && access == reads: // only reads run beside a store's set-up
		return tries < maxRaces
	case code == rateLimited, s.routes && (passing(code) || code == notALeader):
		return spent < forAnElection
	case passing(code):
		return spent < forOneServer
	case !broken || access == once && !neverSent(err):
		return false
	case s.routes && s.connected.Load():
		return spent < forAnElection
	default:
		return tries <= maxReconnects
	}
}

// send runs one auto-commit statement on the writer.
func (s *store) send(ctx context.Context, cypher string, args params) (rows []*neo4j.Record, err error) {
	// On a silent peer, the driver never returns from a call that has no deadline.
	ctx, cancel := context.WithTimeout(ctx, driver.SchemaTimeout)
	defer cancel()
	var mark params
	if !s.isPlanned(cypher) {
		mark = firstTryMark
	}
	err = s.inSession(ctx, func(session neo4j.SessionWithContext) error {
		// The server's own timeouts are off by default.
		deadline, _ := ctx.Deadline()
		timeout := max(time.Until(deadline), time.Millisecond).Round(time.Millisecond)
		result, err := session.Run(ctx, cypher, args, neo4j.WithTxTimeout(timeout), neo4j.WithTxMetadata(mark))
		if err != nil {
			return err
		}
		if rows, err = result.Collect(ctx); err != nil || !s.routes {
			return err
		}
		summary, err := result.Consume(ctx)
		if err == nil && s.cluster.noteAnswer(summary) && s.pool.open != nil {
			s.cluster.surveying.Start(surveyTimeout, s.survey)
		}
		return err
	})
	return rows, err
}

func (s *store) inSession(ctx context.Context, use func(neo4j.SessionWithContext) error) error {
	client, err := s.pool.get(ctx, s.login.current())
	if err != nil {
		return err
	}
	defer func() { _ = s.pool.release(client) }()
	database := cmp.Or(s.database, s.cluster.resolvedDatabase())
	session := client.NewSession(ctx, neo4j.SessionConfig{DatabaseName: database, FetchSize: neo4j.FetchAll})
	defer func() { _ = session.Close(ctx) }() // use has met any error
	if err = use(session); serverCode(err) == authorizationExpired {
		client.expired.Store(true)
	}
	return err
}

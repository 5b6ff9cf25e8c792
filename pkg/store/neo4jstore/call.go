package neo4jstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// access is what a statement does, which says how it is prepared and retried.
type access int

const (
	reads      access = iota
	repeatable        // writes, and may be sent again after a broken connection
	once              // writes, and must not be
)

const planTimeout = 2 * time.Minute

// call runs one of the store's statements, which return one row. Planning one
// can take a second, so it is planned once: its parameters travel in the map $p,
// since each new type or list size would get a plan of its own, and its hints
// make new statistics irrelevant.
func (s *store) call(ctx context.Context, access access, cypher string, args params) ([]any, error) {
	if now, ok := driver.TimeFrom(ctx); ok {
		args["now"] = now
	}
	if err := s.prepare(ctx, access); err != nil {
		return nil, err
	}
	cypher = "CYPHER replan=skip " + cypher
	query := s.query
	if !s.isPlanned(cypher) {
		if err := s.giveWay(ctx); err != nil {
			return nil, err
		}
		if access != once {
			query = s.firstQuery
		}
	}
	rows, err := query(ctx, access, cypher, params{"p": args})
	if errors.Is(err, context.DeadlineExceeded) {
		s.plan(cypher) // a change of schema, or a restart, empties the server's cache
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
	send := s.retry
	if access == reads && ctx.Err() == nil {
		send = s.retryDetached
	}
	rows, err := send(ctx, access, cypher, args)
	err = s.explain(ctx, err)
	if access != reads && errors.Is(err, driver.ErrUnavailable) && !errors.Is(err, context.Canceled) {
		s.refusedAt.Store(new(time.Now()))
	}
	return rows, err
}

// firstQuery is query for a statement that a cold or starved server may need longer than a call to plan.
// A third of the way to the deadline it has that go on in the background, and asks the server something easy.
// A server that answers that, but has no plan at hand, is warming up and not away.
func (s *store) firstQuery(ctx context.Context, access access, cypher string, args params) ([]*neo4j.Record, error) {
	var warming atomic.Bool
	deadline, _ := ctx.Deadline()
	third := time.Until(deadline) / 3
	var asking sync.WaitGroup
	defer asking.Wait() // the application may close its driver next
	meanwhile, stop := context.WithCancel(ctx)
	defer stop()
	asking.Go(func() {
		if !timing.Sleep(meanwhile, third) {
			return
		}
		s.plan(cypher)
		if timing.Sleep(meanwhile, third/3) && !s.isPlanned(cypher) {
			_, err := s.readHeader(meanwhile)
			warming.Store(err == nil)
		}
	})
	if job, ok := s.awaited.LoadAndDelete(cypher); ok {
		_ = job.(*timing.Job).Wait(ctx) // the statement itself meets any error again
	}
	rows, err := s.query(ctx, access, cypher, args)
	if warming.Load() && errors.Is(err, context.DeadlineExceeded) {
		s.awaited.Store(cypher, s.plan(cypher))
		return nil, errs.New(driver.ErrWarmingUp, "%w", err)
	}
	return rows, err
}

func (s *store) isPlanned(cypher string) bool {
	_, ok := s.planned.Load(cypher)
	return ok
}

// plan runs a statement in the background, where it has time to be planned. With no parameters
// it names no record, so it writes nothing; EXPLAIN would leave part of the planning undone.
func (s *store) plan(cypher string) *timing.Job {
	return s.planning.Start(planTimeout, func(ctx context.Context) error {
		defer s.planned.Store(cypher, true)                    // or it is beyond waiting for
		_ = s.giveWay(driver.WithPatience(ctx, planTimeout/4)) // the statement meets any trouble again
		_, err := s.retry(ctx, once, cypher, params{"p": params{}})
		return err
	})
}

package neo4jstore

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// A server parses a statement for every connection that sends it before the first has finished. So a fleet that
// starts, or returns to a restarted server, would have each one parsed hundreds of times at once, and none in time.
//
// A handle therefore marks its first try of a statement. After a slow one, a broken connection or the sight of a
// crowd, its next waits until few are under way. A few processes go ahead, and the rest find the work done.

var firstTryMark = params{"lubdub": "first try"}

// marksStatement is always marked itself, so that those who ask at the same moment do not all go ahead.
const marksStatement = "SHOW TRANSACTIONS YIELD metaData"

const (
	// slowTry is more than a statement takes that the server has at hand, and less than a cold server takes to parse one.
	slowTry = 200 * time.Millisecond
	// sideBySide is how many first tries are no crowd.
	sideBySide = 2
	// greetTimeout is for what needs no parsing.
	greetTimeout = 10 * time.Second
)

// line is a handle's place among the first tries of all.
type line struct {
	waryFrom atomic.Pointer[time.Time] // from when a first try gives way; nil is never
	broken   atomic.Bool               // a connection, so the others may be dead
	standing atomic.Bool               // in it, on a server that answers
	crowded  atomic.Bool               // ever
	job      timing.Background
}

func (l *line) wary() bool {
	from := l.waryFrom.Load()
	return from != nil && !time.Now().Before(*from)
}

func (l *line) beWaryIn(d time.Duration) { l.waryFrom.Store(new(time.Now().Add(d))) }

// longestPause bounds the random pause before asking again, so that the asking is not itself the load.
func longestPause(waited time.Duration, mostSeen int) time.Duration {
	const perTry, longest = 80 * time.Millisecond, 15 * time.Second
	return min(max(waited/2, time.Duration(mostSeen)*perTry), longest)
}

// noteTry takes the outcome of one statement.
func (s *store) noteTry(ctx context.Context, cypher string, took time.Duration, err error) {
	switch {
	case err == nil && cypher != marksStatement && !s.isPlanned(cypher):
		s.planned.Store(cypher, true)
		if took > slowTry && s.line.waryFrom.Load() == nil {
			s.line.beWaryIn(0)
		}
	case err != nil && serverCode(err) == "" && !errors.Is(ctx.Err(), context.Canceled): // it may have restarted
		s.planned.Clear()
		s.line.broken.Store(true)
		s.line.beWaryIn(0)
	}
}

// giveWay waits for room for a first try, if need be.
func (s *store) giveWay(ctx context.Context) error {
	start, patience := time.Now(), driver.PatienceFrom(ctx)
	if patience == 0 || !s.line.wary() {
		return nil
	}
	// Each call greets for itself, or one that follows an outage would wait for a greeting that was lost in it.
	if s.line.broken.Load() {
		if err := s.greet(ctx); err != nil {
			return err
		}
		s.line.broken.Store(false)
	}
	err := s.line.job.Start(driver.SchemaTimeout, func(ctx context.Context) error { return s.awaitRoom(ctx, patience) }).Wait(ctx)
	switch {
	case ctx.Err() != nil:
		return s.gaveUp(ctx)
	case err == nil && startsOver(ctx, start):
		return s.crowdError()
	default:
		return err
	}
}

// startsOver reports whether a wait has taken so much of a call's time that it had better be repeated.
func startsOver(ctx context.Context, waitedFrom time.Time) bool {
	deadline, _ := ctx.Deadline()
	return driver.PatienceFrom(ctx) > 0 && time.Since(waitedFrom) > max(time.Until(deadline)/10, slowTry)
}

// gaveUp explains a wait that ended with ctx.
func (s *store) gaveUp(ctx context.Context) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && s.line.standing.Load() {
		return s.crowdError()
	}
	return s.explain(ctx, ctx.Err())
}

func (s *store) crowdError() error {
	late := errs.New(driver.ErrUnavailable, "%s did not answer in time: %w", s, context.DeadlineExceeded).
		WithHint("It is up, but has only just started or is very busy. Try again in a minute.")
	return errs.New(driver.ErrWarmingUp, "%w", late)
}

// awaitRoom gives a question longer than a call has, since one that is given up goes on loading the server.
// So it is not for a connection that may be dead.
func (s *store) awaitRoom(ctx context.Context, patience time.Duration) error {
	l := &s.line
	l.standing.Store(true)
	defer l.standing.Store(false)
	for start, mostSeen := time.Now(), 0; ; {
		underWay, err := s.firstTries(ctx, max(patience, greetTimeout))
		switch {
		case err != nil:
			return err
		case underWay <= sideBySide && l.crowded.Load(): // those ahead may have yet to reach the next statement
			l.beWaryIn(slowTry)
			return nil
		case underWay <= sideBySide:
			l.waryFrom.Store(nil)
			return nil
		}
		l.crowded.Store(true)
		mostSeen = max(mostSeen, underWay)
		pause := rand.N(longestPause(time.Since(start), mostSeen))
		if time.Since(start)+pause >= patience {
			l.beWaryIn(patience)
			return nil
		}
		timing.Sleep(ctx, pause)
	}
}

// greet fails if the server is silent. Any other trouble is for a statement to meet, and to retry.
func (s *store) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, greetTimeout)
	defer cancel()
	_ = s.login.do(ctx, func() error {
		return s.inSession(ctx, func(session neo4j.SessionWithContext) error {
			_, err := session.BeginTransaction(ctx, neo4j.WithTxTimeout(greetTimeout))
			return err
		})
	})
	return s.explain(ctx, ctx.Err())
}

// firstTries counts those under way. A server that will not say has none.
func (s *store) firstTries(ctx context.Context, timeout time.Duration) (underWay int, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	rows, err := s.retry(ctx, reads, marksStatement, nil)
	if code := serverCode(err); err != nil && (code == "" || code == noThreads) {
		return 0, s.explain(ctx, err)
	}
	for _, row := range rows {
		if mark, _ := row.Values[0].(params); mark["lubdub"] != nil {
			underWay++
		}
	}
	return underWay, nil
}

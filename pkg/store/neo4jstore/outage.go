package neo4jstore

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Prober = (*store)(nil)

// probeStatement takes the locks that a beat needs, and one that is always there to take.
// A server that takes no writes refuses it; any other commits nothing.
var probeStatement = `
CALL { UNWIND $agents AS name MATCH (a:Agent {name: name}) ` + lock("a") + ` }
CALL { MATCH (m:LubdubMeta {key: 'format'}) ` + lock("m") + ` }`

// startStatement returns when the server's process started, and when its oldest connection did.
// No procedure says when it was ready, which lies between the two.
const startStatement = `
CALL dbms.queryJmx('java.lang:type=Runtime') YIELD attributes
CALL dbms.listConnections() YIELD connectTime
RETURN min(datetime({epochMillis: attributes.StartTime.value})), min(datetime(connectTime))`

// slowStart is how long a server is taken to need for its start, when no connection says better.
const slowStart = time.Minute

func (s *store) LastOutage(ctx context.Context, agents []string) (driver.Outage, error) {
	if err := s.prepare(ctx, reads); err != nil {
		return driver.Outage{}, err
	}
	stored, err := s.readHeader(ctx)
	if err != nil {
		return driver.Outage{}, s.explain(ctx, err)
	}
	if stored.format == 0 {
		agents = nil // the first lock would add a property key to a graph that is not lubdub's
	}
	current := driver.Outage{Refusal: s.probe(ctx, agents)}
	if current.Refusal != nil {
		s.refusedAt.Store(new(time.Now()))
		return current, nil //nolint:nilerr // the refusal is the answer
	}
	restartedAt, err := s.restartedAt(ctx, stored)
	if err != nil {
		return driver.Outage{}, err
	}
	last := driver.Outage{Event: "restarted", Ended: restartedAt}
	if refusedAt := s.refusedAt.Load(); refusedAt != nil {
		if ended := stored.now.Add(-time.Since(*refusedAt)); ended.After(last.Ended) {
			last = driver.Outage{Event: "refused a write", Ended: ended}
		}
	}
	return last, nil
}

// probe returns why the agents' beats would not be stored. A user who may only read learns nothing.
func (s *store) probe(ctx context.Context, agents []string) error {
	// First with no agents, so that planning is not taken for a wait.
	_, err := s.retry(ctx, repeatable, probeStatement, params{"agents": []string{}})
	if serverCode(err) == forbidden {
		return nil
	}
	if err != nil || len(agents) == 0 {
		return s.explain(ctx, err)
	}
	patience, cancel := context.WithTimeout(ctx, driver.LockPatience)
	defer cancel()
	_, err = s.retry(patience, repeatable, probeStatement, params{"agents": agents})
	if err != nil && (errors.Is(patience.Err(), context.DeadlineExceeded) || timedOut(serverCode(err))) {
		return errs.New(driver.ErrUnavailable, "cannot write to %s: a transaction holds the lock on an agent", s).
			WithHint("Find it with SHOW TRANSACTIONS, and end it.")
	}
	return s.explain(ctx, err)
}

// restartedAt returns when the server came back, or the zero time if it has run since lubdub set it up or does not say.
func (s *store) restartedAt(ctx context.Context, stored header) (time.Time, error) {
	if stored.format == 0 {
		return time.Time{}, nil
	}
	rows, err := s.retry(ctx, reads, startStatement, nil)
	switch code := serverCode(err); {
	case code != "" && !timedOut(code): // it lacks the procedures, or keeps them from this user
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, s.explain(ctx, err)
	}
	started, connected := toTime(rows[0].Values[0]), toTime(rows[0].Values[1])
	switch latest := started.Add(slowStart); {
	case !started.After(stored.setUpAt):
		return time.Time{}, nil
	case connected.Before(latest):
		return connected, nil
	default:
		return latest, nil
	}
}

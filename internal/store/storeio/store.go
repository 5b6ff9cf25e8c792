// Package storeio reads and writes records through a driver. Update loads them, lets a rule fill a Tx,
// commits it, and starts again if a fact has changed meanwhile.
package storeio

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Store reads and writes records.
type Store struct{ handle *driver.Handle }

// From opens up a caller's handle.
func From(db *fleet.DB) Store { return Store{driver.HandleOf(db)} }

// Backend returns the store behind a handle, for what only one kind of store can do.
func Backend(db *fleet.DB) driver.Store { return driver.HandleOf(db).Store() }

// Wrap makes a caller's handle from a store.
func Wrap(store driver.Store) *fleet.DB { return driver.Seal(new(fleet.DB), store) }

// Shared returns the one T that all users of a caller's handle share.
func Shared[T any](db *fleet.DB) *T { return driver.Shared[T](driver.HandleOf(db)) }

func (s Store) String() string { return s.handle.Store().String() }

// Policy returns the policy as last read, or the defaults, and its version.
func (s Store) Policy() driver.VersionedPolicy {
	if known := s.handle.Policy(); known != nil {
		return *known
	}
	return driver.VersionedPolicy{Policy: policy.Default()}
}

// Read loads the parts, in order, in one round trip. It takes a second one only for a policy that it has not seen.
func (s Store) Read(ctx context.Context, parts ...records.Part) (records.View, error) {
	var dispatch records.Dispatch
	var current records.StoredPolicy
	snapshot, err := s.load(ctx, append([]records.Part{records.Revisions(&dispatch, &current)}, parts...))
	if err != nil {
		return records.View{}, err
	}
	known, err := s.policyAt(ctx, current.Revision)
	if err != nil {
		return records.View{}, err
	}
	return records.View{Now: snapshot.Now, Policy: known.Policy, PolicyVersion: known.Version, Dispatch: dispatch,
		Missing: snapshot.Missing}, nil
}

// policyAt returns the policy of a revision, or of a later one, reading and parsing each only once.
func (s Store) policyAt(ctx context.Context, revision string) (*driver.VersionedPolicy, error) {
	if known := s.handle.Policy(); known != nil && known.Version == revision {
		return known, nil
	}
	var current records.StoredPolicy
	if revision != "" {
		if _, err := s.load(ctx, []records.Part{records.One(&current, driver.PolicyKey)}); err != nil {
			return nil, err
		}
	}
	parsed, err := current.Parse(s.String())
	if err == nil {
		s.handle.Remember(parsed)
	}
	return parsed, err
}

// ReadWithoutPolicy is Read for the one caller that has to work when the stored policy is unreadable.
func (s Store) ReadWithoutPolicy(ctx context.Context, parts ...records.Part) (records.View, error) {
	snapshot, err := s.load(ctx, parts)
	return records.View{Now: snapshot.Now, Policy: policy.Default(), Missing: snapshot.Missing}, err
}

func (s Store) load(ctx context.Context, parts []records.Part) (driver.Snapshot, error) {
	var selects []driver.Select
	for _, part := range parts {
		selects = append(selects, part.Selects...)
	}
	snapshot, err := call(ctx, s, func(ctx context.Context) (driver.Snapshot, error) {
		return s.handle.Store().Load(ctx, selects...)
	})
	if err != nil {
		return driver.Snapshot{}, err
	}
	rest := snapshot.Records
	for _, part := range parts {
		part.Fill(rest[:len(part.Selects)])
		rest = rest[len(part.Selects):]
	}
	return snapshot, nil
}

// Commit stores a Tx, unless it writes nothing. It fails with driver.ErrConflict if a fact has changed.
func (s Store) Commit(ctx context.Context, tx *records.Tx) error {
	if tx.Empty() {
		return nil
	}
	_, err := s.commit(ctx, driver.Commit{Changes: tx.Changes(), Deadline: tx.Now.Add(driver.CallTimeout)})
	return err
}

// call gives a call driver.CallTimeout, again and again while the store shows that it is warming up.
func call[T any](ctx context.Context, s Store, do func(context.Context) (T, error)) (T, error) {
	ctx = driver.WithPatience(ctx, s.Policy().Patience())
	for {
		bounded, cancel := context.WithTimeout(ctx, driver.CallTimeout)
		result, err := do(bounded)
		cancel()
		if !errors.Is(err, driver.ErrWarmingUp) || ctx.Err() != nil {
			return result, err
		}
	}
}

// write is call after the store's set-up, so that the first write has its whole call to itself.
func write[T, R any](ctx context.Context, s Store, method func(driver.Store, context.Context, T) (R, error), what T) (R, error) {
	if starter, slow := s.handle.Store().(driver.SlowStarter); slow {
		none, err := call(ctx, s, func(ctx context.Context) (none R, err error) {
			return none, starter.Start(ctx, records.Properties())
		})
		if err != nil {
			return none, err
		}
	}
	return call(ctx, s, func(ctx context.Context) (R, error) { return method(s.handle.Store(), ctx, what) })
}

func (s Store) commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	return write(ctx, s, driver.Store.Commit, commit)
}

// Update loads the parts, lets decide fill a Tx, and commits it, from the top while facts keep changing.
func (s Store) Update(ctx context.Context, decide func(*records.Tx) error, parts ...records.Part) error {
	return s.UntilSettled(ctx, func() error {
		view, err := s.Read(ctx, parts...)
		if err != nil {
			return err
		}
		tx := records.NewTx(view)
		if err := decide(tx); err != nil {
			return err
		}
		return s.Commit(ctx, tx)
	})
}

// UntilSettled repeats try while it fails with driver.ErrConflict.
func (s Store) UntilSettled(ctx context.Context, try func() error) error {
	const maxTries = 64
	for tries := range maxTries {
		if err := try(); !errors.Is(err, driver.ErrConflict) {
			return err
		}
		if !timing.Sleep(ctx, random.Around(time.Duration(tries)*time.Millisecond)) {
			return errs.New(driver.ErrUnavailable, "stopped waiting for %s: %w", s, ctx.Err())
		}
	}
	return errs.New(driver.ErrUnavailable, "the records in %s changed %d times while lubdub tried to write", s, maxTries).
		WithHint("Try again.")
}

// Beat stamps an instance and its agents, which must be sorted.
func (s Store) Beat(ctx context.Context, instance string, agents []string) (driver.Beaten, error) {
	return write(ctx, s, driver.Store.Beat, driver.Beat{Instance: instance, Agents: agents})
}

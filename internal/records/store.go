package records

import (
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/handle"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/random"
	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/internal/wait"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// CallTimeout bounds every call to a store, and how long a decision stays good.
const CallTimeout = 10 * time.Second

// Store reads and writes records.
type Store struct{ handle *handle.Handle }

// From opens up a caller's handle.
func From(db *fleet.DB) Store { return Store{(*handle.Handle)(db)} }

// Backend returns the store behind a handle, for what only one kind of store can do.
func Backend(db *fleet.DB) seam.Store { return (*handle.Handle)(db).Store() }

// Wrap makes a caller's handle from a store.
func Wrap(store seam.Store) *fleet.DB { return (*fleet.DB)(handle.New(store)) }

func (s Store) String() string { return s.handle.Store().String() }

// Policy returns the policy as last read, or the defaults, and its version.
func (s Store) Policy() handle.Policy {
	if known := s.handle.Policy(); known != nil {
		return *known
	}
	return handle.Policy{Policy: policy.Default()}
}

// View is the context of one read.
type View struct {
	Now           time.Time
	Policy        *policy.Policy
	PolicyVersion string
	Dispatch      Dispatch
	Missing       bool // nothing has created the store yet
}

// Read loads the parts, in order, in one round trip. It takes a second one only for a policy that it has not seen.
func (s Store) Read(ctx context.Context, parts ...Part) (View, error) {
	meta := seam.Select{Kind: seam.Meta, Keys: []string{seam.PolicyKey, seam.DispatchKey}, Omit: []string{"document"}}
	var dispatch Dispatch
	var current StoredPolicy
	snapshot, err := s.load(ctx, append([]Part{{[]seam.Select{meta}, func(found [][]seam.Record) {
		pick(&dispatch, seam.DispatchKey, found[0])
		pick(&current, seam.PolicyKey, found[0])
	}}}, parts...))
	if err != nil {
		return View{}, err
	}
	known, err := s.policyAt(ctx, current.Revision)
	if err != nil {
		return View{}, err
	}
	return View{Now: snapshot.Now, Policy: known.Policy, PolicyVersion: known.Version, Dispatch: dispatch, Missing: snapshot.Missing}, nil
}

// policyAt returns the policy of a revision, or of a later one, reading and parsing each only once.
func (s Store) policyAt(ctx context.Context, revision string) (*handle.Policy, error) {
	if known := s.handle.Policy(); known != nil && known.Version == revision {
		return known, nil
	}
	var current StoredPolicy
	if revision != "" {
		if _, err := s.load(ctx, []Part{One(&current, seam.PolicyKey)}); err != nil {
			return nil, err
		}
	}
	parsed, err := current.parse(s)
	if err == nil {
		s.handle.Remember(parsed)
	}
	return parsed, err
}

// ReadWithoutPolicy is Read for the one caller that has to work when the stored policy is unreadable.
func (s Store) ReadWithoutPolicy(ctx context.Context, parts ...Part) (View, error) {
	snapshot, err := s.load(ctx, parts)
	return View{Now: snapshot.Now, Policy: policy.Default(), Missing: snapshot.Missing}, err
}

func (s Store) load(ctx context.Context, parts []Part) (seam.Snapshot, error) {
	var selects []seam.Select
	for _, part := range parts {
		selects = append(selects, part.selects...)
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	snapshot, err := s.handle.Store().Load(ctx, selects...)
	if err != nil {
		return seam.Snapshot{}, err
	}
	rest := snapshot.Records
	for _, part := range parts {
		part.fill(rest[:len(part.selects)])
		rest = rest[len(part.selects):]
	}
	return snapshot, nil
}

// Commit stores a Tx, unless it writes nothing. It fails with seam.ErrConflict if a fact has changed.
func (s Store) Commit(ctx context.Context, tx *Tx) error {
	if tx.Empty() {
		return nil
	}
	_, err := s.commit(ctx, seam.Commit{Changes: tx.changes, Deadline: tx.Now.Add(CallTimeout)})
	return err
}

// setUp waits for a new store for as long as it keeps answering, so that the first write has its whole call to itself.
func (s Store) setUp(ctx context.Context) (err error) {
	starter, slow := s.handle.Store().(seam.SlowStarter)
	for advanced := slow; advanced; advanced = advanced && ctx.Err() == nil {
		bounded, cancel := context.WithTimeout(ctx, CallTimeout)
		advanced, err = starter.Start(bounded)
		cancel()
	}
	return err
}

func (s Store) commit(ctx context.Context, commit seam.Commit) (time.Time, error) {
	if err := s.setUp(ctx); err != nil {
		return time.Time{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return s.handle.Store().Commit(ctx, commit)
}

// Update loads the parts, lets decide fill a Tx, and commits it, from the top while facts keep changing.
func (s Store) Update(ctx context.Context, decide func(*Tx) error, parts ...Part) error {
	return s.UntilSettled(ctx, func() error {
		view, err := s.Read(ctx, parts...)
		if err != nil {
			return err
		}
		tx := NewTx(view)
		if err := decide(tx); err != nil {
			return err
		}
		return s.Commit(ctx, tx)
	})
}

// UntilSettled repeats try while it fails with seam.ErrConflict.
func (s Store) UntilSettled(ctx context.Context, try func() error) error {
	const maxTries = 64
	for tries := range maxTries {
		if err := try(); !errors.Is(err, seam.ErrConflict) {
			return err
		}
		if !wait.For(ctx, random.Around(time.Duration(tries)*time.Millisecond)) {
			return seam.Errorf(seam.ErrUnavailable, "stopped waiting for %s: %w", s, ctx.Err())
		}
	}
	return seam.Errorf(seam.ErrUnavailable, "the records in %s changed %d times while lubdub tried to write\nTry again.", s, maxTries)
}

// Beat stamps an instance and its agents, which must be sorted.
func (s Store) Beat(ctx context.Context, instance string, agents []string) (seam.Beaten, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return s.handle.Store().Beat(ctx, seam.Beat{Instance: instance, Agents: agents})
}

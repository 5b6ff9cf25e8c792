// Package memdriver keeps a fleet in memory, for simulations. It passes the same
// suite as the real stores, and finds records by scanning, so keep fleets small.
package memdriver

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Store is a [driver.Store]. Stored properties are replaced and never changed, so reads share them.
type Store struct {
	mu sync.Mutex
	// tables are sorted by key, so that a simulation reads the same order each time.
	tables map[driver.Kind][]driver.Record

	refusal   error
	refusedAt time.Time
}

// New returns an empty store.
func New() *Store { return &Store{tables: map[driver.Kind][]driver.Record{}} }

func (s *Store) String() string { return "the store in memory" }

// Close does nothing, so that handles can share one store.
func (s *Store) Close() error { return nil }

// begin locks the store, unless it fails, and returns the store's time.
func (s *Store) begin(ctx context.Context) (time.Time, error) {
	if err := ctx.Err(); err != nil {
		return time.Time{}, errs.New(driver.ErrUnavailable, "stopped waiting for %s: %w", s, err)
	}
	s.mu.Lock()
	if now, ok := driver.TimeFrom(ctx); ok {
		return now, nil
	}
	return time.Now().UTC(), nil
}

func (s *Store) find(kind driver.Kind, key string) (position int, found bool) {
	return slices.BinarySearchFunc(s.tables[kind], key, func(r driver.Record, key string) int {
		return strings.Compare(r.Key, key)
	})
}

// get returns a record's properties, or nil.
func (s *Store) get(kind driver.Kind, key string) driver.Props {
	if i, found := s.find(kind, key); found {
		return s.tables[kind][i].Props
	}
	return nil
}

// patch creates a record or changes it, and returns it as stored.
func (s *Store) patch(kind driver.Kind, key string, set driver.Props, now time.Time, stamp ...string) driver.Record {
	i, found := s.find(kind, key)
	if !found {
		s.tables[kind] = slices.Insert(s.tables[kind], i, driver.Record{Key: key, Props: driver.Props{}})
	}
	props := maps.Clone(s.tables[kind][i].Props)
	for name, value := range set {
		if value == nil {
			delete(props, name)
		} else {
			props[name] = value
		}
	}
	for _, name := range stamp {
		props[name] = now
	}
	s.tables[kind][i].Props = props
	return s.tables[kind][i]
}

func (s *Store) revision(key string) string { return text(s.get(driver.Meta, key)[driver.Revision]) }

// Beat implements [driver.Store].
func (s *Store) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	now, err := s.beginWrite(ctx)
	if err != nil {
		return driver.Beaten{}, err
	}
	defer s.mu.Unlock()
	beaten := driver.Beaten{PolicyVersion: s.revision(driver.PolicyKey)}
	if instance := s.get(driver.Instance, beat.Instance); instance == nil || instance[driver.ExitedAt] != nil {
		return beaten, nil
	}
	s.patch(driver.Instance, beat.Instance, driver.Props{driver.Open: true, driver.ClosedAt: nil}, now, driver.LastSeen)
	for _, name := range beat.Agents {
		if s.get(driver.Agent, name) != nil {
			s.patch(driver.Agent, name, nil, now, driver.InfraHeartbeat)
			beaten.Stamped++
		}
	}
	return beaten, nil
}

// Take implements [driver.Store].
func (s *Store) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	now, err := s.beginWrite(ctx)
	if err != nil {
		return driver.Taken{}, err
	}
	defer s.mu.Unlock()
	admitted := s.revision(driver.DispatchKey) == take.Revision && !driver.Passed(take.Deadline, now) &&
		s.get(driver.Agent, take.Agent) != nil
	if admitted {
		s.patch(driver.Agent, take.Agent, nil, now, driver.LastHeartbeat)
	}
	for _, task := range s.tables[driver.Task] {
		if task.Props[driver.ClaimID] == take.ClaimID {
			return driver.Taken{Outcome: driver.Took, Task: task}, nil
		}
	}
	ready := s.ready(append([]string{}, take.Queues...))
	switch {
	case admitted && len(ready) == 0:
		return driver.Taken{Outcome: driver.Empty}, nil
	case !admitted || ready[0].Props[driver.Solo] != nil:
		return driver.Taken{Outcome: driver.LookAgain}, nil
	}
	head := ready[0]
	if queue := text(head.Props[driver.QueueName]); s.get(driver.Queue, queue) != nil {
		s.patch(driver.Queue, queue, nil, now, driver.TakenAt)
	}
	set := driver.Props{driver.Token: whole(head.Props[driver.Token]) + 1, driver.ClaimID: take.ClaimID}
	maps.Copy(set, take.Set)
	return driver.Taken{Outcome: driver.Took, Task: s.patch(driver.Task, head.Key, set, now, take.Stamp...)}, nil
}

// Commit implements [driver.Store]. Links are not stored, because a task's claimed_by says the same.
func (s *Store) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	now, err := s.beginWrite(ctx)
	if err != nil {
		return now, err
	}
	defer s.mu.Unlock()
	if driver.Passed(commit.Deadline, now) || slices.ContainsFunc(commit.Changes, s.conflicts) {
		return now, driver.ErrConflict
	}
	for _, change := range commit.Changes {
		s.apply(change, now)
	}
	return now, nil
}

func (s *Store) conflicts(change driver.Change) bool {
	props := s.get(change.Kind, change.Key)
	for name, value := range change.Facts {
		if props != nil && !equal(props[name], value) {
			return true
		}
	}
	return !change.Expect.Allows(props != nil)
}

func (s *Store) apply(change driver.Change, now time.Time) {
	i, exists := s.find(change.Kind, change.Key)
	switch {
	case exists && change.Delete:
		s.tables[change.Kind] = slices.Delete(s.tables[change.Kind], i, i+1)
	case exists && len(change.Set)+len(change.Stamp) == 0, !exists && (change.Delete || !change.Expect.Creates()):
	default:
		if !exists && change.Kind == driver.Event {
			next := driver.Props{driver.Seq: whole(s.get(driver.Meta, driver.SequenceKey)[driver.Seq]) + 1}
			s.patch(driver.Meta, driver.SequenceKey, next, now)
			s.patch(driver.Event, change.Key, next, now)
		}
		s.patch(change.Kind, change.Key, change.Set, now, change.Stamp...)
	}
}

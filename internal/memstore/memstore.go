// Package memstore keeps a fleet in memory, for simulations. It passes the same
// suite as the real stores, and finds records by scanning, so keep fleets small.
package memstore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/seam"
)

// Store is a [seam.Store]. Stored properties are replaced and never changed, so reads share them.
type Store struct {
	mu sync.Mutex
	// tables are sorted by key, so that a simulation reads the same order each time.
	tables map[seam.Kind][]seam.Record
}

// New returns an empty store.
func New() *Store { return &Store{tables: map[seam.Kind][]seam.Record{}} }

func (s *Store) String() string { return "the store in memory" }

// Close does nothing, so that handles can share one store.
func (s *Store) Close() error { return nil }

// begin locks the store, unless it fails, and returns the store's time.
func (s *Store) begin(ctx context.Context) (time.Time, error) {
	if err := ctx.Err(); err != nil {
		return time.Time{}, seam.Errorf(seam.ErrUnavailable, "stopped waiting for %s: %w", s, err)
	}
	s.mu.Lock()
	if now, ok := seam.TimeFrom(ctx); ok {
		return now, nil
	}
	return time.Now().UTC(), nil
}

func (s *Store) find(kind seam.Kind, key string) (position int, found bool) {
	return slices.BinarySearchFunc(s.tables[kind], key, func(r seam.Record, key string) int { return strings.Compare(r.Key, key) })
}

// get returns a record's properties, or nil.
func (s *Store) get(kind seam.Kind, key string) seam.Props {
	if i, found := s.find(kind, key); found {
		return s.tables[kind][i].Props
	}
	return nil
}

// patch creates a record or changes it, and returns it as stored.
func (s *Store) patch(kind seam.Kind, key string, set seam.Props, now time.Time, stamp ...string) seam.Record {
	i, found := s.find(kind, key)
	if !found {
		s.tables[kind] = slices.Insert(s.tables[kind], i, seam.Record{Key: key, Props: seam.Props{}})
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

func (s *Store) revision(key string) string { return text(s.get(seam.Meta, key)[seam.Revision]) }

// Beat implements [seam.Store].
func (s *Store) Beat(ctx context.Context, beat seam.Beat) (seam.Beaten, error) {
	now, err := s.begin(ctx)
	if err != nil {
		return seam.Beaten{}, err
	}
	defer s.mu.Unlock()
	beaten := seam.Beaten{PolicyVersion: s.revision(seam.PolicyKey)}
	if instance := s.get(seam.Instance, beat.Instance); instance == nil || instance[seam.ExitedAt] != nil {
		return beaten, nil
	}
	s.patch(seam.Instance, beat.Instance, seam.Props{seam.Open: true, seam.ClosedAt: nil}, now, seam.LastSeen)
	for _, name := range beat.Agents {
		if s.get(seam.Agent, name) != nil {
			s.patch(seam.Agent, name, nil, now, seam.InfraHeartbeat)
			beaten.Stamped++
		}
	}
	return beaten, nil
}

// Take implements [seam.Store].
func (s *Store) Take(ctx context.Context, take seam.Take) (seam.Taken, error) {
	now, err := s.begin(ctx)
	if err != nil {
		return seam.Taken{}, err
	}
	defer s.mu.Unlock()
	admitted := s.revision(seam.DispatchKey) == take.Revision && !seam.Passed(take.Deadline, now) && s.get(seam.Agent, take.Agent) != nil
	if admitted {
		s.patch(seam.Agent, take.Agent, nil, now, seam.LastHeartbeat)
	}
	for _, task := range s.tables[seam.Task] {
		if task.Props[seam.ClaimID] == take.ClaimID {
			return seam.Taken{Outcome: seam.Took, Task: task}, nil
		}
	}
	ready := s.ready(append([]string{}, take.Queues...))
	switch {
	case admitted && len(ready) == 0:
		return seam.Taken{Outcome: seam.Empty}, nil
	case !admitted || ready[0].Props[seam.Solo] != nil:
		return seam.Taken{Outcome: seam.LookAgain}, nil
	}
	head := ready[0]
	if queue := text(head.Props[seam.QueueName]); s.get(seam.Queue, queue) != nil {
		s.patch(seam.Queue, queue, nil, now, seam.TakenAt)
	}
	set := seam.Props{seam.Token: whole(head.Props[seam.Token]) + 1, seam.ClaimID: take.ClaimID}
	maps.Copy(set, take.Set)
	return seam.Taken{Outcome: seam.Took, Task: s.patch(seam.Task, head.Key, set, now, take.Stamp...)}, nil
}

// Commit implements [seam.Store]. Links are not stored, because a task's claimed_by says the same.
func (s *Store) Commit(ctx context.Context, commit seam.Commit) (time.Time, error) {
	now, err := s.begin(ctx)
	if err != nil {
		return now, err
	}
	defer s.mu.Unlock()
	if seam.Passed(commit.Deadline, now) || slices.ContainsFunc(commit.Changes, s.conflicts) {
		return now, seam.ErrConflict
	}
	for _, change := range commit.Changes {
		s.apply(change, now)
	}
	return now, nil
}

func (s *Store) conflicts(change seam.Change) bool {
	props := s.get(change.Kind, change.Key)
	for name, value := range change.Facts {
		if props != nil && !equal(props[name], value) {
			return true
		}
	}
	return !change.Expect.Allows(props != nil)
}

func (s *Store) apply(change seam.Change, now time.Time) {
	i, exists := s.find(change.Kind, change.Key)
	switch {
	case exists && change.Delete:
		s.tables[change.Kind] = slices.Delete(s.tables[change.Kind], i, i+1)
	case exists && len(change.Set)+len(change.Stamp) == 0, !exists && (change.Delete || !change.Expect.Creates()):
	default:
		if !exists && change.Kind == seam.Event {
			next := seam.Props{seam.Seq: whole(s.get(seam.Meta, seam.SequenceKey)[seam.Seq]) + 1}
			s.patch(seam.Meta, seam.SequenceKey, next, now)
			s.patch(seam.Event, change.Key, next, now)
		}
		s.patch(change.Kind, change.Key, change.Set, now, change.Stamp...)
	}
}

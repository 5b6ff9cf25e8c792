// Package drivertest holds every store to the promises in the comments of package driver.
package drivertest

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Run runs the suite. For each case it asks empty for a store with no records;
// each call of the open that it gets is a new handle on that store.
func Run(t *testing.T, empty func(t *testing.T) (open func() driver.Store)) {
	t.Helper()
	for _, c := range []struct {
		name string
		test func(*fixture)
	}{
		{"Load/empty store", loadEmpty},
		{"Load/every kind", loadEveryKind},
		{"Load/values", loadValues},
		{"Load/keys", loadKeys},
		{"Load/conditions", loadConditions},
		{"Load/order, limit and omit", loadOrder},
		{"Load/heads", loadHeads},
		{"Load/unfiled and depths", loadUnfiled},
		{"Load/while records change", loadWhileChanging},
		{"Load/hostile text", hostileText},
		{"Load/ended context", endedContext},

		{"Commit/expectations", commitExpectations},
		{"Commit/patches", commitPatches},
		{"Commit/guards", commitGuards},
		{"Commit/all or nothing", commitAllOrNothing},
		{"Commit/deadline", commitDeadline},
		{"Commit/one winner", commitOneWinner},
		{"Commit/as owner", commitAsOwner},
		{"Commit/owner or release", commitOwnerOrRelease},
		{"Commit/event numbers", commitEventNumbers},
		{"Commit/first use at once", commitFirstUse},

		{"Beat/stamps", beatStamps},
		{"Beat/instance states", beatInstanceStates},
		{"Beat/future stamp", beatFutureStamp},
		{"Beat/never backwards", beatNeverBackwards},

		{"Take/writes", takeWrites},
		{"Take/order", takeOrder},
		{"Take/replay", takeReplay},
		{"Take/replay at once", takeReplayAtOnce},
		{"Take/stale decision", takeStaleDecision},
		{"Take/solo head", takeSoloHead},
		{"Take/reassigned head", takeReassignedHead},
		{"Take/each task once", takeEachOnce},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			open := empty(t)
			c.test(&fixture{T: t, ctx: ctx, store: open(), open: open})
		})
	}
}

// noon has nanoseconds, which a store has to keep.
var noon = time.Date(2026, time.March, 1, 12, 0, 0, 123456789, time.UTC)

// fixture is one case's test and its handle on the store.
type fixture struct {
	*testing.T
	ctx   context.Context
	store driver.Store
	open  func() driver.Store
}

// at returns the fixture with the store's clock stopped at now.
func (f *fixture) at(now time.Time) *fixture {
	stopped := *f
	stopped.ctx = driver.WithTime(f.ctx, now)
	return &stopped
}

// together runs work n times at once, each with a handle of its own, and fails on any error.
func (f *fixture) together(n int, work func(i int, store driver.Store) error) {
	f.Helper()
	start, errs := make(chan struct{}), make([]error, n)
	var done sync.WaitGroup
	for i := range n {
		store := f.open()
		done.Go(func() {
			<-start
			errs[i] = work(i, store)
		})
	}
	close(start)
	done.Wait()
	require.NoError(f, errors.Join(errs...))
}

func (f *fixture) try(changes ...driver.Change) error {
	_, err := f.store.Commit(f.ctx, driver.Commit{Changes: changes})
	return err
}

func (f *fixture) commit(changes ...driver.Change) {
	f.Helper()
	require.NoError(f, f.try(changes...))
}

func (f *fixture) load(sel driver.Select) []driver.Record {
	f.Helper()
	snapshot, err := f.store.Load(f.ctx, sel)
	require.NoError(f, err)
	require.Len(f, snapshot.Records, 1)
	return snapshot.Records[0]
}

func (f *fixture) keys(sel driver.Select) []string {
	f.Helper()
	return keysOf(f.load(sel))
}

// get returns a record's properties, or nil.
func (f *fixture) get(kind driver.Kind, key string) driver.Props {
	f.Helper()
	found := f.load(byKey(kind, key))
	require.LessOrEqual(f, len(found), 1, "records with the key %q", key)
	if len(found) == 0 {
		return nil
	}
	require.Equal(f, key, found[0].Key)
	require.NotNil(f, found[0].Props)
	return found[0].Props
}

// time reads a time in any of the forms that a store may hand back.
func (f *fixture) time(value any) time.Time {
	f.Helper()
	parsed, err := driver.ParseStamp(value)
	require.NoError(f, err)
	return parsed.UTC()
}

func byKey(kind driver.Kind, key string) driver.Select {
	return driver.Select{Kind: kind, Keys: []string{key}}
}

func keysOf(records []driver.Record) []string {
	keys := []string{}
	for _, record := range records {
		keys = append(keys, record.Key)
	}
	return keys
}

func put(kind driver.Kind, key string, set driver.Props) driver.Change {
	return driver.Change{Kind: kind, Key: key, Expect: driver.Either, Set: set}
}

func agent(name string) driver.Change {
	return put(driver.Agent, name, driver.Props{driver.Status: "active"})
}

func queue(name string) driver.Change { return put(driver.Queue, name, nil) }

// ready is a pending task, filed in a queue, with more laid over its properties.
func ready(id, queue string, rank, order int64, more ...driver.Props) driver.Change {
	set := driver.Props{
		driver.Status: driver.Pending, driver.AssignedTo: queue, driver.Priority: "normal", driver.Token: int64(0),
		driver.QueueName: queue, driver.Rank: rank, driver.Order: order, driver.FiledTo: queue, driver.FiledPriority: "normal",
	}
	for _, props := range more {
		maps.Copy(set, props)
	}
	return put(driver.Task, id, set)
}

package drivertest

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// guard is a change to a task that needs some facts to hold.
func guard(id string, facts driver.Props) driver.Change {
	return driver.Change{Kind: driver.Task, Key: id, Expect: driver.Exists, Facts: facts, Set: driver.Props{"touched": true}}
}

func event(key string) driver.Change {
	return driver.Change{Kind: driver.Event, Key: key, Expect: driver.New, Set: driver.Props{driver.At: noon}}
}

func commitExpectations(f *fixture) {
	for _, kind := range []driver.Kind{driver.Task, driver.Agent, driver.Meta} {
		for _, row := range []struct {
			expect    driver.Expect
			there, ok bool
			after     any
		}{
			{driver.Exists, true, true, "new"}, {driver.Exists, false, false, nil},
			{driver.New, true, false, "old"}, {driver.New, false, true, "new"},
			{driver.Either, true, true, "new"}, {driver.Either, false, true, "new"},
			{driver.IfExists, true, true, "new"}, {driver.IfExists, false, true, nil},
			{driver.Missing, true, false, "old"}, {driver.Missing, false, true, nil},
		} {
			key := fmt.Sprint(kind, " ", row.expect, " ", row.there)
			if row.there {
				f.commit(put(kind, key, driver.Props{"value": "old"}))
			}
			if err := f.try(driver.Change{Kind: kind, Key: key, Expect: row.expect, Set: driver.Props{"value": "new"}}); row.ok {
				assert.NoError(f, err, key)
			} else {
				assert.ErrorIs(f, err, driver.ErrConflict, key)
			}
			got := f.get(kind, key)
			assert.Equal(f, row.after, got["value"], key)
			assert.Equal(f, row.after != nil, got != nil, key)
		}
	}
}

func commitPatches(f *fixture) {
	f.commit(agent("a"), put(driver.Task, "t", driver.Props{"kept": "k", "changed": "old", "removed": "r"}))
	now, err := f.store.Commit(f.at(noon).ctx, driver.Commit{Changes: []driver.Change{{
		Kind: driver.Task, Key: "t", Expect: driver.Exists, LinkTo: "a",
		Set: driver.Props{"changed": "new", "removed": nil, "never": nil}, Stamp: []string{"one", "two"},
	}}})
	require.NoError(f, err)
	assert.Equal(f, noon, now)
	got := f.get(driver.Task, "t")
	assert.Equal(f, []any{"k", "new", nil, nil}, []any{got["kept"], got["changed"], got["removed"], got["never"]})
	assert.Equal(f, []time.Time{noon, noon}, []time.Time{f.time(got["one"]), f.time(got["two"])})

	now, err = f.store.Commit(f.ctx,
		driver.Commit{Changes: []driver.Change{{Kind: driver.Task, Key: "t", Expect: driver.Exists, Stamp: []string{"one"}}}})
	require.NoError(f, err)
	assert.Equal(f, now, f.time(f.get(driver.Task, "t")["one"]), "on its own clock too, it returns the time that it stamped")

	remove := driver.Change{Kind: driver.Task, Key: "t", Expect: driver.IfExists, Delete: true,
		Facts: driver.Props{"kept": "other"}}
	require.ErrorIs(f, f.try(remove), driver.ErrConflict)
	remove.Facts = driver.Props{"kept": "k"}
	f.commit(remove)
	f.commit(remove)
	assert.Nil(f, f.get(driver.Task, "t"))
	assert.NotNil(f, f.get(driver.Agent, "a"), "a linked record stays")
}

func commitGuards(f *fixture) {
	written := driver.Props{
		"text": "1", "blank": "", "int": int64(1 << 60), "fraction": 0.1, "whole": 30.0, "tiny": 1e-9, "huge": 1e21, "no": false,
		"list": []string{"a", "b"}, "time": noon.In(time.FixedZone("", 3600)), "absent": nil,
	}
	f.commit(put(driver.Task, "t", written), put(driver.Agent, "t", written))
	for _, kind := range []driver.Kind{driver.Task, driver.Agent} {
		holds := func(facts driver.Props) error {
			return f.try(driver.Change{Kind: kind, Key: "t", Expect: driver.Exists, Facts: facts})
		}
		assert.NoError(f, holds(written), "as written")
		assert.NoError(f, holds(f.get(kind, "t")), "as read")
		assert.NoError(f, holds(driver.Props{"time": noon.In(time.FixedZone("", -7200))}), "one instant in another zone")
		for name, others := range map[string][]any{
			"text": {"2", int64(1), nil, noon}, "blank": {nil, false}, "int": {int64(1<<60 + 1), nil}, "fraction": {0.1000001},
			"no": {true, nil}, "list": {[]string{"b", "a"}, []string{"a"}, nil},
			"time":   {noon.Add(time.Nanosecond), noon.Add(time.Second), nil},
			"absent": {"", int64(0), false, noon},
		} {
			for _, other := range others {
				assert.ErrorIs(f, holds(driver.Props{"whole": 30.0, name: other}), driver.ErrConflict,
					"%s %s is not %#v", kind, name, other)
			}
		}
	}

	f.commit(driver.Change{Kind: driver.Task, Key: "t", Expect: driver.Exists, Stamp: []string{"stamped"}})
	assert.NoError(f, f.try(guard("t", f.get(driver.Task, "t"))), "the store's own stamp, as read")
}

func commitAllOrNothing(f *fixture) {
	f.commit(agent("a"), put(driver.Task, "t", driver.Props{"value": "old"}),
		put(driver.Problem, "p", driver.Props{"value": "old"}), event("first"))
	changes := []driver.Change{
		event("second"), queue("q"), put(driver.Task, "t", driver.Props{"value": "new"}), agent("b"),
		{Kind: driver.Agent, Key: "a", Expect: driver.Exists, Stamp: []string{driver.LastHeartbeat}},
		{Kind: driver.Problem, Key: "p", Expect: driver.Exists, Delete: true},
	}
	// One that is locked before the others, and one after.
	for _, spoiler := range []driver.Change{
		{Kind: driver.Queue, Key: "a", Expect: driver.Exists},
		{Kind: driver.Event, Key: "z", Expect: driver.Exists},
	} {
		require.ErrorIs(f, f.try(append(slices.Clip(changes), spoiler)...), driver.ErrConflict)
		assert.Equal(f, "old", f.get(driver.Task, "t")["value"])
		assert.Nil(f, f.get(driver.Agent, "a")[driver.LastHeartbeat])
		assert.Nil(f, f.get(driver.Agent, "b"))
		assert.Nil(f, f.get(driver.Queue, "q"))
		assert.NotNil(f, f.get(driver.Problem, "p"))
		assert.Nil(f, f.get(driver.Event, "second"))
	}
	f.commit(changes...)
	assert.Equal(f, int64(2), f.get(driver.Event, "second")[driver.Seq], "a refused event uses no number")
	assert.Nil(f, f.get(driver.Problem, "p"))
}

func commitDeadline(f *fixture) {
	commit := driver.Commit{Changes: []driver.Change{agent("a")}, Deadline: noon}
	_, err := f.store.Commit(f.at(noon.Add(time.Nanosecond)).ctx, commit)
	require.ErrorIs(f, err, driver.ErrConflict)
	assert.Nil(f, f.get(driver.Agent, "a"))
	_, err = f.store.Commit(f.at(noon).ctx, commit)
	require.NoError(f, err)
	assert.NotNil(f, f.get(driver.Agent, "a"))
}

// counted turns a lost race into no error, and counts a win.
func counted(wins *atomic.Int64, err error) error {
	if err == nil {
		wins.Add(1)
	}
	if errors.Is(err, driver.ErrConflict) {
		return nil
	}
	return err
}

func commitOneWinner(f *fixture) {
	const rounds = 10
	f.commit(put(driver.Task, "x", driver.Props{"n": int64(0)}), put(driver.Task, "y", driver.Props{"n": int64(0)}))
	var wins atomic.Int64
	f.together(4, func(i int, store driver.Store) error {
		for n := range int64(rounds) {
			changes := []driver.Change{guard("x", driver.Props{"n": n}), guard("y", driver.Props{"n": n})}
			changes[0].Set, changes[1].Set = driver.Props{"n": n + 1}, driver.Props{"n": n + 1}
			if i%2 == 1 {
				slices.Reverse(changes) // the store puts them in lock order
			}
			if _, err := store.Commit(f.ctx, driver.Commit{Changes: changes}); counted(&wins, err) != nil {
				return err
			}
		}
		return nil
	})
	assert.EqualValues(f, rounds, wins.Load())
	assert.EqualValues(f, rounds, f.get(driver.Task, "y")["n"])
}

func commitEventNumbers(f *fixture) {
	const writers, rounds = 4, 6
	log := driver.Select{Kind: driver.Event, Where: []driver.Cond{{Field: driver.Seq, Op: driver.AtLeast, Value: int64(0)}},
		OrderBy: driver.Seq}
	f.commit(agent("a"))
	f.together(writers, func(i int, store driver.Store) error {
		for n := range rounds {
			// The keys sort the other way round.
			pair := []driver.Change{event(fmt.Sprint("z", i, n)), event(fmt.Sprint("a", i, n))}
			if _, err := store.Commit(f.ctx, driver.Commit{Changes: pair}); err != nil {
				return err
			}
			snapshot, err := store.Load(f.ctx, log)
			if err != nil {
				return err
			}
			for position, record := range snapshot.Records[0] {
				assert.EqualValues(f, position+1, record.Props[driver.Seq], "a follower would skip an event that commits late")
			}
		}
		return nil
	})
	keys := f.keys(log)
	require.Len(f, keys, 2*writers*rounds)
	var prune []driver.Change
	for pair := range slices.Chunk(keys, 2) {
		assert.Equal(f, []string{"z" + pair[0][1:], "a" + pair[0][1:]}, pair, "one commit's events stay together, in order")
	}
	for _, key := range keys {
		prune = append(prune, driver.Change{Kind: driver.Event, Key: key, Expect: driver.Exists, Delete: true})
	}
	f.commit(prune...)
	f.commit(event("next"))
	assert.EqualValues(f, len(keys)+1, f.get(driver.Event, "next")[driver.Seq], "pruning frees no number")
}

func commitFirstUse(f *fixture) {
	kinds := []driver.Kind{driver.Agent, driver.Task, driver.Instance, driver.Meta}
	var wins atomic.Int64
	f.together(4, func(_ int, store driver.Store) error {
		for _, kind := range kinds {
			either := put(kind, "either", driver.Props{"n": int64(1)})
			if _, err := store.Commit(f.ctx, driver.Commit{Changes: []driver.Change{either}}); err != nil {
				return err
			}
			fresh := driver.Change{Kind: kind, Key: "new", Expect: driver.New, Set: driver.Props{"n": int64(1)}}
			_, err := store.Commit(f.ctx, driver.Commit{Changes: []driver.Change{fresh}})
			if counted(&wins, err) != nil {
				return err
			}
		}
		return nil
	})
	assert.EqualValues(f, len(kinds), wins.Load())
	for _, kind := range kinds {
		assert.ElementsMatch(f, []string{"either", "new"},
			f.keys(driver.Select{Kind: kind, Keys: []string{"either", "new"}}), kind)
	}
}

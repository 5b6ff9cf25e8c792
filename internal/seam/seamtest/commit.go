package seamtest

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/seam"
)

// guard is a change to a task that needs some facts to hold.
func guard(id string, facts seam.Props) seam.Change {
	return seam.Change{Kind: seam.Task, Key: id, Expect: seam.Exists, Facts: facts, Set: seam.Props{"touched": true}}
}

func event(key string) seam.Change {
	return seam.Change{Kind: seam.Event, Key: key, Expect: seam.New, Set: seam.Props{seam.At: noon}}
}

func commitExpectations(f *fixture) {
	for _, kind := range []seam.Kind{seam.Task, seam.Agent, seam.Meta} {
		for _, row := range []struct {
			expect    seam.Expect
			there, ok bool
			after     any
		}{
			{seam.Exists, true, true, "new"}, {seam.Exists, false, false, nil},
			{seam.New, true, false, "old"}, {seam.New, false, true, "new"},
			{seam.Either, true, true, "new"}, {seam.Either, false, true, "new"},
			{seam.IfExists, true, true, "new"}, {seam.IfExists, false, true, nil},
			{seam.Missing, true, false, "old"}, {seam.Missing, false, true, nil},
		} {
			key := fmt.Sprint(kind, " ", row.expect, " ", row.there)
			if row.there {
				f.commit(put(kind, key, seam.Props{"value": "old"}))
			}
			if err := f.try(seam.Change{Kind: kind, Key: key, Expect: row.expect, Set: seam.Props{"value": "new"}}); row.ok {
				assert.NoError(f, err, key)
			} else {
				assert.ErrorIs(f, err, seam.ErrConflict, key)
			}
			got := f.get(kind, key)
			assert.Equal(f, row.after, got["value"], key)
			assert.Equal(f, row.after != nil, got != nil, key)
		}
	}
}

func commitPatches(f *fixture) {
	f.commit(agent("a"), put(seam.Task, "t", seam.Props{"kept": "k", "changed": "old", "removed": "r"}))
	now, err := f.store.Commit(f.at(noon).ctx, seam.Commit{Changes: []seam.Change{{
		Kind: seam.Task, Key: "t", Expect: seam.Exists, LinkTo: "a",
		Set: seam.Props{"changed": "new", "removed": nil, "never": nil}, Stamp: []string{"one", "two"},
	}}})
	require.NoError(f, err)
	assert.Equal(f, noon, now)
	got := f.get(seam.Task, "t")
	assert.Equal(f, []any{"k", "new", nil, nil}, []any{got["kept"], got["changed"], got["removed"], got["never"]})
	assert.Equal(f, []time.Time{noon, noon}, []time.Time{f.time(got["one"]), f.time(got["two"])})

	now, err = f.store.Commit(f.ctx, seam.Commit{Changes: []seam.Change{{Kind: seam.Task, Key: "t", Expect: seam.Exists, Stamp: []string{"one"}}}})
	require.NoError(f, err)
	assert.Equal(f, now, f.time(f.get(seam.Task, "t")["one"]), "on its own clock too, it returns the time that it stamped")

	remove := seam.Change{Kind: seam.Task, Key: "t", Expect: seam.IfExists, Delete: true, Facts: seam.Props{"kept": "other"}}
	require.ErrorIs(f, f.try(remove), seam.ErrConflict)
	remove.Facts = seam.Props{"kept": "k"}
	f.commit(remove)
	f.commit(remove)
	assert.Nil(f, f.get(seam.Task, "t"))
	assert.NotNil(f, f.get(seam.Agent, "a"), "a linked record stays")
}

func commitGuards(f *fixture) {
	written := seam.Props{
		"text": "1", "blank": "", "int": int64(1 << 60), "fraction": 0.1, "whole": 30.0, "tiny": 1e-9, "huge": 1e21, "no": false,
		"list": []string{"a", "b"}, "time": noon.In(time.FixedZone("", 3600)), "absent": nil,
	}
	f.commit(put(seam.Task, "t", written), put(seam.Agent, "t", written))
	for _, kind := range []seam.Kind{seam.Task, seam.Agent} {
		holds := func(facts seam.Props) error {
			return f.try(seam.Change{Kind: kind, Key: "t", Expect: seam.Exists, Facts: facts})
		}
		assert.NoError(f, holds(written), "as written")
		assert.NoError(f, holds(f.get(kind, "t")), "as read")
		assert.NoError(f, holds(seam.Props{"time": noon.In(time.FixedZone("", -7200))}), "one instant in another zone")
		for name, others := range map[string][]any{
			"text": {"2", int64(1), nil, noon}, "blank": {nil, false}, "int": {int64(1<<60 + 1), nil}, "fraction": {0.1000001},
			"no": {true, nil}, "list": {[]string{"b", "a"}, []string{"a"}, nil}, "time": {noon.Add(time.Nanosecond), noon.Add(time.Second), nil},
			"absent": {"", int64(0), false, noon},
		} {
			for _, other := range others {
				assert.ErrorIs(f, holds(seam.Props{"whole": 30.0, name: other}), seam.ErrConflict, "%s %s is not %#v", kind, name, other)
			}
		}
	}

	f.commit(seam.Change{Kind: seam.Task, Key: "t", Expect: seam.Exists, Stamp: []string{"stamped"}})
	assert.NoError(f, f.try(guard("t", f.get(seam.Task, "t"))), "the store's own stamp, as read")
}

func commitAllOrNothing(f *fixture) {
	f.commit(agent("a"), put(seam.Task, "t", seam.Props{"value": "old"}), put(seam.Problem, "p", seam.Props{"value": "old"}), event("first"))
	changes := []seam.Change{
		event("second"), queue("q"), put(seam.Task, "t", seam.Props{"value": "new"}), agent("b"),
		{Kind: seam.Agent, Key: "a", Expect: seam.Exists, Stamp: []string{seam.LastHeartbeat}},
		{Kind: seam.Problem, Key: "p", Expect: seam.Exists, Delete: true},
	}
	// One that is locked before the others, and one after.
	for _, spoiler := range []seam.Change{{Kind: seam.Queue, Key: "a", Expect: seam.Exists}, {Kind: seam.Event, Key: "z", Expect: seam.Exists}} {
		require.ErrorIs(f, f.try(append(slices.Clip(changes), spoiler)...), seam.ErrConflict)
		assert.Equal(f, "old", f.get(seam.Task, "t")["value"])
		assert.Nil(f, f.get(seam.Agent, "a")[seam.LastHeartbeat])
		assert.Nil(f, f.get(seam.Agent, "b"))
		assert.Nil(f, f.get(seam.Queue, "q"))
		assert.NotNil(f, f.get(seam.Problem, "p"))
		assert.Nil(f, f.get(seam.Event, "second"))
	}
	f.commit(changes...)
	assert.Equal(f, int64(2), f.get(seam.Event, "second")[seam.Seq], "a refused event uses no number")
	assert.Nil(f, f.get(seam.Problem, "p"))
}

func commitDeadline(f *fixture) {
	commit := seam.Commit{Changes: []seam.Change{agent("a")}, Deadline: noon}
	_, err := f.store.Commit(f.at(noon.Add(time.Nanosecond)).ctx, commit)
	require.ErrorIs(f, err, seam.ErrConflict)
	assert.Nil(f, f.get(seam.Agent, "a"))
	_, err = f.store.Commit(f.at(noon).ctx, commit)
	require.NoError(f, err)
	assert.NotNil(f, f.get(seam.Agent, "a"))
}

// counted turns a lost race into no error, and counts a win.
func counted(wins *atomic.Int64, err error) error {
	if err == nil {
		wins.Add(1)
	}
	if errors.Is(err, seam.ErrConflict) {
		return nil
	}
	return err
}

func commitOneWinner(f *fixture) {
	const rounds = 10
	f.commit(put(seam.Task, "x", seam.Props{"n": int64(0)}), put(seam.Task, "y", seam.Props{"n": int64(0)}))
	var wins atomic.Int64
	f.together(4, func(i int, store seam.Store) error {
		for n := range int64(rounds) {
			changes := []seam.Change{guard("x", seam.Props{"n": n}), guard("y", seam.Props{"n": n})}
			changes[0].Set, changes[1].Set = seam.Props{"n": n + 1}, seam.Props{"n": n + 1}
			if i%2 == 1 {
				slices.Reverse(changes) // the store puts them in lock order
			}
			if _, err := store.Commit(f.ctx, seam.Commit{Changes: changes}); counted(&wins, err) != nil {
				return err
			}
		}
		return nil
	})
	assert.EqualValues(f, rounds, wins.Load())
	assert.EqualValues(f, rounds, f.get(seam.Task, "y")["n"])
}

func commitEventNumbers(f *fixture) {
	const writers, rounds = 4, 6
	log := seam.Select{Kind: seam.Event, Where: []seam.Cond{{Field: seam.Seq, Op: seam.AtLeast, Value: int64(0)}}, OrderBy: seam.Seq}
	f.commit(agent("a"))
	f.together(writers, func(i int, store seam.Store) error {
		for n := range rounds {
			// The keys sort the other way round.
			if _, err := store.Commit(f.ctx, seam.Commit{Changes: []seam.Change{event(fmt.Sprint("z", i, n)), event(fmt.Sprint("a", i, n))}}); err != nil {
				return err
			}
			snapshot, err := store.Load(f.ctx, log)
			if err != nil {
				return err
			}
			for position, record := range snapshot.Records[0] {
				assert.EqualValues(f, position+1, record.Props[seam.Seq], "a follower would skip an event that commits late")
			}
		}
		return nil
	})
	keys := f.keys(log)
	require.Len(f, keys, 2*writers*rounds)
	var prune []seam.Change
	for pair := range slices.Chunk(keys, 2) {
		assert.Equal(f, []string{"z" + pair[0][1:], "a" + pair[0][1:]}, pair, "one commit's events stay together, in order")
	}
	for _, key := range keys {
		prune = append(prune, seam.Change{Kind: seam.Event, Key: key, Expect: seam.Exists, Delete: true})
	}
	f.commit(prune...)
	f.commit(event("next"))
	assert.EqualValues(f, len(keys)+1, f.get(seam.Event, "next")[seam.Seq], "pruning frees no number")
}

func commitFirstUse(f *fixture) {
	kinds := []seam.Kind{seam.Agent, seam.Task, seam.Instance, seam.Meta}
	var wins atomic.Int64
	f.together(4, func(_ int, store seam.Store) error {
		for _, kind := range kinds {
			if _, err := store.Commit(f.ctx, seam.Commit{Changes: []seam.Change{put(kind, "either", seam.Props{"n": int64(1)})}}); err != nil {
				return err
			}
			_, err := store.Commit(f.ctx, seam.Commit{Changes: []seam.Change{{Kind: kind, Key: "new", Expect: seam.New, Set: seam.Props{"n": int64(1)}}}})
			if counted(&wins, err) != nil {
				return err
			}
		}
		return nil
	})
	assert.EqualValues(f, len(kinds), wins.Load())
	for _, kind := range kinds {
		assert.ElementsMatch(f, []string{"either", "new"}, f.keys(seam.Select{Kind: kind, Keys: []string{"either", "new"}}), kind)
	}
}

package drivertest

import (
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// asOwner is the shape of a progress report or a completion, for which a store may have a faster path.
func asOwner(task, agent string, facts, set driver.Props) []driver.Change {
	return []driver.Change{
		{Kind: driver.Task, Key: task, Expect: driver.Exists, Facts: facts, Set: set, Stamp: []string{"one", "two"},
			Unlink: true},
		{Kind: driver.Agent, Key: agent, Expect: driver.IfExists, Set: driver.Props{"ladder": nil},
			Stamp: []string{driver.LastHeartbeat}},
	}
}

func commitAsOwner(f *fixture) {
	f = f.at(noon)
	earlier := noon.Add(-time.Hour)
	f.commit(put(driver.Agent, "a", driver.Props{"ladder": "high"}),
		put(driver.Task, "t", driver.Props{"n": int64(1), "at": earlier, "old": "o"}))
	task, agent := f.get(driver.Task, "t"), f.get(driver.Agent, "a")
	set := driver.Props{"n": int64(2), "old": nil}

	staleFacts := []driver.Props{{"n": int64(0)}, {"n": nil}, {"n": int64(1), "at": earlier.Add(time.Nanosecond)}, {"absent": ""}}
	for _, stale := range staleFacts {
		assert.ErrorIs(f, f.try(asOwner("t", "a", stale, set)...), driver.ErrConflict, "%v", stale)
	}
	assert.ErrorIs(f, f.try(asOwner("missing", "a", nil, set)...), driver.ErrConflict)
	_, err := f.store.Commit(f.ctx, driver.Commit{Changes: asOwner("t", "a", nil, set), Deadline: earlier})
	assert.ErrorIs(f, err, driver.ErrConflict, "past its deadline")
	guarded := asOwner("t", "a", nil, set)
	guarded[1].Facts = driver.Props{"ladder": "low"}
	assert.ErrorIs(f, f.try(guarded...), driver.ErrConflict, "a fact of the agent's")
	assert.Equal(f, task, f.get(driver.Task, "t"))
	assert.Equal(f, agent, f.get(driver.Agent, "a"))

	guarded = asOwner("t", "a", driver.Props{"n": int64(1), "at": earlier.In(time.FixedZone("", 3600)), "absent": nil}, set)
	guarded[1].Facts = driver.Props{"ladder": "high", "absent": nil}
	f.commit(guarded...)
	task, agent = f.get(driver.Task, "t"), f.get(driver.Agent, "a")
	assert.Equal(f, []any{int64(2), nil, nil}, []any{task["n"], task["old"], agent["ladder"]})
	assert.Equal(f, []time.Time{noon, noon, noon},
		[]time.Time{f.time(task["one"]), f.time(task["two"]), f.time(agent[driver.LastHeartbeat])})

	guarded = asOwner("t", "gone", nil, driver.Props{"n": int64(3)})
	guarded[1].Facts = driver.Props{"ladder": "high"}
	require.NoError(f, f.try(guarded...), "its agent may be missing")
	assert.Equal(f, int64(3), f.get(driver.Task, "t")["n"])
	assert.Nil(f, f.get(driver.Agent, "gone"))
}

// commitOwnerOrRelease races owners against each other and against commits of another shape.
func commitOwnerOrRelease(f *fixture) {
	const rounds = 15
	f.commit(agent("a"), agent("b"), put(driver.Task, "t", driver.Props{"n": int64(0)}))
	var wins atomic.Int64
	f.together(4, func(i int, store driver.Store) error {
		for n := range int64(rounds) {
			changes := asOwner("t", []string{"a", "b"}[i%2], driver.Props{"n": n}, driver.Props{"n": n + 1})
			if i == 0 {
				changes = changes[:1]
			}
			if _, err := store.Commit(f.ctx, driver.Commit{Changes: changes}); counted(&wins, err) != nil {
				return err
			}
		}
		return nil
	})
	assert.EqualValues(f, rounds, wins.Load())
	assert.EqualValues(f, rounds, f.get(driver.Task, "t")["n"])
}

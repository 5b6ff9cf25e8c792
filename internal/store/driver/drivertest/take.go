package drivertest

import (
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func claim(agent, id string, queues ...string) driver.Take {
	return driver.Take{
		Agent: agent, ClaimID: id, Queues: queues,
		Set: driver.Props{driver.Status: driver.InProgress, "claimed_by": agent, driver.Rank: nil}, Stamp: []string{"claimed_at"},
	}
}

func (f *fixture) take(take driver.Take) driver.Taken {
	f.Helper()
	taken, err := f.store.Take(f.ctx, take)
	require.NoError(f, err)
	return taken
}

// drain takes from the queues until they are empty, and returns the tasks' ids.
func (f *fixture) drain(store driver.Store, agent string, queues ...string) (ids []string, err error) {
	for n := 0; ; n++ {
		switch taken, err := store.Take(f.ctx, claim(agent, fmt.Sprint(agent, "/", n), queues...)); {
		case err != nil || taken.Outcome == driver.Empty:
			return ids, err
		case taken.Outcome == driver.Took:
			ids = append(ids, taken.Task.Key)
		}
	}
}

func takeWrites(f *fixture) {
	assert.Equal(f, driver.LookAgain, f.take(claim("a", "c0", "q")).Outcome, "as the first write to a store")
	f.commit(agent("a"), queue("q"), queue("idle"),
		ready("t", "q", 2, 1, driver.Props{driver.Token: int64(6), "description": "text"}),
		ready("no token", "q", 2, 2, driver.Props{driver.Token: nil}))

	taken := f.at(noon).take(claim("a", "c1", "idle", "q"))
	require.Equal(f, driver.Took, taken.Outcome)
	assert.Equal(f, "t", taken.Task.Key)
	for _, task := range []driver.Props{taken.Task.Props, f.get(driver.Task, "t")} {
		assert.Equal(f, []any{int64(7), "c1", driver.InProgress, "a", nil, "text"},
			[]any{task[driver.Token], task[driver.ClaimID], task[driver.Status], task["claimed_by"],
				task[driver.Rank], task["description"]})
		assert.Equal(f, noon, f.time(task["claimed_at"]))
	}
	assert.Equal(f, noon, f.time(f.get(driver.Agent, "a")[driver.LastHeartbeat]))
	assert.Equal(f, noon, f.time(f.get(driver.Queue, "q")[driver.TakenAt]))
	assert.Nil(f, f.get(driver.Queue, "idle")[driver.TakenAt])
	assert.NoError(f, f.try(guard("t", taken.Task.Props)), "what it returns can be guarded on")
	assert.Equal(f, int64(1), f.at(noon).take(claim("a", "c2", "q")).Task.Props[driver.Token])

	later := noon.Add(time.Minute)
	assert.Equal(f, driver.Taken{Outcome: driver.Empty}, f.at(later).take(claim("a", "c3", "q", "unknown")))
	assert.Equal(f, later, f.time(f.get(driver.Agent, "a")[driver.LastHeartbeat]))
	assert.Equal(f, noon, f.time(f.get(driver.Queue, "q")[driver.TakenAt]))
}

func takeOrder(f *fixture) {
	const late = 1 << 60 // as large as a time in nanoseconds, where a float cannot tell neighbours apart
	f.commit(agent("a"), queue("p"), queue("q"), queue("other"),
		ready("6", "p", driver.LastRank, -5), ready("5", "p", 2, late+2), ready("4", "q", 2, late+1),
		ready("3", "p", 2, 10), ready("2", "q", 2, 9),
		ready("1", "q", 0, late), ready("elsewhere", "other", 0, 1),
		ready("delayed", "p", 0, 1, driver.Props{driver.Rank: nil, driver.NotBefore: noon}),
		ready("cancelled", "p", 0, 1, driver.Props{driver.Status: "cancelled"}),
	)
	ids, err := f.drain(f.store, "a", "p", "q")
	require.NoError(f, err)
	assert.Equal(f, []string{"1", "2", "3", "4", "5", "6"}, ids)
}

func takeReplay(f *fixture) {
	f.commit(agent("a"), queue("q"), ready("first", "q", 2, 1), ready("second", "q", 2, 2))
	first := f.at(noon).take(claim("a", "c", "q")).Task
	outdated := claim("a", "c", "q")
	outdated.Revision, outdated.Deadline = "stale", noon
	for _, again := range []driver.Take{claim("a", "c", "q"), claim("a", "c", "empty"), outdated} {
		taken := f.at(noon.Add(time.Minute)).take(again)
		assert.Equal(f, driver.Took, taken.Outcome)
		assert.Equal(f, first, taken.Task)
	}
	assert.Equal(f, driver.Pending, f.get(driver.Task, "second")[driver.Status])
}

func takeReplayAtOnce(f *fixture) {
	const handles, rounds = 4, 8
	changes := []driver.Change{agent("a"), queue("0"), queue("1")}
	for n := range int64(2 * handles * rounds) {
		changes = append(changes, ready(fmt.Sprint(n), fmt.Sprint(n%2), 2, n))
	}
	f.commit(changes...)
	var got [handles][rounds]string
	f.together(handles, func(i int, store driver.Store) error {
		for n := 0; n < rounds; {
			// A repeat may look in another queue, since roles move.
			taken, err := store.Take(f.ctx, claim("a", fmt.Sprint("c", n), fmt.Sprint(i%2)))
			if err != nil {
				return err
			}
			if taken.Outcome == driver.Took {
				got[i][n] = taken.Task.Key
				n++
			}
		}
		return nil
	})
	for i := range got {
		assert.Equal(f, got[0], got[i])
	}
	assert.ElementsMatch(f, got[0],
		f.keys(driver.Select{Kind: driver.Task, Where: []driver.Cond{driver.Is(driver.Status, driver.InProgress)}}))
}

func takeStaleDecision(f *fixture) {
	f = f.at(noon)
	f.commit(agent("a"), queue("q"), ready("t", "q", 2, 1),
		put(driver.Meta, driver.DispatchKey, driver.Props{driver.Revision: "r2"}))
	decided := func(agent, revision string, deadline time.Time) driver.Outcome {
		take := claim(agent, "c", "q")
		take.Revision, take.Deadline = revision, deadline
		return f.take(take).Outcome
	}
	assert.Equal(f, driver.LookAgain, decided("a", "r1", noon))
	assert.Equal(f, driver.LookAgain, decided("a", "", noon))
	assert.Equal(f, driver.LookAgain, decided("a", "r2", noon.Add(-time.Nanosecond)))
	assert.Equal(f, driver.LookAgain, decided("nobody", "r2", noon))
	assert.Nil(f, f.get(driver.Agent, "nobody"))
	assert.Equal(f, driver.Pending, f.get(driver.Task, "t")[driver.Status])
	assert.Equal(f, driver.Took, decided("a", "r2", noon))
}

func takeSoloHead(f *fixture) {
	f.commit(agent("a"), queue("p"), queue("q"), ready("1", "q", 2, 1), ready("2", "q", 2, 2, driver.Props{driver.Solo: true}),
		ready("3", "p", 2, 3))
	assert.Equal(f, "1", f.take(claim("a", "c1", "p", "q")).Task.Key)
	assert.Equal(f, driver.LookAgain, f.take(claim("a", "c2", "p", "q")).Outcome)
	assert.Equal(f, driver.Pending, f.get(driver.Task, "2")[driver.Status])
	assert.Equal(f, driver.Pending, f.get(driver.Task, "3")[driver.Status])
}

func takeReassignedHead(f *fixture) {
	f.commit(agent("a"), queue("q"), ready("moved", "q", 0, 1, driver.Props{driver.AssignedTo: "b"}), ready("stayed", "q", 2, 2))
	ids, err := f.drain(f.store, "a", "q")
	require.NoError(f, err)
	assert.Equal(f, []string{"stayed"}, ids)
}

func takeEachOnce(f *fixture) {
	const claimers, tasks = 6, 60
	changes := []driver.Change{queue("0"), queue("1")}
	var want []string
	for n := range int64(tasks) {
		changes, want = append(changes, ready(fmt.Sprint(n), fmt.Sprint(n%2), n%3, n)), append(want, fmt.Sprint(n))
	}
	for i := range claimers {
		changes = append(changes, agent(fmt.Sprint("a", i)))
	}
	f.commit(changes...)
	won := make([][]string, claimers)
	f.together(claimers, func(i int, store driver.Store) (err error) {
		won[i], err = f.drain(store, fmt.Sprint("a", i), "0", "1")
		if err == nil {
			heads, err := store.Load(f.ctx, driver.Select{Kind: driver.Task, View: driver.Heads, Keys: []string{"0", "1"}})
			assert.NoError(f, err)
			assert.Empty(f, slices.Concat(heads.Records...), "a lost race was taken for an empty queue")
		}
		return err
	})
	assert.ElementsMatch(f, want, slices.Concat(won...))
}

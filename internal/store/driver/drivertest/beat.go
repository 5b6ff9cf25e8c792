package drivertest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func (f *fixture) beat(instance string, agents ...string) driver.Beaten {
	f.Helper()
	beaten, err := f.store.Beat(f.ctx, driver.Beat{Instance: instance, Agents: agents})
	require.NoError(f, err)
	return beaten
}

func instance(id string) driver.Change {
	return put(driver.Instance, id, driver.Props{driver.Open: true})
}

func beatStamps(f *fixture) {
	f = f.at(noon)
	assert.Equal(f, driver.Beaten{}, f.beat("i", "a"), "as the first write to a store")
	f.commit(instance("i"), agent("a"), agent("b"), agent("other"),
		put(driver.Meta, driver.PolicyKey, driver.Props{driver.Revision: "v1"}))

	assert.Equal(f, driver.Beaten{Stamped: 2, PolicyVersion: "v1"}, f.beat("i", "a", "b", "unknown"))
	a := f.get(driver.Agent, "a")
	assert.Equal(f, noon, f.time(a[driver.InfraHeartbeat]))
	assert.Nil(f, a[driver.LastHeartbeat])
	assert.Equal(f, "active", a[driver.Status])
	assert.Equal(f, noon, f.time(f.get(driver.Instance, "i")[driver.LastSeen]))
	assert.Nil(f, f.get(driver.Agent, "other")[driver.InfraHeartbeat])
	assert.Nil(f, f.get(driver.Agent, "unknown"))
	assert.NoError(f, f.try(driver.Change{Kind: driver.Agent, Key: "a", Expect: driver.Exists,
		Facts: driver.Props{driver.InfraHeartbeat: noon}}))
}

func beatInstanceStates(f *fixture) {
	f.commit(agent("a"),
		put(driver.Instance, "exited", driver.Props{driver.ClosedAt: noon, driver.ExitedAt: noon}),
		put(driver.Instance, "lost", driver.Props{driver.ClosedAt: noon}))
	exited := f.get(driver.Instance, "exited")
	assert.Zero(f, f.beat("missing", "a").Stamped)
	assert.Zero(f, f.beat("exited", "a").Stamped)
	assert.Nil(f, f.get(driver.Agent, "a")[driver.InfraHeartbeat])
	assert.Nil(f, f.get(driver.Instance, "missing"))
	assert.Equal(f, exited, f.get(driver.Instance, "exited"))

	assert.Equal(f, 1, f.beat("lost", "a").Stamped)
	assert.Nil(f, f.get(driver.Instance, "lost")[driver.ClosedAt])
	assert.Equal(f, []string{"lost"},
		f.keys(driver.Select{Kind: driver.Instance, Where: []driver.Cond{driver.Is(driver.Open, true)}}))
}

func beatFutureStamp(f *fixture) {
	f.commit(instance("i"))
	for _, foreign := range []any{noon.Add(time.Hour), "not a time", int64(7)} {
		f.commit(put(driver.Agent, "a", driver.Props{driver.InfraHeartbeat: foreign}))
		f.at(noon).beat("i", "a")
		assert.Equal(f, noon, f.time(f.get(driver.Agent, "a")[driver.InfraHeartbeat]), "after %v", foreign)
	}
}

func beatNeverBackwards(f *fixture) {
	instances := []string{"i", "j", "k", "l"}
	f.commit(agent("a"), agent("b"), instance("i"), instance("j"), instance("k"), instance("l"))
	f.together(len(instances), func(i int, store driver.Store) error {
		var last time.Time
		for range 15 {
			if _, err := store.Beat(f.ctx, driver.Beat{Instance: instances[i], Agents: []string{"a", "b"}}); err != nil {
				return err
			}
			snapshot, err := store.Load(f.ctx, byKey(driver.Agent, "b"))
			if err != nil {
				return err
			}
			seen, err := driver.ParseStamp(snapshot.Records[0][0].Props[driver.InfraHeartbeat])
			if err != nil {
				return err
			}
			assert.True(f, !seen.IsZero() && !seen.Before(last), "%s after %s", seen, last)
			last = seen
		}
		return nil
	})
}

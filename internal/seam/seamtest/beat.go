package seamtest

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/internal/stamp"
)

func (f *fixture) beat(instance string, agents ...string) seam.Beaten {
	f.Helper()
	beaten, err := f.store.Beat(f.ctx, seam.Beat{Instance: instance, Agents: agents})
	require.NoError(f, err)
	return beaten
}

func instance(id string) seam.Change { return put(seam.Instance, id, seam.Props{seam.Open: true}) }

func beatStamps(f *fixture) {
	f = f.at(noon)
	assert.Equal(f, seam.Beaten{}, f.beat("i", "a"), "as the first write to a store")
	f.commit(instance("i"), agent("a"), agent("b"), agent("other"), put(seam.Meta, seam.PolicyKey, seam.Props{seam.Revision: "v1"}))

	assert.Equal(f, seam.Beaten{Stamped: 2, PolicyVersion: "v1"}, f.beat("i", "a", "b", "unknown"))
	a := f.get(seam.Agent, "a")
	assert.Equal(f, noon, f.time(a[seam.InfraHeartbeat]))
	assert.Nil(f, a[seam.LastHeartbeat])
	assert.Equal(f, "active", a[seam.Status])
	assert.Equal(f, noon, f.time(f.get(seam.Instance, "i")[seam.LastSeen]))
	assert.Nil(f, f.get(seam.Agent, "other")[seam.InfraHeartbeat])
	assert.Nil(f, f.get(seam.Agent, "unknown"))
	assert.NoError(f, f.try(seam.Change{Kind: seam.Agent, Key: "a", Expect: seam.Exists, Facts: seam.Props{seam.InfraHeartbeat: noon}}))
}

func beatInstanceStates(f *fixture) {
	f.commit(agent("a"),
		put(seam.Instance, "exited", seam.Props{seam.ClosedAt: noon, seam.ExitedAt: noon}),
		put(seam.Instance, "lost", seam.Props{seam.ClosedAt: noon}))
	exited := f.get(seam.Instance, "exited")
	assert.Zero(f, f.beat("missing", "a").Stamped)
	assert.Zero(f, f.beat("exited", "a").Stamped)
	assert.Nil(f, f.get(seam.Agent, "a")[seam.InfraHeartbeat])
	assert.Nil(f, f.get(seam.Instance, "missing"))
	assert.Equal(f, exited, f.get(seam.Instance, "exited"))

	assert.Equal(f, 1, f.beat("lost", "a").Stamped)
	assert.Nil(f, f.get(seam.Instance, "lost")[seam.ClosedAt])
	assert.Equal(f, []string{"lost"}, f.keys(seam.Select{Kind: seam.Instance, Where: []seam.Cond{seam.Is(seam.Open, true)}}))
}

func beatFutureStamp(f *fixture) {
	f.commit(instance("i"))
	for _, foreign := range []any{noon.Add(time.Hour), "not a time", int64(7)} {
		f.commit(put(seam.Agent, "a", seam.Props{seam.InfraHeartbeat: foreign}))
		f.at(noon).beat("i", "a")
		assert.Equal(f, noon, f.time(f.get(seam.Agent, "a")[seam.InfraHeartbeat]), "after %v", foreign)
	}
}

func beatNeverBackwards(f *fixture) {
	instances := []string{"i", "j", "k", "l"}
	f.commit(agent("a"), agent("b"), instance("i"), instance("j"), instance("k"), instance("l"))
	f.together(len(instances), func(i int, store seam.Store) error {
		var last time.Time
		for range 15 {
			if _, err := store.Beat(f.ctx, seam.Beat{Instance: instances[i], Agents: []string{"a", "b"}}); err != nil {
				return err
			}
			snapshot, err := store.Load(f.ctx, byKey(seam.Agent, "b"))
			if err != nil {
				return err
			}
			seen, err := stamp.Parse(snapshot.Records[0][0].Props[seam.InfraHeartbeat])
			if err != nil {
				return err
			}
			assert.True(f, !seen.IsZero() && !seen.Before(last), "%s after %s", seen, last)
			last = seen
		}
		return nil
	})
}

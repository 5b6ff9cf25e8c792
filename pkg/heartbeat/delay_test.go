package heartbeat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestADelayedTaskWaitsAndHoldsUpNoOther(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		due := f.Store.Now().Add(time.Hour)
		f.Enqueue(delegation.Request{ID: "later", Delay: time.Hour})
		f.Add("now")
		assert.Equal(f, due, f.Task("later").NotBefore.UTC())
		assert.Equal(f, "now", f.Claim("main").ID)

		f.Store.Advance(time.Hour - time.Second)
		f.NothingFor("main")
		f.Store.Advance(time.Second)
		assert.Equal(f, "later", f.Claim("main").ID)
		assert.Zero(f, f.Task("later").NotBefore)
	})
}

func TestARetryTimeWithNoReasonDelaysThatTaskAlone(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("a", "b", "c", "d")
		for range 3 {
			f.OK(f.Claim("main").Fail(f.Ctx, &heartbeat.Failure{RetryAfter: 10 * time.Minute}))
		}
		assert.Empty(f, f.Member("main").Cooldowns, "three of them are no streak")
		assert.Equal(f, "d", f.Claim("main").ID)

		f.Store.Advance(10*time.Minute - time.Second)
		f.NothingFor("main")
		f.Store.Advance(time.Second)
		again := f.Claim("main")
		assert.Equal(f, "a", again.ID)
		assert.Equal(f, 1, again.Attempts)
	})
}

func TestAnAgentThatKeepsOutOfThePoolStillServesItsRoles(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("first", "second")
		agent := f.Agent("ops")
		assert.Equal(f, "first", fleettest.Must(agent.Claim(f.Ctx)).ID)

		f.Apply("agents: {ops: {pool: false}, main: {}}")
		f.Up("ops")
		fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", "ops"))
		f.Enqueue(delegation.Request{ID: "main's", To: "main"})
		assert.Equal(f, "main's", fleettest.Must(agent.Claim(f.Ctx)).ID, "though it was busy with the pool a moment ago")
		f.NothingFor("ops")
	})
}

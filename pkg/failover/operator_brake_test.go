package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAStopHandsTasksBackAndMovesNoRole(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {queue_stalled: 1m}")
		f.Start("main", "ops")
		claim := f.Hold("t", "main")
		f.Hold("other", "ops")
		fleettest.Must(f.Op.Stop(f.Ctx, "main"))
		assert.ErrorIs(f, claim.Complete(f.Ctx, "late"), fleet.ErrClaimLost)
		assert.Equal(f, []any{fleet.Pending, 0}, []any{f.Task("t").Status, f.Task("t").Attempts})
		assert.Equal(f, fleet.InProgress, f.Task("other").Status)

		for range 8 {
			f.Wait(20*time.Second, "main", "ops")
			f.Pass()
		}
		assert.Empty(f, f.Problems())
		assert.Equal(f, "main", f.Role("main").Holder)
		assert.Equal(f, "is braked: an operator has stopped the agent", f.Health("main").Unavailable)
		assert.Contains(f, f.NothingFor("main"), "main is braked")
		routed := fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{Description: "more"}))
		assert.Equal(f, "main", routed.Task.AssignedTo)

		fleettest.Must(f.Op.Resume(f.Ctx, "main"))
		assert.Equal(f, "t", f.Claim("main").ID)
		_, err := f.Op.Stop(f.Ctx, "nobody")
		assert.ErrorIs(f, err, fleet.ErrNotFound)
	})
}

func TestAnAgentThatCrashesOnItsBrakeKeepsItsRoleUntilThatIsOff(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("ops")
	writer := f.Up("main")
	fleettest.Must(f.Op.Stop(f.Ctx, "main"))
	f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{Detail: "exited with status 1"}))
	f.Pass()
	assert.Equal(t, []string{"AGENT_DEAD/main"}, f.Problems())
	fleettest.Must(f.Op.Resume(f.Ctx, "main"))
	f.Pass()
	assert.Equal(t, "ops", f.Role("main").Holder)
}

func TestStoppingAndResumingAllChangesNoMode(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: [declared]")
	f.Start("paused", "retired")
	f.OK(f.Op.SetMode(f.Ctx, "paused", fleet.Paused))
	f.OK(f.Op.SetMode(f.Ctx, "retired", fleet.Retired))
	all := []string{"declared", "paused", "retired"}

	assert.Equal(t, all, fleettest.Must(f.Op.Stop(f.Ctx, failover.All)))
	assert.NotEmpty(t, f.Health("paused").Brake, "its turns would go on")
	assert.Equal(t, all, fleettest.Must(f.Op.Resume(f.Ctx, failover.All)))
	assert.Empty(t, f.Health("paused").Brake)
	assert.Equal(t, []fleet.Mode{fleet.Paused, fleet.Retired},
		[]fleet.Mode{f.Member("paused").Mode(), f.Member("retired").Mode()})
	assert.Empty(t, fleettest.Must(f.Op.Resume(f.Ctx, failover.All)))
}

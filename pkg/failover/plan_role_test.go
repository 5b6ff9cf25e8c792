package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// loseMain lets main go silent until ops has its role.
func loseMain(f *fleettest.Fleet) {
	f.Helper()
	f.Wait(3*time.Minute, "ops")
	f.Passes("AGENT_DEAD main opened critical", "FAILOVER main opened warning")
}

func reviveMain(f *fleettest.Fleet) {
	f.Helper()
	f.Start("main")
	f.Passes("AGENT_DEAD main resolved critical")
}

func switchRole(f *fleettest.Fleet, primary, to string) {
	_, err := f.Op.SwitchRole(f.Ctx, primary, to)
	f.OK(err)
}

func TestARoleMovesAndReturns(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		f.Start("main", "ops", "writer")
		f.Wait(time.Minute, "writer")
		f.Wait(61*time.Second, "ops")
		f.Passes("AGENT_DEAD main opened critical", "FAILOVER main opened warning")
		assert.Equal(f, "ops", f.Health("main").ServedBy)
		assert.Len(f, f.Dump(driver.Notification), 3)
		if db := f.Place.Neo4j; db != nil {
			assert.Len(f, db.Query(f, `MATCH (f:FailoverEvent {status: 'active', is_active: true, triggered_by: 'auto'})
				WHERE f.id IS :: STRING NOT NULL AND f.activated_at IS :: ZONED DATETIME NOT NULL
				AND f.reason CONTAINS 'dead' RETURN f.id`, nil), 1)
			assert.Len(f, db.Query(f, `MATCH (n:Notification {agent: 'writer', type: 'failover', read: false})
				WHERE n.id IS :: STRING NOT NULL AND n.created_at IS :: ZONED DATETIME NOT NULL
				AND n.summary CONTAINS 'ops' RETURN n.id`, nil), 1)
		}

		reviveMain(f)
		f.Wait(90*time.Second, "ops", "writer")
		f.Passes() // it has not beaten at the end of the wait
		f.Wait(0, "main")
		f.Passes("FAILOVER main resolved warning")
		assert.EqualValues(f, 2, f.Role("main").Epoch)
		if db := f.Place.Neo4j; db != nil {
			assert.Len(f, db.Query(f, `MATCH (f:FailoverEvent {status: 'resolved', is_active: false, duration_seconds: 90})
				WHERE f.deactivated_at > f.activated_at RETURN f.id`, nil), 1)
		}
	})
}

func TestTheWaitForFailbackDoubles(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main", "ops")
	for _, wait := range []time.Duration{90 * time.Second, 3 * time.Minute, 6 * time.Minute, 12 * time.Minute, 24 * time.Minute} {
		loseMain(f)
		reviveMain(f)
		f.Wait(wait-fleettest.Instant, "main", "ops")
		f.Passes()
		f.Wait(fleettest.Instant, "main")
		f.Passes("FAILOVER main resolved warning")
	}
}

func TestWhatMovesARole(t *testing.T) {
	for name, cause := range map[string]func(f *fleettest.Fleet){
		"draining": func(f *fleettest.Fleet) { f.OK(f.Op.SetMode(f.Ctx, "hal", fleet.Draining)) },
		"paused":   func(f *fleettest.Fleet) { f.OK(f.Op.SetMode(f.Ctx, "hal", fleet.Paused)) },
		"cooling":  func(f *fleettest.Fleet) { f.Cool("hal", fleet.ReasonRateLimit, "") },
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			f.Apply("agents: {hal: {standby: [absent, resting, ready]}}")
			f.Start("hal", "resting", "ready")
			f.OK(f.Op.SetMode(t.Context(), "resting", fleet.Paused))
			cause(f)
			f.Pass()
			assert.Equal(t, "ready", f.Role("hal").Holder)
			assert.Contains(t, f.Role("hal").Reason, name)
			assert.Equal(t, name == "paused", len(f.Check(failover.CheckOptions{}).Problems) == 0)
		})
	}
}

func TestNoStandbyStaysOpenUntilOneAppears(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main", "ops")
	f.PassesAfter(2*time.Minute, nil, "AGENT_DEAD main opened critical", "AGENT_DEAD ops opened critical",
		"NO_STANDBY main opened critical")
	f.Passes()
	f.Start("ops")
	f.Passes("AGENT_DEAD ops resolved critical", "NO_STANDBY main resolved critical", "FAILOVER main opened warning")
}

func TestManualFailbackWaitsForAnOperator(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("policy: {failback: manual}")
	f.Start("main", "ops")
	loseMain(f)
	reviveMain(f)
	f.Wait(time.Hour, "main", "ops")
	f.Passes()
	switchRole(f, "main", "")
	f.Passes()
	assert.Equal(t, "main", f.Role("main").Holder)
	assert.Empty(t, f.Check(failover.CheckOptions{}).Problems)
}

func TestARoleSwitchedByHandStaysUntilItsHolderFails(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main", "ops")
	switchRole(f, "main", "ops")
	f.Passes()
	f.Wait(time.Hour, "main", "ops")
	f.Passes()
	f.Wait(3*time.Minute, "main")
	f.Passes("AGENT_DEAD ops opened critical", "FAILOVER main resolved warning")
	assert.Equal(t, "main", f.Role("main").Holder)
}

func TestAnUnreadableRoleDoesNotResolveItsFailover(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main", "ops")
	loseMain(f)
	f.Write(fleettest.Foreign(driver.Role, "main", driver.Props{"since": "lately"}))
	f.Passes("RECORD_UNREADABLE role of main opened warning")
}

func TestReassignOnFailoverLendsTasksAndTakesThemBack(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {reassign_on_failover: true}")
		f.Start("main", "ops")
		f.Wait(3*time.Minute, "ops")
		f.AddFor("early", "main")
		f.AddFor("ops-own", "ops")
		f.Pass()
		f.AddFor("late", "main")
		f.Pass()
		assignees := func() []string {
			return []string{f.Task("early").AssignedTo, f.Task("late").AssignedTo, f.Task("ops-own").AssignedTo}
		}
		assert.Equal(f, []string{"ops", "ops", "ops"}, assignees())

		reviveMain(f)
		f.Wait(90*time.Second, "main", "ops")
		f.Passes("FAILOVER main resolved warning")
		assert.Equal(f, []string{"main", "main", "ops"}, assignees())
	})
}

func TestSwappedRolesDoNotPassATaskToAndFro(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("policy: {reassign_on_failover: true}")
	f.Start("main", "ops")
	f.AddFor("t", "main")
	switchRole(f, "main", "ops")
	switchRole(f, "ops", "main")
	for range 3 {
		f.Pass()
		require.Equal(t, "ops", f.Task("t").AssignedTo)
	}
}

func TestALentTaskGoesBackThoughTheStandbyHasHeldIt(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {reassign_on_failover: true}")
		f.Start("main", "ops")
		f.AddFor("lent", "main")
		switchRole := func() {
			_, err := f.Op.SwitchRole(f.Ctx, "main", "")
			f.OK(err)
			f.Pass()
		}
		switchRole()
		claim, err := f.Started("ops").Claim(f.Ctx)
		f.OK(err)
		require.Equal(f, "ops", claim.AssignedTo)
		f.OK(claim.Release(f.Ctx))
		switchRole()
		assert.Equal(f, "main", f.Task("lent").AssignedTo)
	})
}

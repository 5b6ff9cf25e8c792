package failover_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// loseMain lets main go silent until ops has its role.
func (r *rig) loseMain() {
	r.Helper()
	r.wait(3*time.Minute, "ops")
	r.passes("AGENT_DEAD main opened critical", "FAILOVER main opened warning")
}

func (r *rig) reviveMain() {
	r.Helper()
	r.start("main")
	r.passes("AGENT_DEAD main resolved critical")
}

func (r *rig) switchRole(primary, to string) {
	_, err := r.operator.SwitchRole(r.Context(), primary, to)
	r.ok(err)
}

func TestARoleMovesAndReturns(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.start("main", "ops", "writer")
		r.wait(time.Minute, "writer")
		r.wait(61*time.Second, "ops")
		r.passes("AGENT_DEAD main opened critical", "FAILOVER main opened warning")
		assert.Equal(r, "ops", r.health("main").ServedBy)
		assert.Len(r, r.dump(driver.Notification), 3)
		if db := r.place.Neo4j; db != nil {
			assert.Len(r, db.Query(r, `MATCH (f:FailoverEvent {status: 'active', is_active: true, triggered_by: 'auto'})
				WHERE f.id IS :: STRING NOT NULL AND f.activated_at IS :: ZONED DATETIME NOT NULL AND f.reason CONTAINS 'dead' RETURN f.id`, nil), 1)
			assert.Len(r, db.Query(r, `MATCH (n:Notification {agent: 'writer', type: 'failover', read: false})
				WHERE n.id IS :: STRING NOT NULL AND n.created_at IS :: ZONED DATETIME NOT NULL AND n.summary CONTAINS 'ops' RETURN n.id`, nil), 1)
		}

		r.reviveMain()
		r.wait(90*time.Second, "ops", "writer")
		r.passes() // it has not beaten at the end of the wait
		r.wait(0, "main")
		r.passes("FAILOVER main resolved warning")
		assert.EqualValues(r, 2, r.role("main").Epoch)
		if db := r.place.Neo4j; db != nil {
			assert.Len(r, db.Query(r, `MATCH (f:FailoverEvent {status: 'resolved', is_active: false, duration_seconds: 90})
				WHERE f.deactivated_at > f.activated_at RETURN f.id`, nil), 1)
		}
	})
}

func TestTheWaitForFailbackDoubles(t *testing.T) {
	r := rigInMemory(t)
	r.start("main", "ops")
	for _, wait := range []time.Duration{90 * time.Second, 3 * time.Minute, 6 * time.Minute, 12 * time.Minute, 24 * time.Minute} {
		r.loseMain()
		r.reviveMain()
		r.wait(wait-instant, "main", "ops")
		r.passes()
		r.wait(instant, "main")
		r.passes("FAILOVER main resolved warning")
	}
}

func TestWhatMovesARole(t *testing.T) {
	for name, cause := range map[string]func(r *rig){
		"draining": func(r *rig) { r.ok(r.operator.SetMode(r.Context(), "hal", fleet.Draining)) },
		"paused":   func(r *rig) { r.ok(r.operator.SetMode(r.Context(), "hal", fleet.Paused)) },
		"cooling":  func(r *rig) { r.cool("hal", fleet.ReasonRateLimit, "") },
	} {
		t.Run(name, func(t *testing.T) {
			r := rigInMemory(t)
			r.apply("agents: {hal: {standby: [absent, resting, ready]}}")
			r.start("hal", "resting", "ready")
			r.ok(r.operator.SetMode(t.Context(), "resting", fleet.Paused))
			cause(r)
			r.pass()
			assert.Equal(t, "ready", r.role("hal").Holder)
			assert.Contains(t, r.role("hal").Reason, name)
			assert.Equal(t, name == "paused", len(r.check(failover.CheckOptions{}).Problems) == 0)
		})
	}
}

func TestNoStandbyStaysOpenUntilOneAppears(t *testing.T) {
	r := rigInMemory(t)
	r.start("main", "ops")
	r.passesAfter(2*time.Minute, nil, "AGENT_DEAD main opened critical", "AGENT_DEAD ops opened critical", "NO_STANDBY main opened critical")
	r.passes()
	r.start("ops")
	r.passes("AGENT_DEAD ops resolved critical", "NO_STANDBY main resolved critical", "FAILOVER main opened warning")
}

func TestManualFailbackWaitsForAnOperator(t *testing.T) {
	r := rigInMemory(t)
	r.apply("policy: {failback: manual}")
	r.start("main", "ops")
	r.loseMain()
	r.reviveMain()
	r.wait(time.Hour, "main", "ops")
	r.passes()
	r.switchRole("main", "")
	r.passes()
	assert.Equal(t, "main", r.role("main").Holder)
	assert.Empty(t, r.check(failover.CheckOptions{}).Problems)
}

func TestARoleSwitchedByHandStaysUntilItsHolderFails(t *testing.T) {
	r := rigInMemory(t)
	r.start("main", "ops")
	r.switchRole("main", "ops")
	r.passes()
	r.wait(time.Hour, "main", "ops")
	r.passes()
	r.wait(3*time.Minute, "main")
	r.passes("AGENT_DEAD ops opened critical", "FAILOVER main resolved warning")
	assert.Equal(t, "main", r.role("main").Holder)
}

func TestAnUnreadableRoleDoesNotResolveItsFailover(t *testing.T) {
	r := rigInMemory(t)
	r.start("main", "ops")
	r.loseMain()
	r.write(foreignRecord(driver.Role, "main", driver.Props{"since": "lately"}))
	r.passes("RECORD_UNREADABLE role of main opened warning")
}

func TestReassignOnFailoverLendsTasksAndTakesThemBack(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.apply("policy: {reassign_on_failover: true}")
		r.start("main", "ops")
		r.wait(3*time.Minute, "ops")
		r.add("early", "main")
		r.add("ops-own", "ops")
		r.pass()
		r.add("late", "main")
		r.pass()
		assignees := func() []string {
			return []string{r.task("early").AssignedTo, r.task("late").AssignedTo, r.task("ops-own").AssignedTo}
		}
		assert.Equal(r, []string{"ops", "ops", "ops"}, assignees())

		r.reviveMain()
		r.wait(90*time.Second, "main", "ops")
		r.passes("FAILOVER main resolved warning")
		assert.Equal(r, []string{"main", "main", "ops"}, assignees())
	})
}

func TestSwappedRolesDoNotPassATaskToAndFro(t *testing.T) {
	r := rigInMemory(t)
	r.apply("policy: {reassign_on_failover: true}")
	r.start("main", "ops")
	r.add("t", "main")
	r.switchRole("main", "ops")
	r.switchRole("ops", "main")
	for range 3 {
		r.pass()
		require.Equal(t, "ops", r.task("t").AssignedTo)
	}
}

func TestALentTaskGoesBackThoughTheStandbyHasHeldIt(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.apply("policy: {reassign_on_failover: true}")
		r.start("main", "ops")
		r.add("lent", "main")
		switchRole := func() {
			_, err := r.operator.SwitchRole(r.Context(), "main", "")
			r.ok(err)
			r.pass()
		}
		switchRole()
		claim, err := r.agent("ops").Claim(r.Context())
		r.ok(err)
		require.Equal(r, "ops", claim.AssignedTo)
		r.ok(claim.Release(r.Context()))
		switchRole()
		assert.Equal(r, "main", r.task("lent").AssignedTo)
	})
}

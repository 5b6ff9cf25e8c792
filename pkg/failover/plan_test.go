package failover_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAHangClimbsFromStuckToDead(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		both := []string{"main", "ops"}
		r.start(both...)
		r.hold("t", "main")
		r.passesAfter(90*time.Second, both, "FAILOVER main opened warning")
		route, err := delegation.Route(r.Context(), r.db, delegation.Request{Description: "work", To: "main"})
		r.ok(err)
		assert.Equal(r, "ops", route.Agent)

		r.passesAfter(210*time.Second-instant, both, "AGENT_STUCK main opened warning", "TASK_STUCK t opened warning")
		r.passesAfter(10*time.Minute-instant, both,
			"AGENT_STUCK main resolved warning", "AGENT_DEAD main opened critical", "TASK_STUCK t resolved warning", "TASK_STUCK t action critical")
		assert.Equal(r, 1, r.task("t").Attempts)
		inbox, err := r.agent("main").Inbox(r.Context())
		r.ok(err)
		require.Len(r, inbox, 2)
		assert.Equal(r, "t", inbox[1].TaskID)

		r.wait(time.Second, both...)
		r.passes() // a sidecar's beat does not revive an agent that has hung
		r.ok(r.agent("main").Beat(r.Context()))
		r.passes("AGENT_DEAD main resolved critical")
	})
}

func TestADeadAgentIsMarkedUnlinkedAndRestored(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		status := func() any { return r.dump(driver.Agent)["agent/hal"][driver.Status] }
		links := func(want int) {
			if r.place.Neo4j != nil {
				assert.Len(r, r.place.Neo4j.Query(r, "MATCH (:Agent)-[l:CLAIMED_BY|WORKS_ON]-(:Task) RETURN type(l)", nil), want)
			}
		}
		r.start("hal")
		r.hold("left-linked", "hal")
		r.hold("t", "hal")
		r.write(foreignRecord(driver.Agent, "hal", driver.Props{driver.Status: "busy"}), foreignRecord(driver.Task, "left-linked", driver.Props{driver.Status: "completed"}))
		links(4)

		r.passesAfter(2*time.Minute, nil, "TASK_ORPHAN t action critical", "AGENT_DEAD hal opened critical")
		assert.Equal(r, "dead", status())
		assert.Equal(r, fleet.Pending, r.task("t").Status)
		links(0)
		r.passes()

		r.start("hal")
		r.passes("AGENT_DEAD hal resolved critical")
		assert.Equal(r, "busy", status())
	})
}

func TestAnExitIsActedOnAtOnceUnlessItWasPlanned(t *testing.T) {
	r := rigInMemory(t)
	r.start("crashed", "stopped")
	r.ok(r.writer("crashed", "crashed", "").ReportExit(t.Context(), heartbeat.Exit{}))
	r.ok(r.writer("stopped", "stopped", "").ReportExit(t.Context(), heartbeat.Exit{Planned: true}))
	r.passes("AGENT_DEAD crashed opened critical")
	r.passesAfter(2*time.Minute, nil, "AGENT_DEAD stopped opened critical")
}

func TestAClaimGoesWithItsInstanceWhileTheAgentLivesOn(t *testing.T) {
	r := rigInMemory(t)
	r.apply("policy: {max_attempts: 1}")
	r.start("hal")
	r.hold("t", "hal")
	r.wait(time.Minute)
	r.ok(r.writer("replacement", "hal", "").Beat(t.Context()))
	r.passesAfter(time.Minute, nil, "TASK_ORPHAN t action critical", "TASK_EXHAUSTED t opened critical")
	assert.Equal(t, fleet.Failed, r.task("t").Status)
	assert.Equal(t, failover.Healthy, r.health("hal").State)
}

func TestOneStepMayLastTwoHours(t *testing.T) {
	r := rigInMemory(t)
	r.start("hal")
	claim := r.hold("t", "hal")
	for _, events := range [][]string{{"TASK_STUCK t opened warning"}, {"TASK_STUCK t resolved warning", "TASK_STUCK t action critical"}} {
		r.wait(time.Hour-r.now().Sub(claim.ClaimedAt)%time.Hour, "hal")
		r.ok(claim.Progress(t.Context(), heartbeat.Progress{}))
		r.passesAfter(0, nil, events...)
	}
}

func TestAQueueStallsUntilAnyoneTakesFromIt(t *testing.T) {
	r := rigInMemory(t)
	r.add("t1", "")
	r.add("t2", "")
	r.passesAfter(15*time.Minute, nil, "QUEUE_STALLED any opened warning")
	r.write(foreignRecord(driver.Task, "t1", driver.Props{driver.Status: "completed"}))
	r.passes("QUEUE_STALLED any resolved warning")
}

func TestTheHold(t *testing.T) {
	silence := func(t *testing.T, silent, beating int) (*rig, []string) {
		r := rigInMemory(t)
		var names []string
		for i := range silent + beating {
			names = append(names, fmt.Sprint("a", i))
		}
		r.start(names...)
		r.wait(2*time.Minute+instant, names[silent:]...)
		return r, r.pass()
	}
	const opened = "FLEET_SILENT fleet opened critical"
	t.Run("needs three instances and over 55%", func(t *testing.T) {
		for counts, holds := range map[[2]int]bool{{2, 0}: false, {3, 0}: true, {3, 2}: true, {3, 3}: false, {11, 9}: false, {12, 8}: true} {
			if _, events := silence(t, counts[0], counts[1]); holds {
				assert.Equal(t, []string{opened}, events, counts)
			} else {
				assert.Len(t, events, counts[0], counts)
				assert.NotContains(t, events, opened, counts)
			}
		}
	})
	t.Run("does not hold a reported exit", func(t *testing.T) {
		r, _ := silence(t, 4, 0)
		r.ok(r.writer("a0", "a0", "").ReportExit(t.Context(), heartbeat.Exit{}))
		r.passes("AGENT_DEAD a0 opened critical")
	})
	t.Run("ends when the network is back", func(t *testing.T) {
		r, _ := silence(t, 3, 0)
		r.start("a0", "a1", "a2")
		r.passes("FLEET_SILENT fleet resolved critical")
	})
	t.Run("ends when an operator says so", func(t *testing.T) {
		r, _ := silence(t, 3, 0)
		_, err := r.operator.EndHold(t.Context())
		r.ok(err)
		r.passes("AGENT_DEAD a0 opened critical", "AGENT_DEAD a1 opened critical", "AGENT_DEAD a2 opened critical")
		r.passes()
	})
}

func TestAQueuedTaskLosesItsClaimAtItsTimeout(t *testing.T) {
	r := rigInMemory(t)
	r.apply("agents: {hal: {timeout_seconds: 45}}")
	r.start("hal")
	claim := r.hold("t", "hal")
	r.passesAfter(45*time.Second, nil, "TASK_TIMEOUT t action critical")
	assert.Equal(t, 1, r.task("t").Attempts)
	require.ErrorIs(t, claim.Complete(t.Context(), "late"), fleet.ErrClaimLost)
}

func TestATimeoutThatRanThroughABlindGapUsesNoAttempt(t *testing.T) {
	r := rigInMemory(t)
	r.apply("agents: {hal: {timeout_seconds: 45}}")
	r.start("hal")
	claim := r.hold("t", "hal")
	cron, err := failover.NewMonitor(r.db, failover.MonitorOptions{Logger: discardLog})
	r.ok(err)
	r.passWith(cron)
	r.wait(5*time.Minute, "hal")
	r.passes("BLIND_GAP fleet action info")
	r.wait(150*time.Second, "hal")
	r.ok(claim.Progress(t.Context(), heartbeat.Progress{}))
	r.passesAfter(0, nil, "TASK_TIMEOUT t action critical")
	assert.Zero(t, r.task("t").Attempts)
}

func TestAnOverlongRunIsFrozenUntilItIsReset(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		const hal = "agents: {hal: {timeout_seconds: 30}}\n"
		overrun := func(change string) string {
			run, err := r.agent("hal").StartRun(r.Context(), "p", 1)
			r.ok(err)
			r.passesAfter(30*time.Second, nil, "TASK_TIMEOUT "+run.ID+" "+change+" critical")
			return run.ID
		}
		r.apply(hal)
		byHand := overrun("opened")
		r.passes()
		assert.Equal(r, fleet.Frozen, r.task(byHand).Status)
		_, err := r.operator.ResetRuns(r.Context(), "p")
		r.ok(err)

		byLaterPolicy := overrun("opened")
		r.apply(hal + "policy: {reset_frozen: auto}")
		r.passes("TASK_TIMEOUT " + byLaterPolicy + " resolved critical")
		for _, id := range []string{byHand, byLaterPolicy, overrun("action")} {
			assert.Equal(r, fleet.ResetAfterTimeout, r.task(id).Status)
		}
		assert.Empty(r, r.check(failover.CheckOptions{}).Problems)
	})
}

func TestUnreadableRecordsAreReportedAndTheRestJudged(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.start("garbled", "hal")
		r.hold("bad", "hal")
		r.hold("good", "hal")
		r.write(foreignRecord(driver.Agent, "garbled", driver.Props{driver.InfraHeartbeat: "yesterday"}), foreignRecord(driver.Task, "bad", driver.Props{"claimed_at": "soon"}))
		r.wait(3 * time.Minute)
		r.passes("RECORD_UNREADABLE garbled opened warning", "RECORD_UNREADABLE bad opened warning", "TASK_ORPHAN good action critical", "AGENT_DEAD hal opened critical")
		assert.Equal(r, failover.Unknown, r.health("garbled").State)
		assert.Contains(r, r.health("garbled").Reason, "infra_heartbeat")

		r.start("garbled")
		r.passes("RECORD_UNREADABLE garbled resolved warning")
	})
}

func TestPruningIsInBatchesAndSparesOtherProgramsRecords(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.apply("agents: {hal: {}}")
		r.write(
			foreignRecord(driver.Task, "theirs", driver.Props{driver.Status: driver.Pending, driver.AssignedTo: "hal"}),
			foreignRecord(driver.Notification, "their-note", driver.Props{"agent": "hal", "created_at": r.now()}))
		r.add("ours", "hal")
		for range 2 {
			claim, err := r.agent("hal").Claim(r.Context())
			r.ok(err)
			r.ok(claim.Complete(r.Context(), "done"))
		}
		var events []driver.Change
		for i := range 500 {
			events = append(events, driver.Change{Kind: driver.Event, Key: fmt.Sprint("e", i), Expect: driver.New, Set: driver.Props{driver.At: r.now()}})
		}
		r.write(events...)

		r.wait(720*time.Hour - instant)
		r.pass()
		assert.Len(r, r.dump(driver.Task), 2)
		r.wait(2 * instant)
		m := r.monitor(r.db, failover.MonitorOptions{})
		r.passWith(m)
		assert.Len(r, r.log(), 1, "the applied policy made it 501")
		r.passWith(m)
		left := r.dump(driver.Task, driver.Notification, driver.Event)
		assert.Len(r, left, 2)
		assert.Contains(r, left, "task/theirs")
		assert.Contains(r, left, "notification/their-note")
	})
}

func TestOnlyAHangThatItsSidecarSawOutlastsThatSidecarsSilence(t *testing.T) {
	for after, beating := range map[failover.State][]string{failover.Stuck: {"hal"}, failover.Healthy: nil} {
		rigOnEach(t, func(r *rig) {
			r.start("hal")
			r.hold("t", "hal")
			for range 2 {
				r.wait(50*time.Second, beating...)
				r.pass()
			}
			r.wait(time.Second, beating...)
			require.Equal(r, failover.Stuck, r.health("hal").State)
			r.wait(3 * time.Minute)
			r.pass()
			require.Equal(r, failover.Dead, r.health("hal").State)

			r.start("hal")
			for range 2 {
				assert.Equal(r, after, r.health("hal").State)
				r.pass()
			}
			r.ok(r.agent("hal").Beat(r.Context()))
			r.pass()
			assert.Equal(r, failover.Healthy, r.health("hal").State)
		})
	}
}

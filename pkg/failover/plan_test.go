package failover_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAHangClimbsFromStuckToDead(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		both := []string{"main", "ops"}
		f.Start(both...)
		f.Hold("t", "main")
		f.PassesAfter(90*time.Second, both, "FAILOVER main opened warning")
		route, err := delegation.Route(f.Ctx, f.DB, delegation.Request{Description: "work", To: "main"})
		f.OK(err)
		assert.Equal(f, "ops", route.Agent)

		f.PassesAfter(210*time.Second-fleettest.Instant, both, "AGENT_STUCK main opened warning", "TASK_STUCK t opened warning")
		f.PassesAfter(10*time.Minute-fleettest.Instant, both, "TASK_STUCK t resolved warning", "TASK_STUCK t action critical")
		f.OK(f.Claim("ops").Complete(f.Ctx, ""))
		f.PassesAfter(90*time.Second-fleettest.Instant, both,
			"AGENT_STUCK main resolved warning", "AGENT_DEAD main opened critical")
		assert.Equal(f, 1, f.Task("t").Attempts)
		inbox, err := f.Started("main").Inbox(f.Ctx)
		f.OK(err)
		require.Len(f, inbox, 2)
		assert.Equal(f, "t", inbox[1].TaskID)

		f.Wait(time.Second, both...)
		f.Passes() // a sidecar's beat does not revive an agent that has hung
		f.OK(f.Started("main").Beat(f.Ctx))
		f.Passes("AGENT_DEAD main resolved critical")
	})
}

func TestADeadAgentIsMarkedUnlinkedAndRestored(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		status := func() any { return f.Dump(driver.Agent)["agent/hal"][driver.Status] }
		links := func(want int) {
			if f.Place.Neo4j != nil {
				assert.Len(f, f.Place.Neo4j.Query(f, "MATCH (:Agent)-[l:CLAIMED_BY|WORKS_ON]-(:Task) RETURN type(l)", nil), want)
			}
		}
		f.Start("hal")
		f.Hold("left-linked", "hal")
		f.Hold("t", "hal")
		f.Write(fleettest.Foreign(driver.Agent, "hal", driver.Props{driver.Status: "busy"}),
			fleettest.Foreign(driver.Task, "left-linked", driver.Props{driver.Status: "completed"}))
		links(4)

		f.PassesAfter(2*time.Minute, nil, "TASK_ORPHAN t action critical", "AGENT_DEAD hal opened critical")
		assert.Equal(f, "dead", status())
		assert.Equal(f, fleet.Pending, f.Task("t").Status)
		links(0)
		f.Passes()

		f.Start("hal")
		f.Passes("AGENT_DEAD hal resolved critical")
		assert.Equal(f, "busy", status())
	})
}

func TestAnExitIsActedOnAtOnceUnlessItWasPlanned(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("crashed", "stopped")
	f.OK(f.Replica("crashed", "crashed", "").ReportExit(t.Context(), heartbeat.Exit{}))
	f.OK(f.Replica("stopped", "stopped", "").ReportExit(t.Context(), heartbeat.Exit{Planned: true}))
	f.Passes("AGENT_DEAD crashed opened critical")
	f.PassesAfter(2*time.Minute, nil, "AGENT_DEAD stopped opened critical")
}

func TestAClaimGoesWithItsInstanceWhileTheAgentLivesOn(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("policy: {max_attempts: 1}")
	f.Start("hal")
	f.Hold("t", "hal")
	f.Wait(time.Minute)
	f.OK(f.Replica("replacement", "hal", "").Beat(t.Context()))
	f.PassesAfter(time.Minute, nil, "TASK_ORPHAN t action critical", "TASK_EXHAUSTED t opened critical",
		"INSTANCE_LOST hal action info")
	assert.Equal(t, fleet.Failed, f.Task("t").Status)
	assert.Equal(t, failover.Healthy, f.Health("hal").State)
}

func TestOneStepMayLastTwoHours(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("hal")
	claim := f.Hold("t", "hal")
	for _, events := range [][]string{{"TASK_STUCK t opened warning"},
		{"TASK_STUCK t resolved warning", "TASK_STUCK t action critical"}} {
		f.Wait(time.Hour-f.Store.Now().Sub(claim.ClaimedAt)%time.Hour, "hal")
		f.OK(claim.Progress(t.Context(), heartbeat.Progress{}))
		f.PassesAfter(0, nil, events...)
	}
}

func TestAQueueStallsUntilAnyoneTakesFromIt(t *testing.T) {
	f := fleettest.Stopped(t)
	f.AddFor("t1", "")
	f.AddFor("t2", "")
	f.PassesAfter(15*time.Minute, nil, "QUEUE_STALLED any opened warning")
	f.Write(fleettest.Foreign(driver.Task, "t1", driver.Props{driver.Status: "completed"}))
	f.Passes("QUEUE_STALLED any resolved warning")
}

func TestTheHold(t *testing.T) {
	silence := func(t *testing.T, silent, beating int) (*fleettest.Fleet, []string) {
		f := fleettest.Stopped(t)
		var names []string
		for i := range silent + beating {
			names = append(names, fmt.Sprint("a", i))
		}
		for _, name := range names {
			writer := fleettest.Must(host.NewWriter(f.DB, host.Options{Instance: name, Agents: []string{name}}))
			f.OK(writer.BeatAgainSoon(f.Ctx))
		}
		f.Wait(2*time.Minute+fleettest.Instant, names[silent:]...)
		return f, f.Pass()
	}
	const opened = "FLEET_SILENT fleet opened critical"
	t.Run("needs three instances and over 55%", func(t *testing.T) {
		for counts, holds := range map[[2]int]bool{{2, 0}: false, {3, 0}: true, {3, 2}: true, {3, 3}: false,
			{11, 9}: false, {12, 8}: true} {
			if _, events := silence(t, counts[0], counts[1]); holds {
				assert.Equal(t, []string{opened}, events, counts)
			} else {
				assert.Len(t, events, counts[0], counts)
				assert.NotContains(t, events, opened, counts)
			}
		}
	})
	t.Run("counts no job that beats once", func(t *testing.T) {
		f := fleettest.Stopped(t)
		f.Start("a", "b", "c")
		f.Wait(2*time.Minute + fleettest.Instant)
		f.Passes("AGENT_DEAD a opened critical", "AGENT_DEAD b opened critical", "AGENT_DEAD c opened critical")
	})
	t.Run("does not hold a reported exit", func(t *testing.T) {
		f, _ := silence(t, 4, 0)
		f.OK(f.Replica("a0", "a0", "").ReportExit(t.Context(), heartbeat.Exit{}))
		f.Passes("AGENT_DEAD a0 opened critical")
	})
	t.Run("ends when the network is back", func(t *testing.T) {
		f, _ := silence(t, 3, 0)
		f.Start("a0", "a1", "a2")
		f.Passes("FLEET_SILENT fleet resolved critical")
	})
	t.Run("ends when an operator says so", func(t *testing.T) {
		f, _ := silence(t, 3, 0)
		_, err := f.Op.EndHold(t.Context())
		f.OK(err)
		f.Passes("AGENT_DEAD a0 opened critical", "AGENT_DEAD a1 opened critical", "AGENT_DEAD a2 opened critical")
		f.Passes()
	})
}

func TestAQueuedTaskLosesItsClaimAtItsTimeout(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {hal: {timeout_seconds: 45}}")
	f.Start("hal")
	claim := f.Hold("t", "hal")
	f.PassesAfter(45*time.Second, nil, "TASK_TIMEOUT t action critical")
	assert.Equal(t, 1, f.Task("t").Attempts)
	require.ErrorIs(t, claim.Complete(t.Context(), "late"), fleet.ErrClaimLost)
}

func TestATimeoutThatRanThroughABlindGapUsesNoAttempt(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {hal: {timeout_seconds: 45}}")
	f.Start("hal")
	claim := f.Hold("t", "hal")
	cron, err := failover.NewMonitor(f.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)})
	f.OK(err)
	f.PassWith(cron)
	f.Wait(5*time.Minute, "hal")
	f.Passes("BLIND_GAP fleet action info")
	f.Wait(150*time.Second, "hal")
	f.OK(claim.Progress(t.Context(), heartbeat.Progress{}))
	f.PassesAfter(0, nil, "TASK_TIMEOUT t action critical")
	assert.Zero(t, f.Task("t").Attempts)
}

func TestAnOverlongRunIsFrozenUntilItIsReset(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		const hal = "agents: {hal: {timeout_seconds: 30}}\n"
		overrun := func(change string) string {
			run, err := f.Started("hal").StartRun(f.Ctx, "p", 1)
			f.OK(err)
			f.PassesAfter(30*time.Second, nil, "TASK_TIMEOUT "+run.ID+" "+change+" critical")
			return run.ID
		}
		f.Apply(hal)
		byHand := overrun("opened")
		f.Passes()
		assert.Equal(f, fleet.Frozen, f.Task(byHand).Status)
		_, err := f.Op.ResetRuns(f.Ctx, "p")
		f.OK(err)

		byLaterPolicy := overrun("opened")
		f.Apply(hal + "policy: {reset_frozen: auto}")
		f.Passes("TASK_TIMEOUT " + byLaterPolicy + " resolved critical")
		for _, id := range []string{byHand, byLaterPolicy, overrun("action")} {
			assert.Equal(f, fleet.ResetAfterTimeout, f.Task(id).Status)
		}
		assert.Empty(f, f.Check(failover.CheckOptions{}).Problems)
	})
}

func TestUnreadableRecordsAreReportedAndTheRestJudged(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		f.Start("garbled", "hal")
		f.Hold("bad", "hal")
		f.Hold("good", "hal")
		f.Write(fleettest.Foreign(driver.Agent, "garbled", driver.Props{driver.InfraHeartbeat: "yesterday"}),
			fleettest.Foreign(driver.Task, "bad", driver.Props{"claimed_at": "soon"}))
		f.Wait(3 * time.Minute)
		f.Passes("RECORD_UNREADABLE garbled opened warning", "RECORD_UNREADABLE bad opened warning",
			"TASK_ORPHAN good action critical", "AGENT_DEAD hal opened critical", "INSTANCE_LOST garbled action info")
		assert.Equal(f, failover.Unknown, f.Health("garbled").State)
		assert.Contains(f, f.Health("garbled").Reason, "infra_heartbeat")

		f.Start("garbled")
		f.Passes("RECORD_UNREADABLE garbled resolved warning")
	})
}

func TestPruningIsInBatchesAndSparesOtherProgramsRecords(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {hal: {}}")
		f.Write(
			fleettest.Foreign(driver.Task, "theirs", driver.Props{driver.Status: driver.Pending, driver.AssignedTo: "hal"}),
			fleettest.Foreign(driver.Notification, "their-note", driver.Props{"agent": "hal", "created_at": f.Store.Now()}))
		f.AddFor("ours", "hal")
		for range 2 {
			claim, err := f.Started("hal").Claim(f.Ctx)
			f.OK(err)
			f.OK(claim.Complete(f.Ctx, "done"))
		}
		var events []driver.Change
		for i := range 500 {
			events = append(events, driver.Change{Kind: driver.Event, Key: fmt.Sprint("e", i), Expect: driver.New,
				Set: driver.Props{driver.At: f.Store.Now()}})
		}
		f.Write(events...)

		f.Wait(720*time.Hour - fleettest.Instant)
		f.Pass()
		assert.Len(f, f.Dump(driver.Task), 2)
		f.Wait(2 * fleettest.Instant)
		m := f.Monitor(f.DB, failover.MonitorOptions{})
		f.PassWith(m)
		assert.Len(f, f.EventLog(), 1, "the applied policy made it 501")
		f.PassWith(m)
		left := f.Dump(driver.Task, driver.Notification, driver.Event)
		assert.Len(f, left, 2)
		assert.Contains(f, left, "task/theirs")
		assert.Contains(f, left, "notification/their-note")
	})
}

func TestOnlyAHangThatItsSidecarSawOutlastsThatSidecarsSilence(t *testing.T) {
	for after, beating := range map[failover.State][]string{failover.Stuck: {"hal"}, failover.Healthy: nil} {
		fleettest.Each(t, func(f *fleettest.Fleet) {
			f.Start("hal")
			f.Hold("t", "hal")
			for range 2 {
				f.Wait(50*time.Second, beating...)
				f.Pass()
			}
			f.Wait(time.Second, beating...)
			require.Equal(f, failover.Stuck, f.Health("hal").State)
			f.Wait(3 * time.Minute)
			f.Pass()
			require.Equal(f, failover.Dead, f.Health("hal").State)

			f.Start("hal")
			for range 2 {
				assert.Equal(f, after, f.Health("hal").State)
				f.Pass()
			}
			f.OK(f.Started("hal").Beat(f.Ctx))
			f.Pass()
			assert.Equal(f, failover.Healthy, f.Health("hal").State)
		})
	}
}

package heartbeat_test

import (
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// replica starts an instance of main, a second after whatever came before.
func replica(f *fleettest.Fleet, pid int) *heartbeat.Writer {
	f.Store.Advance(time.Second)
	defer f.Store.Advance(time.Second)
	return f.Up("main", heartbeat.WithProcess("web", pid))
}

func reportOnMain(f *fleettest.Fleet) failover.AgentReport {
	return fleettest.Must(failover.Check(f.Ctx, f.DB, failover.CheckOptions{Agents: []string{"main"}})).Agents[0]
}

// addMany queues more tasks than a test takes. One that fails goes back behind a delay, so each claim gets another.
func addMany(f *fleettest.Fleet, count int) {
	for i := range count {
		f.Add(fmt.Sprint("t", i))
	}
}

func failOn(f *fleettest.Fleet, w *heartbeat.Writer) {
	f.OK(f.Claim("main", as(w)).Fail(f.Ctx, errBoom))
}

func TestOneBadReplicaRestsAloneThoughItsNeighbourKeepsSucceeding(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		bad, good := replica(f, 1), replica(f, 2)
		addMany(f, 12)
		for _, rest := range []time.Duration{5 * time.Minute, 15 * time.Minute} {
			for range 3 {
				failOn(f, bad)
				f.OK(f.Claim("main", as(good)).Complete(f.Ctx, ""))
			}
			assert.Contains(f, f.NothingFor("main", as(bad)), "cooling down (agent_error)")
			report := reportOnMain(f)
			require.Len(f, report.Cooldowns, 1)
			assert.Equal(f, fleet.Cooldown{
				Agent: "main", Reason: fleet.ReasonAgentError, Until: f.Store.Now().Add(rest),
				Only: "process 1 on web", Instance: bad.Instance(),
			}, report.Cooldowns[0])
			assert.False(f, report.Degraded)
			assert.Contains(f, report.Reason, "cooling down alone: process 1 on web")
			assert.Contains(f, report.Instances[0].Reason, "claims nothing for")
			f.Store.Advance(rest)
			f.OK(good.Beat(f.Ctx))
			f.OK(bad.Beat(f.Ctx))
		}
		assert.Equal(f, "process 1 on web cools for 5m: agent_error", f.Events(fleet.CodeCooldown)[0].Detail)
	})
}

func TestASuccessEndsItsOwnInstancesStreakWhoeverReportsIt(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		only := replica(f, 1)
		addMany(f, 9)
		early, other := f.Claim("main", as(only)), f.Claim("main", as(only))
		resumed := fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, other.ID, other.Token))
		for _, success := range []*heartbeat.Claim{early, resumed} {
			failOn(f, only)
			failOn(f, only)
			f.OK(success.Complete(f.Ctx, ""))
			assert.Empty(f, f.Member("main").Streaks)
		}
		failOn(f, only)
		assert.Empty(f, f.Member("main").Cooldowns)
	})
}

func TestAStreakAcrossReplicasRestsThoseThatTookPart(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		one, two, bystander := replica(f, 1), replica(f, 2), replica(f, 3)
		addMany(f, 6)
		for _, w := range []*heartbeat.Writer{one, two, one} {
			failOn(f, w)
		}
		f.NothingFor("main", as(one))
		f.NothingFor("main", as(two))
		assert.False(f, reportOnMain(f).Degraded)

		f.OK(f.Claim("main", as(bystander)).Fail(f.Ctx, &heartbeat.Failure{Reason: fleet.ReasonRateLimit}))
		f.NothingFor("main", as(bystander))
		f.Store.Advance(time.Minute)
		f.Claim("main", as(bystander))
		f.NothingFor("main", as(one))

		f.OK(bystander.ReportExit(f.Ctx, heartbeat.Exit{Planned: true}))
		assert.True(f, reportOnMain(f).Degraded, "nobody is spared any more")
	})
}

func TestARestartIsNoWayOutOfARest(t *testing.T) {
	f := fleettest.Stopped(t)
	bad := replica(f, 1)
	addMany(f, 3)
	for range 3 {
		failOn(f, bad)
	}
	added := replica(f, 2)
	f.OK(bad.ReportExit(f.Ctx, heartbeat.Exit{Planned: true}))
	successor := replica(f, 3)
	f.NothingFor("main", as(successor))
	f.Claim("main", as(added))

	fleettest.Must(f.Op.ClearCooldowns(f.Ctx, "main", failover.All))
	f.Claim("main", as(successor))
}

func TestACrashLoopSparesWhatStaysUp(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		crash := func(pid int) { f.OK(replica(f, pid).ReportExit(f.Ctx, heartbeat.Exit{})) }
		addMany(f, 3)
		good := replica(f, 1)
		crash(2)
		crash(3)
		f.Claim("main", as(good))
		late := replica(f, 4)
		assert.Contains(f, f.NothingFor("main", as(late)), "crash_loop")
		crash(5)
		f.Claim("main", as(late))

		report := reportOnMain(f)
		assert.False(f, report.Degraded)
		assert.Equal(f, "any successor of process 5 on web", report.Cooldowns[0].Only)
		assert.EqualValues(f, 3, f.Member("main").Crashes)
	})
}

// failTwice leaves the task t with one attempt, which is ready.
func failTwice(f *fleettest.Fleet, w *heartbeat.Writer, to string) {
	f.Enqueue(delegation.Request{ID: "t", To: to})
	for range 2 {
		failOn(f, w)
		f.NothingFor("main", heartbeat.WithInstance(""))
		f.Store.Advance(2 * time.Second)
	}
}

func TestTheLastAttemptIsKeptForAnotherInstance(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		bad, good := replica(f, 1), f.Up("ops")
		f.Add("long")
		f.Claim("ops", as(good))
		failTwice(f, bad, "")
		f.Add("behind", "further behind")
		assert.Equal(f, "behind", f.Claim("main", as(bad)).ID, "it holds up nothing")

		last := f.Claim("ops", as(good))
		assert.Equal(f, "t", last.ID, "it keeps its place")
		f.OK(last.Complete(f.Ctx, ""))
		assert.Zero(f, f.Task("t").NotBefore)
	})
}

func TestTheLastAttemptGoesToAStandbyInTheSameProcess(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {main: {standby: [ops]}}")
	gateway := f.Writer([]string{"main", "ops"})
	f.OK(gateway.Beat(f.Ctx))
	f.NothingFor("ops", as(gateway))
	failTwice(f, gateway, "main")
	f.NothingFor("main", as(gateway))
	assert.Equal(t, "t", f.Claim("ops", as(gateway)).ID)
}

func TestTheLastAttemptWaitsOnlyWhileAnotherCouldTry(t *testing.T) {
	for name, then := range map[string]func(f *fleettest.Fleet, other *heartbeat.Writer){
		"it exits":     func(f *fleettest.Fleet, other *heartbeat.Writer) { f.OK(other.ReportExit(f.Ctx, heartbeat.Exit{})) },
		"it is lost":   func(f *fleettest.Fleet, _ *heartbeat.Writer) { f.Store.Advance(2 * time.Minute) },
		"it is paused": func(f *fleettest.Fleet, _ *heartbeat.Writer) { f.OK(f.Op.SetMode(f.Ctx, "ops", fleet.Paused)) },
		"it keeps out": func(f *fleettest.Fleet, _ *heartbeat.Writer) { f.Apply("agents: {ops: {pool: false}}") },
		"it stays busy": func(f *fleettest.Fleet, other *heartbeat.Writer) {
			f.Store.Advance(5*time.Minute - 3*time.Second)
			f.OK(other.Beat(f.Ctx))
			f.NothingFor("main", heartbeat.WithInstance(f.Task("t").Avoids))
			f.Store.Advance(time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			bad, other := replica(f, 1), f.Up("ops")
			f.NothingFor("ops")
			failTwice(f, bad, "")
			f.NothingFor("main", as(bad))
			then(f, other)
			assert.Equal(t, "t", f.Claim("main", as(bad)).ID)
		})
	}
}

func TestTheLastAttemptDoesNotWaitForThoseWhoWouldNeverTakeIt(t *testing.T) {
	for name, queue := range map[string]string{"an agent that has never claimed": "", "another agent's queue": "main"} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			f.Up("ops")
			if queue != "" {
				f.NothingFor("ops")
			}
			bad := replica(f, 1)
			failTwice(f, bad, queue)
			assert.Equal(t, "t", f.Claim("main", as(bad)).ID)
		})
	}
}

func TestATaskThatKeepsComingBackIsToldOf(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("t")
		agent := f.Agent("main")
		bounce := func(times int, checkpoint string) {
			for range times {
				c := fleettest.Must(agent.Claim(f.Ctx))
				f.OK(c.Progress(f.Ctx, heartbeat.Progress{Step: fmt.Sprint(c.Token), Checkpoint: checkpoint}))
				f.OK(c.Release(f.Ctx))
			}
		}
		bouncing := func() bool {
			monitor := fleettest.Must(failover.NewMonitor(f.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)}))
			fleettest.Must(monitor.Pass(f.Ctx))
			return slices.Contains(f.Problems(), "TASK_BOUNCING/t")
		}
		bounce(19, "page 1")
		assert.False(f, bouncing())
		bounce(2, "page 1")
		assert.True(f, bouncing())
		bounce(1, "page 2")
		assert.False(f, bouncing())
		assert.Len(f, f.Events(fleet.CodeTaskBouncing), 2, "it opened once, and resolved")
	})
}

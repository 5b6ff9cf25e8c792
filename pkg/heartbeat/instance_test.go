package heartbeat_test

import (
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

func as(w *heartbeat.Writer) heartbeat.Option { return heartbeat.WithInstance(w.Instance()) }

func stateOfMain(f *fleettest.Fleet) failover.State {
	return fleettest.Must(failover.Check(f.Ctx, f.DB, failover.CheckOptions{Agents: []string{"main"}})).Agents[0].State
}

func TestWhichInstanceAClaimBelongsTo(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("t")
		claimed := func(options ...heartbeat.Option) string {
			c := f.Claim("main", options...)
			defer func() { f.OK(c.Release(f.Ctx)) }()
			return f.Task("t").Instance
		}
		f.Up("main", heartbeat.WithProcess("another host", 1))
		f.Up("ops")
		assert.Empty(f, claimed(), "none on this host beats for it")
		first := f.Up("main")
		assert.Equal(f, first.Instance(), claimed(), "the only one")
		assert.Empty(f, claimed(heartbeat.WithInstance("")))
		second := f.Up("main")
		assert.Empty(f, claimed(), "it cannot tell which")
		f.Store.Advance(121 * time.Second)
		f.OK(second.Beat(f.Ctx))
		assert.Equal(f, second.Instance(), claimed(), "the only live one")

		f.Setenv("LUBDUB_INSTANCE", first.Instance())
		assert.Equal(f, first.Instance(), claimed())
		assert.Equal(f, "not yet beaten", claimed(heartbeat.WithInstance("not yet beaten")))
		f.OK(first.ReportExit(f.Ctx, heartbeat.Exit{Planned: true}))
		assert.Empty(f, claimed(), "it has outlived the watched process")
	})
}

func TestAnExitReleasesItsOwnTasksWithNoMonitor(t *testing.T) {
	for name, planned := range map[string]bool{"planned": true, "crash": false} {
		t.Run(name, func(t *testing.T) {
			fleettest.Each(t, func(f *fleettest.Fleet) {
				f.Add("old's", "new's")
				old, next := f.Up("main"), f.Up("main")
				lost, kept := f.Claim("main", as(old)), f.Claim("main", as(next))
				f.OK(lost.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "half"}))
				f.Store.Advance(time.Second)
				f.OK(old.ReportExit(f.Ctx, heartbeat.Exit{Planned: planned, Detail: "exited with status 3"}))

				assert.ErrorIs(f, lost.Complete(f.Ctx, ""), fleet.ErrClaimLost)
				assert.NoError(f, kept.Complete(f.Ctx, ""), "a rolling deploy leaves the new process alone")
				assert.Equal(f, failover.Healthy, stateOfMain(f))
				resumed := f.Claim("ops") // a crash does not wait
				assert.Equal(f, "half", resumed.Checkpoint)
				assert.Equal(f, planned, resumed.Attempts == 0)
				events := f.Events(fleet.CodeTaskOrphan)
				require.Len(f, events, 1)
				assert.Contains(f, events[0].Detail, "exited with status 3")
				assert.Equal(f, planned, events[0].Severity == fleet.Info)

				assert.ErrorIs(f, old.Beat(f.Ctx), fleet.ErrWrongState)
				assert.ErrorIs(f, old.Run(f.Ctx), fleet.ErrWrongState)
				f.OK(next.ReportExit(f.Ctx, heartbeat.Exit{Planned: planned}))
				assert.Equal(f, failover.Dead, stateOfMain(f))
			})
		})
	}
}

func TestAClaimInFlightDoesNotOutliveItsProcess(t *testing.T) {
	for name, landsFirst := range map[string]bool{"during the report": true, "after it": false} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			writer := f.Up("main")
			f.NothingFor("main")
			f.Add("t")
			land := f.Store.DelayNextWrite()
			require.ErrorIs(t, errorOf(f.Agent("main", as(writer)).Claim(f.Ctx)), fleet.ErrUnavailable)
			f.Store.OnNextWrite(func(report func() error) error {
				if landsFirst {
					f.OK(land())
					return report()
				}
				defer func() { f.OK(land()) }()
				return report()
			})
			f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{}))
			assert.Equal(t, fleet.Pending, f.Task("t").Status)
		})
	}
}

func TestAProcessThatDiesBeforeItsFirstBeatIsStillReported(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("t")
	writer := f.Writer([]string{"main", "unseen"})
	f.Claim("main", as(writer))
	f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{}))
	assert.Equal(t, fleet.Pending, f.Task("t").Status)
	assert.ErrorIs(t, writer.Beat(f.Ctx), fleet.ErrWrongState)
}

func TestTasksHeldInACrashRunAlone(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("bystander", "poison", "fresh")
		crashed := f.Up("main")
		f.Claim("main", as(crashed))
		f.Claim("main", as(crashed))
		f.OK(crashed.ReportExit(f.Ctx, heartbeat.Exit{}))

		process := f.Up("main")
		f.Enqueue(delegation.Request{ID: "urgent", Priority: fleet.PriorityHigh})
		agent := f.Agent("main", as(process))
		urgent := fleettest.Must(agent.Claim(f.Ctx))
		assert.ErrorContains(f, errorOf(agent.Claim(f.Ctx)), "waits until it can run alone")
		f.OK(urgent.Complete(f.Ctx, ""))

		var alone *heartbeat.Claim
		twice(f, func() (err error) { alone, err = agent.Claim(f.Ctx); return err })
		assert.Equal(f, "bystander", alone.ID)
		assert.ErrorContains(f, errorOf(agent.Claim(f.Ctx)), "runs it alone")
		assert.Contains(f, f.NothingFor("ops", as(process)), "runs it alone", "nor may another agent of that process claim")
		assert.Equal(f, "poison", f.Claim("main", as(f.Up("main"))).ID)

		f.OK(alone.Complete(f.Ctx, ""))
		assert.Equal(f, "fresh", fleettest.Must(agent.Claim(f.Ctx)).ID)
	})
}

func TestARestartRestartsTheFunctionalClock(t *testing.T) {
	f := fleettest.Stopped(t)
	writer := f.Up("main")
	f.Store.Advance(91 * time.Second)
	f.OK(writer.Beat(f.Ctx))
	assert.Equal(t, failover.Quiet, stateOfMain(f))
	f.Up("main", heartbeat.WithProcess("host", 0))
	assert.Equal(t, failover.Quiet, stateOfMain(f), "a new sidecar that watches no process says nothing of the agent")
	f.Up("main")
	assert.Equal(t, failover.Healthy, stateOfMain(f))
}

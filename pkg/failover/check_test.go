package failover_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestCheckOptions(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("well", "idle", "hung", "unwatched")
	f.Hold("t", "hung")
	f.Wait(3*time.Minute, "well", "idle", "hung")
	f.OK(f.Started("well").Beat(t.Context()))
	f.OK(f.Started("unwatched").Beat(t.Context()))

	only := func(names ...string) []string { return names }
	for name, c := range map[string]struct {
		options failover.CheckOptions
		want    failover.Status
	}{
		"the worst agent counts": {failover.CheckOptions{}, failover.StatusCritical},
		"only the named count":   {failover.CheckOptions{Agents: only("well", "well")}, failover.StatusOK},
		"a name that is not there": {failover.CheckOptions{Agents: only("well", "ghost"), Tier: failover.FunctionalTier},
			failover.StatusCritical},
		"idle":             {failover.CheckOptions{Agents: only("idle")}, failover.StatusWarning},
		"idle is ok":       {failover.CheckOptions{Agents: only("idle"), IdleOK: true}, failover.StatusOK},
		"hung is not idle": {failover.CheckOptions{Agents: only("hung"), IdleOK: true}, failover.StatusWarning},
		"infra alone": {failover.CheckOptions{Agents: only("hung"), Tier: failover.InfraTier},
			failover.StatusOK},
		"functional alone": {failover.CheckOptions{Agents: only("unwatched"), Tier: failover.FunctionalTier},
			failover.StatusOK},
		"a longer infra threshold": {failover.CheckOptions{Agents: only("unwatched"), InfraThreshold: 3 * time.Minute},
			failover.StatusOK},
		"a longer functional threshold": {failover.CheckOptions{Agents: only("hung"), FunctionalThreshold: 3 * time.Minute},
			failover.StatusOK},
	} {
		assert.Equal(t, c.want, f.Check(c.options).Status, name)
		f.Pass() // the answer is the same once a monitor has stored its verdicts
		assert.Equal(t, c.want, f.Check(c.options).Status, name)
	}
	assert.Len(t, f.Check(failover.CheckOptions{}).Problems, 1)
	assert.Empty(t, f.Check(failover.CheckOptions{Agents: only("well")}).Problems)
}

func TestCheckRefusesBadOptions(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main")
	for _, options := range []failover.CheckOptions{
		{Tier: "middle"}, {Tier: failover.FunctionalTier, Release: "v2"}, {InfraThreshold: -1},
		{FunctionalThreshold: -1}, {Agents: []string{""}},
	} {
		report, err := failover.Check(t.Context(), f.DB, options)
		require.ErrorIs(t, err, fleet.ErrInvalid, "%+v", options)
		assert.Equal(t, failover.StatusUnknown, report.Status)
	}
}

func TestCheckCanRequireAMonitor(t *testing.T) {
	f, options := fleettest.Stopped(t), failover.CheckOptions{RequireMonitor: true, IdleOK: true}
	f.Start("main")
	assert.Equal(t, failover.StatusCritical, f.Check(options).Status)
	assert.Nil(t, f.Check(options).MonitorAgeSeconds)

	cron, err := failover.NewMonitor(f.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)})
	f.OK(err)
	f.PassWith(cron)
	f.Wait(90*time.Second, "main")
	assert.Equal(t, failover.StatusOK, f.Check(options).Status)
	f.Wait(fleettest.Instant)
	assert.Equal(t, failover.StatusCritical, f.Check(options).Status)
	assert.Equal(t, []string{"no monitor has run for 1m30s; start `lubdub monitor`"}, f.Check(options).Notes)
}

func TestOnlyALiveInstanceOfTheReleasePassesTheGate(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		gate := func() failover.Status { return f.Check(failover.CheckOptions{Release: "v2", IdleOK: true}).Status }
		f.OK(f.Replica("main", "main", "v1").Beat(f.Ctx))
		assert.Equal(f, failover.StatusCritical, gate(), "the old release alone")

		next := f.Replica("next", "main", "v2")
		f.OK(next.Beat(f.Ctx))
		assert.Equal(f, failover.StatusOK, gate())
		f.Wait(2*time.Minute+fleettest.Instant, "main")
		assert.Equal(f, failover.StatusCritical, gate(), "the new release has gone silent")

		f.OK(next.Beat(f.Ctx))
		f.OK(next.ReportExit(f.Ctx, heartbeat.Exit{}))
		assert.Equal(f, failover.StatusCritical, gate(), "the new release has crashed")
		assert.Equal(f, failover.Quiet, f.Health("main").State, "the old release lives on")
	})
}

func TestModesInTheCheck(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("main", "hal")
	f.Wait(time.Hour, "main")
	for mode, want := range map[fleet.Mode]failover.Status{
		fleet.Active: failover.StatusCritical, fleet.Draining: failover.StatusCritical, fleet.Paused: failover.StatusOK,
		fleet.Retired: failover.StatusOK,
	} {
		f.OK(f.Op.SetMode(t.Context(), "hal", mode))
		report := f.Check(failover.CheckOptions{IdleOK: true})
		assert.Equal(t, want, report.Status, mode)
		assert.Equal(t, mode == fleet.Retired, len(report.Agents) == 1, mode)
	}
}

func TestCheckAndDryRunWriteNothing(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Start("main", "ops")
		f.Hold("t", "main")
		f.Write(fleettest.Foreign(driver.Task, "theirs", driver.Props{driver.Status: driver.Pending, driver.Description: "x"}))
		f.Wait(3*time.Minute, "ops")
		before := f.Dump()

		assert.Equal(f, failover.StatusCritical, f.Check(failover.CheckOptions{}).Status)
		checks := []failover.CustomCheck{{Name: "disk", Run: func(context.Context) (fleet.Severity, string, error) {
			return "", "", assert.AnError
		}}}
		planned := f.PassWith(f.Monitor(f.DB, failover.MonitorOptions{DryRun: true, Checks: checks}))
		assert.Equal(f, before, f.Dump())

		assert.Len(f, planned, 4)
		assert.Equal(f, planned, f.PassWith(f.Monitor(f.DB, failover.MonitorOptions{Checks: checks})))
	})
}

func TestCheckCannotTell(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		db := s.Open(t)
		report, err := failover.Check(t.Context(), db, failover.CheckOptions{})
		require.ErrorIs(t, err, failover.ErrNoAgents)
		assert.Equal(t, failover.StatusUnknown, report.Status)
		assert.NoFileExists(t, s.Path)

		fleettest.On(t, s).Start("main")
		ended, cancel := context.WithDeadline(t.Context(), time.Time{})
		defer cancel()
		report, err = failover.Check(ended, db, failover.CheckOptions{})
		require.ErrorIs(t, err, fleet.ErrUnavailable)
		assert.Equal(t, failover.StatusUnknown, report.Status)
		assert.Equal(t, errs.Text(err), report.Error)
		assert.Empty(t, report.Agents, "no answer is not a dead fleet")
	})
}

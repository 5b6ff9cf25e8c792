package failover_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestCheckOptions(t *testing.T) {
	r := rigInMemory(t)
	r.start("well", "idle", "hung", "unwatched")
	r.hold("t", "hung")
	r.wait(3*time.Minute, "well", "idle", "hung")
	r.ok(r.agent("well").Beat(t.Context()))
	r.ok(r.agent("unwatched").Beat(t.Context()))

	only := func(names ...string) []string { return names }
	for name, c := range map[string]struct {
		options failover.CheckOptions
		want    failover.Status
	}{
		"the worst agent counts":        {failover.CheckOptions{}, failover.StatusCritical},
		"only the named count":          {failover.CheckOptions{Agents: only("well", "well")}, failover.StatusOK},
		"a name that is not there":      {failover.CheckOptions{Agents: only("well", "ghost"), Tier: failover.FunctionalTier}, failover.StatusCritical},
		"idle":                          {failover.CheckOptions{Agents: only("idle")}, failover.StatusWarning},
		"idle is ok":                    {failover.CheckOptions{Agents: only("idle"), IdleOK: true}, failover.StatusOK},
		"hung is not idle":              {failover.CheckOptions{Agents: only("hung"), IdleOK: true}, failover.StatusWarning},
		"infra alone":                   {failover.CheckOptions{Agents: only("hung"), Tier: failover.InfraTier}, failover.StatusOK},
		"functional alone":              {failover.CheckOptions{Agents: only("unwatched"), Tier: failover.FunctionalTier}, failover.StatusOK},
		"a longer infra threshold":      {failover.CheckOptions{Agents: only("unwatched"), InfraThreshold: 3 * time.Minute}, failover.StatusOK},
		"a longer functional threshold": {failover.CheckOptions{Agents: only("hung"), FunctionalThreshold: 3 * time.Minute}, failover.StatusOK},
	} {
		assert.Equal(t, c.want, r.check(c.options).Status, name)
		r.pass() // the answer is the same once a monitor has stored its verdicts
		assert.Equal(t, c.want, r.check(c.options).Status, name)
	}
	assert.Len(t, r.check(failover.CheckOptions{}).Problems, 1)
	assert.Empty(t, r.check(failover.CheckOptions{Agents: only("well")}).Problems)
}

func TestCheckRefusesBadOptions(t *testing.T) {
	r := rigInMemory(t)
	r.start("main")
	for _, options := range []failover.CheckOptions{
		{Tier: "middle"}, {Tier: failover.FunctionalTier, Release: "v2"}, {InfraThreshold: -1}, {FunctionalThreshold: -1}, {Agents: []string{""}},
	} {
		report, err := failover.Check(t.Context(), r.db, options)
		require.ErrorIs(t, err, fleet.ErrInvalid, "%+v", options)
		assert.Equal(t, failover.StatusUnknown, report.Status)
	}
}

func TestCheckCanRequireAMonitor(t *testing.T) {
	r, options := rigInMemory(t), failover.CheckOptions{RequireMonitor: true, IdleOK: true}
	r.start("main")
	assert.Equal(t, failover.StatusCritical, r.check(options).Status)
	assert.Nil(t, r.check(options).MonitorAgeSeconds)

	cron, err := failover.NewMonitor(r.db, failover.MonitorOptions{Logger: discardLog})
	r.ok(err)
	r.passWith(cron)
	r.wait(90*time.Second, "main")
	assert.Equal(t, failover.StatusOK, r.check(options).Status)
	r.wait(instant)
	assert.Equal(t, failover.StatusCritical, r.check(options).Status)
	assert.Equal(t, []string{"no monitor has run for 1m30s; start `lubdub monitor`"}, r.check(options).Notes)
}

func TestOnlyALiveInstanceOfTheReleasePassesTheGate(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		gate := func() failover.Status { return r.check(failover.CheckOptions{Release: "v2", IdleOK: true}).Status }
		r.ok(r.writer("main", "main", "v1").Beat(r.Context()))
		assert.Equal(r, failover.StatusCritical, gate(), "the old release alone")

		next := r.writer("next", "main", "v2")
		r.ok(next.Beat(r.Context()))
		assert.Equal(r, failover.StatusOK, gate())
		r.wait(2*time.Minute+instant, "main")
		assert.Equal(r, failover.StatusCritical, gate(), "the new release has gone silent")

		r.ok(next.Beat(r.Context()))
		r.ok(next.ReportExit(r.Context(), heartbeat.Exit{}))
		assert.Equal(r, failover.StatusCritical, gate(), "the new release has crashed")
		assert.Equal(r, failover.Quiet, r.health("main").State, "the old release lives on")
	})
}

func TestModesInTheCheck(t *testing.T) {
	r := rigInMemory(t)
	r.start("main", "hal")
	r.wait(time.Hour, "main")
	for mode, want := range map[fleet.Mode]failover.Status{
		fleet.Active: failover.StatusCritical, fleet.Draining: failover.StatusCritical, fleet.Paused: failover.StatusOK, fleet.Retired: failover.StatusOK,
	} {
		r.ok(r.operator.SetMode(t.Context(), "hal", mode))
		report := r.check(failover.CheckOptions{IdleOK: true})
		assert.Equal(t, want, report.Status, mode)
		assert.Equal(t, mode == fleet.Retired, len(report.Agents) == 1, mode)
	}
}

func TestCheckAndDryRunWriteNothing(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.start("main", "ops")
		r.hold("t", "main")
		r.write(foreignRecord(driver.Task, "theirs", driver.Props{driver.Status: driver.Pending}))
		r.wait(3*time.Minute, "ops")
		before := r.dump()

		assert.Equal(r, failover.StatusCritical, r.check(failover.CheckOptions{}).Status)
		checks := []failover.CustomCheck{{Name: "disk", Run: func(context.Context) (fleet.Severity, string, error) { return "", "", assert.AnError }}}
		planned := r.passWith(r.monitor(r.db, failover.MonitorOptions{DryRun: true, Checks: checks}))
		assert.Equal(r, before, r.dump())

		assert.Len(r, planned, 4)
		assert.Equal(r, planned, r.passWith(r.monitor(r.db, failover.MonitorOptions{Checks: checks})))
	})
}

func TestCheckCannotTell(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		db := s.Open(t)
		report, err := failover.Check(t.Context(), db, failover.CheckOptions{})
		require.ErrorIs(t, err, failover.ErrNoAgents)
		assert.Equal(t, failover.StatusUnknown, report.Status)
		assert.NoFileExists(t, s.Path)

		rigOn(t, s).start("main")
		ended, cancel := context.WithDeadline(t.Context(), time.Time{})
		defer cancel()
		report, err = failover.Check(ended, db, failover.CheckOptions{})
		require.ErrorIs(t, err, fleet.ErrUnavailable)
		assert.Equal(t, failover.StatusUnknown, report.Status)
		assert.Equal(t, errs.Text(err), report.Error)
		assert.Empty(t, report.Agents, "no answer is not a dead fleet")
	})
}

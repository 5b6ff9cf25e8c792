package failover_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// healthCase is one combination of the two heartbeats' ages and the agent's work.
type healthCase struct {
	name    string
	signals failover.Signals
	want    failover.State
}

func healthCases(now time.Time) (cases []healthCase) {
	type beat struct {
		name  string
		at    time.Time
		fresh bool
	}
	around := func(limit time.Duration) []beat {
		at := now.Add(-limit)
		return []beat{{"before", at.Add(fleettest.Instant), true}, {"at", at, true},
			{"after", at.Add(-fleettest.Instant), false}, {"missing", time.Time{}, false}}
	}
	duties := map[string]struct {
		signals    failover.Signals
		whenSilent failover.State
	}{
		"idle":           {failover.Signals{}, failover.Quiet},
		"on-demand":      {failover.Signals{OnDemand: true}, failover.Healthy},
		"holding":        {failover.Signals{HeldTasks: 1}, failover.Stuck},
		"awaited-90s":    {failover.Signals{WaitingSince: now.Add(-90 * time.Second)}, failover.Quiet},
		"awaited-longer": {failover.Signals{WaitingSince: now.Add(-90*time.Second - fleettest.Instant)}, failover.Stuck},
	}
	for _, infra := range around(120 * time.Second) {
		for _, functional := range around(90 * time.Second) {
			for name, duty := range duties {
				c := healthCase{fmt.Sprintf("infra-%s.functional-%s.%s", infra.name, functional.name, name),
					duty.signals, duty.whenSilent}
				c.signals.InfraHeartbeat, c.signals.FunctionalHeartbeat = infra.at, functional.at
				if !infra.fresh {
					c.want = failover.Dead
				} else if functional.fresh {
					c.want = failover.Healthy
				}
				cases = append(cases, c)
			}
		}
	}
	return cases
}

func TestEvaluateAroundBothLimits(t *testing.T) {
	now := time.Now()
	for _, c := range healthCases(now) {
		verdict := failover.Evaluate(c.signals, now)
		assert.Equal(t, c.want, verdict.State, "%s: %s", c.name, verdict.Reason)
		assert.NotEmpty(t, verdict.Reason, c.name)
	}
}

func TestCheckAroundBothLimits(t *testing.T) {
	orNone := func(t time.Time) any {
		if t.IsZero() {
			return nil
		}
		return t
	}
	fleettest.Each(t, func(f *fleettest.Fleet) {
		cases, file := healthCases(f.Store.Now().Add(time.Hour)), "agents:\n"
		var changes []driver.Change
		for _, c := range cases {
			s := c.signals
			file += fmt.Sprintf("  %s: {on_demand: %t}\n", c.name, s.OnDemand)
			changes = append(changes, fleettest.Foreign(driver.Agent, c.name, driver.Props{
				driver.InfraHeartbeat: orNone(s.InfraHeartbeat), driver.LastHeartbeat: orNone(s.FunctionalHeartbeat),
				"lubdub_declared_at": nil,
			}))
			if s.HeldTasks > 0 {
				changes = append(changes,
					fleettest.Foreign(driver.Task, c.name, driver.Props{driver.Status: driver.InProgress, "claimed_by": c.name}))
			} else if !s.WaitingSince.IsZero() {
				changes = append(changes, fleettest.Foreign(driver.Task, c.name,
					driver.Props{driver.Status: driver.Pending, driver.AssignedTo: c.name, "created_at": s.WaitingSince}))
			}
		}
		f.Apply(file)
		f.Write(changes...)
		f.Wait(time.Hour)

		report := f.Check(failover.CheckOptions{})
		found := map[string]failover.AgentReport{}
		for _, a := range report.Agents {
			found[a.Name] = a
		}
		require.Len(f, found, len(cases))
		for _, c := range cases {
			a := found[c.name]
			assert.Equal(f, c.want, a.State, "%s: %s", c.name, a.Reason)
			assert.Equal(f, c.signals.InfraHeartbeat.IsZero(), a.InfraAgeSeconds == nil, c.name)
			assert.Equal(f, c.signals.FunctionalHeartbeat.IsZero(), a.FunctionalAgeSeconds == nil, c.name)
		}
		assert.Equal(f, failover.StatusCritical, report.Status)
	})
}

func TestEvaluateOtherSignals(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) time.Time { return now.Add(-d) }
	for name, c := range map[string]struct {
		signals failover.Signals
		want    failover.State
	}{
		"stuck for 15 min": {failover.Signals{InfraHeartbeat: now, FunctionalHeartbeat: ago(15 * time.Minute), HeldTasks: 1},
			failover.Stuck},
		"stuck for longer": {failover.Signals{InfraHeartbeat: now,
			FunctionalHeartbeat: ago(15*time.Minute + fleettest.Instant), HeldTasks: 1}, failover.Dead},
		"idle for a day": {failover.Signals{InfraHeartbeat: now, FunctionalHeartbeat: ago(24 * time.Hour)}, failover.Quiet},
		"just restarted": {failover.Signals{InfraHeartbeat: now, FunctionalHeartbeat: ago(time.Hour),
			UpSince: now, HeldTasks: 1}, failover.Healthy},
		"own infra limit": {failover.Signals{InfraHeartbeat: ago(time.Minute), FunctionalHeartbeat: now,
			InfraThreshold: time.Second}, failover.Dead},
		"own functional limit": {failover.Signals{InfraHeartbeat: now, FunctionalHeartbeat: ago(time.Minute),
			FunctionalThreshold: time.Second}, failover.Quiet},
		"slightly ahead": {failover.Signals{InfraHeartbeat: ago(-time.Second), FunctionalHeartbeat: now}, failover.Healthy},
		"hours ahead": {failover.Signals{InfraHeartbeat: ago(-8 * time.Hour), FunctionalHeartbeat: now},
			failover.Unknown},
		"nothing at all": {failover.Signals{HeldTasks: -1}, failover.Dead},
	} {
		assert.Equal(t, c.want, failover.Evaluate(c.signals, now).State, name)
	}
}

func TestADeclaredAgentIsUnknownUntilItsFirstBeatIsDue(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {hal: {}}")
	assert.Equal(t, failover.Unknown, f.Health("hal").State)
	f.Wait(2*time.Minute + fleettest.Instant)
	assert.Equal(t, failover.Dead, f.Health("hal").State)
	f.Passes() // which is no evidence that it has failed
}

func TestAStampFromTheFutureCountsForOneThreshold(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Start("hal")
		f.Write(fleettest.Foreign(driver.Agent, "hal", driver.Props{driver.InfraHeartbeat: f.Store.Now().Add(8 * time.Hour)}))
		assert.Equal(f, failover.Unknown, f.Health("hal").State)
		assert.Contains(f, f.Health("hal").Reason, "8h in the future")
		f.Passes("CLOCK_SKEW hal opened warning")
		f.PassesAfter(2*time.Minute, nil, "AGENT_DEAD hal opened critical")

		f.Start("hal")
		f.Passes("CLOCK_SKEW hal resolved warning", "AGENT_DEAD hal resolved critical")
		assert.Zero(f, *f.Health("hal").InfraAgeSeconds)
	})
}

func TestAClaimDatedInTheFutureDoesNotStayWithADeadAgent(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("hal")
	f.Write(fleettest.Foreign(driver.Task, "t",
		driver.Props{driver.Status: driver.InProgress, "claimed_by": "hal", "claimed_at": f.Store.Now().Add(8 * time.Hour)}))
	f.PassesAfter(2*time.Minute, nil, "AGENT_DEAD hal opened critical", "TASK_ORPHAN t action critical")
	assert.Equal(t, fleet.Pending, f.Task("t").Status)
}

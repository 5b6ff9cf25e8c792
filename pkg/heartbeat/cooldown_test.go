package heartbeat_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// cooling lists main's cooldowns as "reason model time-left".
func cooling(f *fleettest.Fleet) string {
	var list []string
	for _, c := range f.Member("main").Cooling(f.Store.Now()) {
		list = append(list,
			strings.Join(strings.Fields(fmt.Sprint(c.Reason, " ", c.Model, " ", c.Until.Sub(f.Store.Now()))), " "))
	}
	return strings.Join(list, ", ")
}

// holding has main claim n new tasks.
func holding(f *fleettest.Fleet, n int) (claims []*heartbeat.Claim) {
	for range n {
		f.Add(fmt.Sprint(f.Store.Now().UnixNano()))
		claims = append(claims, f.Claim("main"))
	}
	return claims
}

func TestEachLadderStepByStep(t *testing.T) {
	tested := map[fleet.Reason]bool{}
	for _, row := range []struct {
		reason       fleet.Reason
		named, cools string
		steps        string
		charged      bool
	}{
		{fleet.ReasonAgentError, "opus", "", "5m 15m 45m 2h 4h 4h", true},
		{fleet.ReasonModelError, "opus", "opus", "5m 15m 45m 2h 4h 4h", true},
		{fleet.ReasonAgentSilence, "opus", "", "2m 2m", true},
		{fleet.ReasonModelSilence, "opus", "opus", "30m 1h 2h 4h 4h", true},
		{fleet.ReasonCrashLoop, "", "", "10s 30s 2m 5m 5m", true},
		{fleet.ReasonRateLimit, "opus", "opus", "1m 5m 15m 1h 1h", false},
		{fleet.ReasonRateLimit, "", "", "1m 5m 15m 1h 1h", false},
		{fleet.ReasonAuthFailed, "opus", "opus", "5m 15m 1h 1h", false},
		{fleet.ReasonOutOfCredits, "opus", "opus", "1h 3h 8h 8h", false},
		{fleet.ReasonOutOfCredits, "", "", "1h 3h 8h 8h", false},
		{fleet.ReasonOrgDisabled, "opus", "", "2h 6h 8h 8h", false},
		{fleet.ReasonBillingCycle, "opus", "", "24h 24h", false},
	} {
		tested[row.reason] = true
		t.Run(string(row.reason)+"/"+row.named, func(t *testing.T) {
			f := fleettest.Stopped(t)
			f.Apply("policy: {max_attempts: 10}\nagents: {main: {models: {complex: [opus]}}}")
			f.Add("t")
			for i, step := range strings.Fields(row.steps) {
				rest := fleettest.Must(time.ParseDuration(step))
				f.OK(f.Claim("main").Fail(f.Ctx, &heartbeat.Failure{Reason: row.reason, Model: row.named}))
				want := fleet.Cooldown{Agent: "main", Model: row.cools, Reason: row.reason, Until: f.Store.Now().Add(rest)}
				require.Equal(t, []fleet.Cooldown{want}, fleettest.Must(f.Op.Cooldowns(f.Ctx)), "step %d", i)
				assert.Equal(t, row.charged, f.Task("t").Attempts > i)

				f.Store.Advance(rest - time.Nanosecond)
				assert.Contains(t, f.NothingFor("main"), "cooling down")
				assert.WithinDuration(t, f.Store.Now(), f.Member("main").Functional, 30*time.Second, "its polls still count")
				f.Store.Advance(time.Nanosecond)
			}
		})
	}
	assert.Len(t, tested, len(records.Reasons()))
}

func TestWhatMovesTheEndOfARunningCooldown(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		rows := []struct {
			after   time.Duration
			failure heartbeat.Failure
			want    string
		}{
			{0, heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: 20 * time.Second}, "rate_limit 20s"},
			{10 * time.Second, heartbeat.Failure{Reason: fleet.ReasonRateLimit}, "rate_limit 10s"},
			{0, heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: time.Second}, "rate_limit 10s"},
			{0, heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: 10 * time.Minute}, "rate_limit 10m0s"},
			{0, heartbeat.Failure{Reason: fleet.ReasonAgentError}, "rate_limit 10m0s"}, // graver, but it would shorten it
			{0, heartbeat.Failure{Reason: fleet.ReasonOutOfCredits}, "credit_exhaustion_out_of_credits 1h0m0s"},
			{59 * time.Minute, heartbeat.Failure{Reason: fleet.ReasonRateLimit}, "credit_exhaustion_out_of_credits 1m0s"},
			// the second step: none of the above climbed
			{time.Minute, heartbeat.Failure{Reason: fleet.ReasonRateLimit}, "rate_limit 5m0s"},
		}
		for i, c := range holding(f, len(rows)) {
			f.Store.Advance(rows[i].after)
			f.OK(c.Fail(f.Ctx, &rows[i].failure))
			assert.Equal(f, rows[i].want, cooling(f), "row %d", i)
		}
	})
}

func TestASuccessResetsTheLadderButEndsNoCooldown(t *testing.T) {
	f := fleettest.Stopped(t)
	claims := holding(f, 4)
	fail := func(c *heartbeat.Claim) {
		f.OK(c.Fail(f.Ctx, errors.Join(&heartbeat.Failure{Reason: fleet.ReasonRateLimit},
			&heartbeat.Failure{Reason: fleet.ReasonRateLimit, Model: "opus"}, &heartbeat.Failure{Reason: fleet.ReasonRateLimit,
				Model: "sonnet"})))
	}
	fail(claims[0])
	claims[1].Model = "sonnet"
	f.OK(claims[1].Complete(f.Ctx, ""))
	assert.Equal(t, "rate_limit 1m0s, rate_limit opus 1m0s, rate_limit sonnet 1m0s", cooling(f))
	f.Store.Advance(time.Minute)
	fail(claims[2])
	assert.Equal(t, "rate_limit 1m0s, rate_limit opus 5m0s, rate_limit sonnet 1m0s", cooling(f),
		"sonnet's success says nothing of opus")
	f.OK(claims[3].Complete(f.Ctx, ""))
	assert.Empty(t, f.Member("main").ModelLadders, "a success that names no model resets them all")
}

func TestThreeDifferentTasksFailingInARowCoolTheAgent(t *testing.T) {
	f := fleettest.Stopped(t)
	claims := holding(f, 8)
	for i, end := range []error{errBoom, errBoom, nil, errBoom, heartbeat.Permanent(errBoom),
		heartbeat.Permanent(errBoom), errBoom, errBoom} {
		assert.Empty(t, cooling(f), "before task %d", i)
		if end == nil {
			f.OK(claims[i].Complete(f.Ctx, ""))
		} else {
			f.OK(claims[i].Fail(f.Ctx, end))
		}
	}
	assert.Equal(t, "agent_error 5m0s", cooling(f))
}

func TestTwoCrashesWithNoCompletionBetweenAreALoop(t *testing.T) {
	f := fleettest.Stopped(t)
	exit := func(planned bool) string {
		f.Store.Advance(time.Minute)
		f.OK(f.Up("main").ReportExit(f.Ctx, heartbeat.Exit{Planned: planned}))
		return cooling(f)
	}
	assert.Empty(t, exit(false))
	assert.Empty(t, exit(true))
	f.OK(holding(f, 1)[0].Complete(f.Ctx, ""))
	assert.Empty(t, exit(false))
	assert.Equal(t, "crash_loop 10s", exit(false))
	assert.Equal(t, "crash_loop 30s", exit(false))
	f.Store.Advance(time.Hour)
	assert.Empty(t, exit(false), "an hour later")
	assert.Equal(t, "crash_loop 10s", exit(false))
}

func TestANewReleaseForgivesOnlyTheOldCodesFaults(t *testing.T) {
	for reason, forgiven := range map[fleet.Reason]bool{fleet.ReasonAgentError: true, fleet.ReasonCrashLoop: true,
		fleet.ReasonRateLimit: false} {
		f := fleettest.Stopped(t)
		f.Up("main", heartbeat.WithRelease("v1"))
		f.OK(holding(f, 1)[0].Fail(f.Ctx, &heartbeat.Failure{Reason: reason}))
		f.Up("main", heartbeat.WithRelease("v1"))
		f.Up("main")
		assert.Contains(t, cooling(f), reason, "it survives a restart")
		f.Up("main", heartbeat.WithRelease("v2"))
		assert.Equal(t, forgiven, cooling(f) == "", reason)
		assert.Equal(t, forgiven, len(f.Member("main").Ladders) == 0, reason)
	}
}

func TestACooldownStoredWithoutAReasonIsShownAsPersisted(t *testing.T) {
	f := fleettest.Stopped(t)
	until := f.Store.Now().Add(time.Hour).Format(time.RFC3339)
	f.Write(driver.Change{Kind: driver.Agent, Key: "main", Set: driver.Props{"lubdub_cooldowns": `[{"until": "` + until + `"}]`}})
	assert.Equal(t, "persisted 1h0m0s", cooling(f))
	assert.Contains(t, f.NothingFor("main"), "persisted")
}

func TestTiersFallBackFromModelToModel(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {models: {simple: [haiku], complex: [opus, sonnet]}}}")
		f.Add("t")
		agent := f.Agent("main", heartbeat.WithTier("Complex"))
		limited := fmt.Errorf("calling the vendor: %w", &heartbeat.Failure{Err: errBoom, Reason: fleet.ReasonRateLimit})
		for _, want := range []string{"opus", "sonnet"} {
			assert.Equal(f, want, fleettest.Must(agent.PickModel(f.Ctx, "complex")))
			c := fleettest.Must(agent.Claim(f.Ctx))
			assert.Equal(f, want, c.Model)
			f.OK(c.Fail(f.Ctx, limited))
		}
		assert.ErrorIs(f, errorOf(agent.PickModel(f.Ctx, "complex")), fleet.ErrNoModel)
		assert.ErrorIs(f, errorOf(agent.Claim(f.Ctx)), fleet.ErrNoModel)
		assert.ErrorIs(f, errorOf(agent.PickModel(f.Ctx, "review")), fleet.ErrInvalid)

		f.OK(f.Claim("main", heartbeat.WithTier("simple")).Fail(f.Ctx, limited))
		assert.Contains(f, f.NothingFor("main"), "no_available_model")
		f.Store.Advance(time.Minute)
		assert.Equal(f, "opus", fleettest.Must(agent.Claim(f.Ctx)).Model)
		assert.Zero(f, f.Task("t").Attempts)
	})
}

func TestAFreeFailureCannotSpin(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {main: {models: {complex: [opus, sonnet]}}}")
	f.Add("t")
	f.OK(f.Claim("main").Fail(f.Ctx, &heartbeat.Failure{Reason: fleet.ReasonRateLimit, Model: "opus"}))
	for _, model := range []string{"opus", "in no pool"} {
		f.OK(f.Claim("main").Fail(f.Ctx, &heartbeat.Failure{Reason: fleet.ReasonRateLimit, Model: model}))
		f.NothingFor("main")
		f.Store.Advance(time.Second)
	}
}

func TestOneChargedReasonAmongSeveralUsesTheAttempt(t *testing.T) {
	f := fleettest.Stopped(t)
	c := holding(f, 1)[0]
	f.OK(c.Fail(f.Ctx, errors.Join(&heartbeat.Failure{Reason: fleet.ReasonAgentSilence},
		&heartbeat.Failure{Reason: fleet.ReasonRateLimit, Model: "opus"})))
	assert.Equal(t, "silence_agent_cooldown 2m0s, rate_limit opus 1m0s", cooling(f))
	assert.Equal(t, 1, f.Task(c.ID).Attempts)
}

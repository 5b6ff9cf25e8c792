package failover_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestOperatorApply(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		file := []byte("policy: {max_attempts: 7}\nagents: {ops: {}, main: {timeout_seconds: 45}}")
		running := failover.NewOperator(storeio.Wrap(f.Store))
		inForce := func() string { return string(fleettest.Must(running.Policy(f.Ctx))) }
		assert.Regexp(f, `"max_attempts": ?3`, inForce())

		want := failover.Applied{Changed: true, Agents: []string{"main", "ops"}, DryRun: true, Changes: []failover.PolicyChange{
			{Key: "agents.main", To: "{}"}, {Key: "agents.main.timeout_seconds", To: "45"}, {Key: "agents.ops", To: "{}"},
			{Key: "policy.max_attempts", From: "3", To: "7"},
		}}
		assert.Equal(f, want, fleettest.Must(f.Op.Preview(f.Ctx, file)))
		assert.Regexp(f, `"max_attempts": ?3`, inForce())
		want.DryRun = false
		assert.Equal(f, want, fleettest.Must(f.Op.Apply(f.Ctx, file)))
		assert.Regexp(f, `"max_attempts": ?7`, inForce(), "a running program picks it up")
		declared := f.Member("ops").DeclaredAt
		assert.WithinDuration(f, f.Store.Now(), declared, 0)
		f.Store.Advance(time.Hour)
		assert.False(f, fleettest.Must(f.Op.Apply(f.Ctx, file)).Changed)
		assert.False(f, fleettest.Must(f.Op.Apply(f.Ctx, []byte(inForce()))).Changed, "what Policy returns is the same file")
		assert.Equal(f, declared, f.Member("ops").DeclaredAt, "applying again starts no new grace")
		assert.Len(f, f.Events(fleet.CodeOperator), 1)

		f.OK(f.Op.SetTimeout(f.Ctx, "ops", 90*time.Second))
		f.OK(f.Op.SetTimeout(f.Ctx, "main", 0))
		assert.Regexp(f, `(?s)"max_attempts": ?7`, inForce())
		assert.EqualValues(f, 90, fleettest.Must(f.Agent("ops").StartRun(f.Ctx, "p", 0)).TimeoutSeconds)
		assert.Zero(f, fleettest.Must(f.Agent("main").StartRun(f.Ctx, "p", 0)).TimeoutSeconds)

		f.Write(driver.Change{Kind: driver.Meta, Key: driver.PolicyKey,
			Set: driver.Props{driver.Revision: "by hand", "document": "{"}})
		_, err := running.Policy(f.Ctx)
		require.ErrorIs(f, err, fleet.ErrMisconfigured)
		f.Apply(string(file))
		assert.Regexp(f, `"max_attempts": ?7`, inForce(), "Apply mends an unreadable policy")
	})
}

func TestOperatorRefusalsChangeNothing(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {main: {standby: []}}")
	f.Add("t")
	f.Store.Calls()
	op, ctx := f.Op, f.Ctx
	of := func(_ any, err error) error { return err }
	cool := func(agent string, reason fleet.Reason, after time.Duration) error {
		return of(op.AddCooldown(ctx, failover.CooldownRequest{Agent: agent, Reason: reason, RetryAfter: after}))
	}
	for want, errs := range map[error][]error{
		fleet.ErrNotFound: {
			op.SetMode(ctx, "nobody", fleet.Paused), op.SetTimeout(ctx, "nobody", time.Second),
			cool("nobody", fleet.ReasonRateLimit, 0), of(op.ClearCooldowns(ctx, "nobody", failover.All)),
			of(op.SwitchRole(ctx, "nobody", "main")), of(op.SwitchRole(ctx, "main", "nobody")),
			of(op.Task(ctx, "nothing")), of(op.ChangeTask(ctx, failover.Cancel, "nothing")),
		},
		fleet.ErrInvalid: {
			of(op.Apply(ctx, []byte("policy: {max_atempts: 1}"))),
			op.SetMode(ctx, "main", "asleep"), op.SetMode(ctx, "", fleet.Paused), op.SetTimeout(ctx, "main", -1),
			cool("main", "tired", 0), cool("main", fleet.ReasonPersisted, 0), cool("main", fleet.ReasonModelError, 0),
			cool("main", fleet.ReasonRateLimit, -1),
			of(op.ClearCooldowns(ctx, "main", "")), of(op.Mute(ctx, "", time.Hour)),
			of(op.ClearCooldowns(ctx, "main", "a\nb")),
			of(op.SwitchRole(ctx, "any", "")), of(op.Mute(ctx, failover.All, -1)), of(op.Mute(ctx, " x", 0)),
			of(op.Task(ctx, strings.Repeat("x", 201))), of(op.ChangeTask(ctx, "delete", "t")),
			of(op.Tasks(ctx, failover.TaskFilter{Limit: -1})),
			of(op.ChangeTasks(ctx, failover.Cancel, failover.TaskFilter{Project: " "})),
			of(op.ChangeTasks(ctx, failover.Cancel, failover.TaskFilter{Status: " "})),
			of(op.ChangeTasks(ctx, "", failover.TaskFilter{})),
			of(op.Events(ctx, failover.EventFilter{Since: -1})), of(op.Events(ctx, failover.EventFilter{Limit: -1})),
			of(op.Stats(ctx, 0)),
			of(op.Runs(ctx, "")), of(op.FrozenRuns(ctx, "")), of(op.ResetRuns(ctx, "")),
		},
		fleet.ErrWrongState: {of(op.SwitchRole(ctx, "main", "")), of(op.ChangeTask(ctx, failover.Retry, "t"))},
	} {
		for i, err := range errs {
			assert.ErrorIs(t, err, want, "case %d", i)
		}
	}
	assert.Zero(t, f.Store.Calls().Commits)
}

func TestOperatorModes(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("main's", "ops's")
		f.Claim("main")
		f.Claim("ops")
		run := fleettest.Must(f.Agent("main").StartRun(f.Ctx, "p", 0))
		for _, mode := range []fleet.Mode{fleet.Draining, fleet.Paused, " Paused"} {
			f.OK(f.Op.SetMode(f.Ctx, "main", mode))
			assert.Equal(f, fleet.InProgress, f.Task("main's").Status)
		}
		assert.Len(f, f.Events(fleet.CodeOperator), 2, "a repeat is no event")

		f.OK(f.Op.SetMode(f.Ctx, "main", fleet.Retired))
		assert.Equal(f, []any{fleet.Pending, 0}, []any{f.Task("main's").Status, f.Task("main's").Attempts})
		assert.Equal(f, fleet.InProgress, f.Task("ops's").Status)
		assert.Equal(f, fleet.InProgress, f.Task(run.ID).Status)

		f.Store.Advance(time.Hour)
		f.OK(f.Op.SetMode(f.Ctx, "main", fleet.Active))
		assert.WithinDuration(f, f.Store.Now(), f.Member("main").UpSince, 0, "the rest is not held against it")
		assert.Equal(f, "main's", f.Claim("main").ID)
	})
}

func TestOperatorSwitchRole(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {standby: [absent, ops]}, writer: {}}")
		f.Up("ops")
		for _, step := range []struct {
			to, holder string
			epoch      int64
		}{{"", "ops", 1}, {"ops", "ops", 1}, {"writer", "writer", 2}, {"", "main", 3}, {"main", "main", 3}} {
			role := fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", step.to))
			away := step.holder != "main"
			assert.Equal(f, []any{step.holder, step.epoch, away}, []any{role.Holder, role.Epoch, role.Manual})
			assert.Equal(f, away, len(f.Problems()) == 1)
		}
		var failovers []records.Failover
		fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.Where(&failovers)))
		require.Len(f, failovers, 1)
		assert.Equal(f, []any{"resolved", false, "manual"},
			[]any{failovers[0].Status, failovers[0].IsActive, failovers[0].TriggeredBy})
	})
}

func TestOperatorCooldowns(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {}, ops: {}}")
		add := func(agent, model string) fleet.Cooldown {
			return fleettest.Must(f.Op.AddCooldown(f.Ctx,
				failover.CooldownRequest{Agent: agent, Model: model, Reason: "Rate_Limit"}))
		}
		ops, opus, haiku, own := add("ops", ""), add("main", "opus"), add("main", "haiku"), add("main", "")
		assert.Equal(f, []fleet.Cooldown{own, haiku, opus, ops}, fleettest.Must(f.Op.Cooldowns(f.Ctx)))
		assert.Equal(f, []fleet.Cooldown{opus}, fleettest.Must(f.Op.ClearCooldowns(f.Ctx, "main", "opus")))
		assert.Equal(f, opus, add("main", "opus"), "its ladder was reset")
		assert.Equal(f, []fleet.Cooldown{own, haiku, opus}, fleettest.Must(f.Op.ClearCooldowns(f.Ctx, "main", failover.All)))
		assert.Equal(f, []fleet.Cooldown{}, fleettest.Must(f.Op.ClearCooldowns(f.Ctx, "main", failover.All)))
		f.Add("t")
		f.NothingFor("ops")
		f.Claim("main")

		f.Store.Advance(time.Minute)
		assert.Equal(f, []fleet.Cooldown{}, fleettest.Must(f.Op.Cooldowns(f.Ctx)))
		assert.Equal(f, time.Minute, add("main", "").Until.Sub(f.Store.Now()))
		assert.Equal(f, 5*time.Minute, add("ops", "").Until.Sub(f.Store.Now()))
	})
}

func TestOperatorEndHold(t *testing.T) {
	f := fleettest.Stopped(t)
	assert.False(t, fleettest.Must(f.Op.EndHold(f.Ctx)))
	f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
		tx.Save(&records.Hold{Key: records.HoldKey, Until: tx.Now.Add(time.Minute)})
		tx.Raise(&records.Problem{},
			records.Finding{Code: fleet.CodeFleetSilent, Severity: fleet.Critical, Subject: records.FleetSubject})
		return nil
	}))
	assert.True(t, fleettest.Must(f.Op.EndHold(f.Ctx)))
	assert.Empty(t, f.Problems())
	assert.False(t, fleettest.Must(f.Op.EndHold(f.Ctx)))
}

func TestOperatorMute(t *testing.T) {
	f := fleettest.Stopped(t)
	start := f.Store.Now()
	muted := func(key, subject string, after time.Duration) bool {
		var mute records.Mute
		fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.One(&mute, key)))
		return mute.Covers(subject, start.Add(after))
	}
	assert.Equal(t, start.Add(time.Hour), fleettest.Must(f.Op.Mute(f.Ctx, "main", time.Hour)))
	assert.Equal(t, start.Add(time.Hour), fleettest.Must(f.Op.Mute(f.Ctx, "main", time.Minute)), "a short one keeps a long one")
	assert.True(t, muted("main", "main", 59*time.Minute))
	assert.False(t, muted("main", "ops", 0))

	f.Store.Advance(time.Minute)
	fleettest.Must(f.Op.Mute(f.Ctx, "main", 0))
	assert.True(t, muted("main", "main", time.Second), "what was muted stays so")
	assert.False(t, muted("main", "main", time.Minute))
	fleettest.Must(f.Op.Mute(f.Ctx, failover.All, time.Hour))
	assert.True(t, muted(records.MuteAll, "ops", time.Minute))
	assert.False(t, muted(records.MuteAll, "ops", 0))
}

func TestOperatorRuns(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {hal: {timeout_seconds: 30}, ash: {timeout_seconds: 30}}")
		ids := func(runs []fleet.Run, err error) (ids []string) {
			for _, run := range fleettest.Must(runs, err) {
				ids = append(ids, run.ID)
			}
			return ids
		}
		start := func(agent, project string) string {
			f.Store.Advance(time.Second)
			return fleettest.Must(f.Agent(agent).StartRun(f.Ctx, project, 0)).ID
		}
		marked, overdue, elsewhere := start("hal", "p"), start("ash", "p"), start("hal", "q")
		f.Store.Advance(time.Minute)
		fleettest.Must(f.Agent("hal").CompleteRun(f.Ctx, "p", fleet.Completed))
		live := start("hal", "p")

		f.Store.Calls()
		assert.Equal(f, []string{marked, overdue}, ids(f.Op.FrozenRuns(f.Ctx, "p")))
		assert.Zero(f, f.Store.Calls().Commits)
		assert.Equal(f, []string{marked, overdue}, ids(f.Op.ResetRuns(f.Ctx, "p")))
		assert.Empty(f, ids(f.Op.ResetRuns(f.Ctx, "p")))
		assert.Equal(f, fleet.ResetAfterTimeout, f.Task(overdue).Status)
		assert.Empty(f, f.Problems())
		assert.Equal(f, []string{marked, overdue, live}, ids(f.Op.Runs(f.Ctx, "p")))
		assert.Equal(f, []string{elsewhere}, ids(f.Op.FrozenRuns(f.Ctx, "q")))
		assert.Empty(f, ids(f.Op.Runs(f.Ctx, "unknown")))

		_, err := f.Op.ChangeTask(f.Ctx, failover.Release, live)
		assert.ErrorIs(f, err, fleet.ErrWrongState)
		assert.Equal(f, fleet.Cancelled, fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Cancel, live)).Status)
	})
}

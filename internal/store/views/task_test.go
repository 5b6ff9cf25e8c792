package views_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestEachAttemptKeepsItsOwnerCauseAndOutput(t *testing.T) {
	t.Setenv("VENDOR_KEY", "sk-0123456789abcdef")
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("t")
		attempt := func(agent, host, output string) (*heartbeat.Claim, *heartbeat.Writer) {
			f.Store.Advance(time.Minute)
			writer := f.Up(agent, heartbeat.WithProcess(host, 7))
			claim := f.Claim(agent, heartbeat.WithInstance(writer.Instance()))
			claim.SetOutput(output)
			return claim, writer
		}
		first, _ := attempt("a", "web-1", "used sk-0123456789abcdef")
		f.OK(first.Fail(f.Ctx, errors.New("Traceback\n"+strings.Repeat("  frame\n", 5000)+"KeyError")))

		second, writer := attempt("b", "web-2", "opened the file")
		f.OK(second.Progress(f.Ctx, heartbeat.Progress{Step: "loading"}))
		running := fleettest.Must(reader(f).Task(f.Ctx, "t")).Running
		assert.Equal(f, []string{"b", "web-2", "opened the file"}, []string{running.Agent, running.Host, running.Output})
		f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{Detail: "was killed"}))

		third, _ := attempt("a", "web-3", strings.Repeat("é", 5000)+"\xffdone")
		f.Store.Calls()
		f.OK(third.Complete(f.Ctx, "3 rows"))
		assert.Equal(f, fleettest.Calls{Commits: 1}, f.Store.Calls())

		history := fleettest.Must(f.Op.Task(f.Ctx, "t")).History
		require.Len(f, history, 3)
		var told []string
		for _, a := range history {
			assert.NotEmpty(f, a.Instance)
			assert.LessOrEqual(f, max(len(a.Error), len(a.Output)), limits.MaxOutput)
			told = append(told, strings.Join([]string{a.Agent, a.Host, a.Outcome, a.Step}, " "))
		}
		assert.Equal(f, []string{"a web-1 error ", "b web-2 crash loading", "a web-3 success loading"}, told)
		assert.Regexp(f, `(?s)^Traceback.*….*KeyError$`, history[0].Error)
		assert.Contains(f, history[1].Error, "was killed")
		assert.Equal(f, []string{"used [VENDOR_KEY]", "opened the file"}, []string{history[0].Output, history[1].Output})
		assert.Regexp(f, "^…é+\uFFFDdone$", history[2].Output)
	})
}

func TestTheFirstCauseOutlastsAnyNumberOfAttempts(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("t")
	f.OK(f.Claim("a").Release(f.Ctx))
	for i := range 40 {
		claim := f.Claim("a")
		claim.SetOutput(fmt.Sprint("output ", i))
		f.OK(claim.Fail(f.Ctx, heartbeat.Permanent(fmt.Errorf("cause %d %s", i, strings.Repeat("x", 1000)))))
		fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Retry, "t"))
	}
	history := fleettest.Must(f.Op.Task(f.Ctx, "t")).History
	require.Len(t, history, 32)
	assert.Equal(t, []string{"output 0", "", "output 39"}, []string{history[0].Output, history[1].Output, history[31].Output})
	assert.Equal(t, []int{1008, 200, 1009}, []int{len(history[0].Error), len(history[1].Error), len(history[31].Error)})
}

func TestAnActionIsRefusedOnceItsSubjectHasChanged(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Up("main")
		f.Up("ops")
		f.Add("t")
		first := f.Claim("main")
		f.OK(first.Release(f.Ctx))
		second := f.Claim("ops")
		seen := fleettest.Must(f.Op.AddCooldown(f.Ctx, failover.CooldownRequest{Agent: "main", Reason: fleet.ReasonRateLimit}))
		later := fleettest.Must(f.Op.AddCooldown(f.Ctx,
			failover.CooldownRequest{Agent: "main", Reason: fleet.ReasonOutOfCredits}))

		for name, action := range map[string]struct {
			stale, fresh failover.Expected
			do           func(*failover.Operator) error
		}{
			"release": {failover.Expected{Token: &first.Token}, failover.Expected{Token: &second.Token, Status: fleet.InProgress},
				func(op *failover.Operator) error { return errorOf(op.ChangeTask(f.Ctx, failover.Release, "t")) }},
			"mode": {failover.Expected{Mode: fleet.Paused}, failover.Expected{Mode: fleet.Active},
				func(op *failover.Operator) error { return op.SetMode(f.Ctx, "main", fleet.Draining) }},
			"role": {failover.Expected{Epoch: new(int64(1))}, failover.Expected{Epoch: new(int64(0))},
				func(op *failover.Operator) error { return errorOf(op.SwitchRole(f.Ctx, "main", "ops")) }},
			"cooldown": {failover.Expected{Until: seen.Until}, failover.Expected{Until: later.Until},
				func(op *failover.Operator) error { return errorOf(op.ClearCooldowns(f.Ctx, "main", failover.All)) }},
		} {
			f.Store.Calls()
			assert.ErrorIs(f, action.do(f.Op.If(action.stale)), fleet.ErrWrongState, name)
			assert.Zero(f, f.Store.Calls().Commits, name)
			assert.NoError(f, action.do(f.Op.If(action.fresh)), name)
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }

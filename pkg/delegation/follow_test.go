package delegation_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func pass(f *fleettest.Fleet) {
	monitor := fleettest.Must(failover.NewMonitor(f.DB, failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)}))
	fleettest.Must(monitor.Pass(f.Ctx))
}

func delegate(f *fleettest.Fleet, id, text string) delegation.Decision {
	defer f.Store.Advance(time.Second)
	return fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{ID: id, Description: text}))
}

func crash(f *fleettest.Fleet, w *heartbeat.Writer) {
	f.Store.Advance(time.Second)
	f.OK(w.ReportExit(f.Ctx, heartbeat.Exit{}))
	f.Store.Advance(time.Second)
}

func TestADelegatedTaskFollowsTheRole(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		standby := f.Up("ops")
		crash(f, f.Up("main"))
		early := delegate(f, "before the role moved", "hello")
		assert.Equal(f, []string{"ops", "ops"}, []string{early.Agent, early.Queue}, "ops needs no monitor to take it")
		pass(f)
		pass(f)
		late := delegate(f, "after", "hello")
		assert.Equal(f, []string{"ops", "main"}, []string{late.Agent, late.Queue})

		assert.Equal(f, early.Task.ID, f.Claim("ops").ID)
		crash(f, standby)
		f.Up("main")
		for _, id := range []string{early.Task.ID, late.Task.ID} {
			claim := f.Claim("main")
			assert.Equal(f, id, claim.ID)
			f.OK(claim.Complete(f.Ctx, ""))
		}
	})
}

func TestAStandbyKeepsATaskOfARoleThatNeverMovesUntilItFails(t *testing.T) {
	f := fleettest.Stopped(t)
	standby := f.Up("ops")
	delegate(f, "t", "for main, which is not in the fleet")
	pass(f)
	assert.Equal(t, "ops", f.Task("t").AssignedTo)
	crash(f, standby)
	pass(f)
	assert.Equal(t, "t", f.Claim("main").ID)
}

func TestDelegateSaysThatAnIDIsKnown(t *testing.T) {
	f := fleettest.Stopped(t)
	assert.True(t, delegate(f, "t", "hello").Created)
	assert.False(t, delegate(f, "t", "hello").Created)
	other := delegate(f, "t", "goodbye")
	assert.Equal(t, []any{false, "hello"}, []any{other.Created, other.Task.Description})
	assert.Contains(t, other.Reason, "other text")
}

func TestATokenOfAPrunedTaskIsStaleForTheNextOfItsID(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {retention: 1h}")
		var stale []int64
		for range 3 {
			f.Add("nightly")
			claim := f.Claim("main")
			for _, token := range stale {
				late := fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "nightly", token))
				assert.ErrorIs(f, late.Complete(f.Ctx, "stale"), fleet.ErrClaimLost)
			}
			f.OK(claim.Complete(f.Ctx, "done"))
			stale = append(stale, claim.Token)
			f.Store.Advance(2 * time.Hour)
			pass(f)
			assert.False(f, f.Task("nightly").Exists())
		}
	})
}

package heartbeat_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestDirectRuns(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {hal: {timeout_seconds: 30}}")
		hal, writer := f.Agent("hal"), f.Up("hal")
		complete := func(agent *heartbeat.Agent) fleet.Run {
			return fleettest.Must(agent.CompleteRun(f.Ctx, "p", " Completed"))
		}

		started := fleettest.Must(hal.StartRun(f.Ctx, "p", 7))
		f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{}))
		f.NothingFor("ops")
		assert.Zero(f, complete(f.Agent("ash")).ElapsedSeconds, "with no start of its own")
		f.Store.Advance(30 * time.Second)
		run := complete(hal)
		assert.Equal(f, []any{started.ID, 7, fleet.Completed, 30.0}, []any{run.ID, run.Loop, run.Status, run.ElapsedSeconds})

		late := fleettest.Must(hal.StartRun(f.Ctx, "p", 8))
		f.Store.Advance(30*time.Second + time.Nanosecond)
		assert.Equal(f, fleet.Frozen, complete(hal).Status)
		assert.Equal(f, late.ID, complete(hal).ID)
		assert.Equal(f, []string{"TASK_TIMEOUT/" + late.ID}, f.Problems())

		next := fleettest.Must(hal.StartRun(f.Ctx, "p", 9))
		assert.Equal(f, next.ID, complete(hal).ID, "a frozen run does not stand in a new one's way")
		assert.Equal(f, fleet.Frozen, f.Task(late.ID).Status)
	})
}

func TestRunRecordsWorkFromStartToEnd(t *testing.T) {
	for policy, overdue := range map[string]fleet.TaskStatus{"manual": fleet.Frozen, "auto": fleet.ResetAfterTimeout} {
		fleettest.Bubble(t, func(f *fleettest.Fleet) {
			f.Apply("policy: {reset_frozen: " + policy + "}\nagents: {hal: {timeout_seconds: 30}}")
			hal := f.Agent("hal")
			stopping, stop := context.WithCancel(f.Ctx)
			assert.NoError(f, hal.Run(f.Ctx, "p", 0, func(context.Context) error { return nil }))
			assert.ErrorIs(f, hal.Run(stopping, "p", 1, func(context.Context) error { stop(); return errBoom }), errBoom)
			assert.ErrorIs(f, hal.Run(f.Ctx, "p", 2, func(ctx context.Context) error {
				<-ctx.Done()
				assert.ErrorIs(f, context.Cause(ctx), fleet.ErrTimeout)
				return nil
			}), fleet.ErrTimeout)

			runs := fleettest.Must(f.Op.Runs(f.Ctx, "p"))
			require.Len(f, runs, 3)
			for _, run := range runs {
				assert.Equal(f, []fleet.TaskStatus{fleet.Completed, fleet.Failed, overdue}[run.Loop], run.Status)
			}
		})
	}
}

func TestRunReportsATimeoutThatOnlyTheStoreSaw(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply("agents: {hal: {timeout_seconds: 600}}")
	assert.ErrorIs(t, f.Agent("hal").Run(f.Ctx, "p", 0, func(context.Context) error {
		f.Store.Advance(time.Hour)
		return nil
	}), fleet.ErrTimeout)
}

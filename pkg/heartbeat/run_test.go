package heartbeat_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestDirectRuns(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {hal: {timeout_seconds: 30}}")
		hal, writer := f.Agent("hal", heartbeat.WithInstance("")), f.Up("hal")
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

func statusesOf(f *fleettest.Fleet) (statuses []fleet.TaskStatus) {
	for _, run := range fleettest.Must(f.Op.Runs(f.Ctx, "p")) {
		statuses = append(statuses, run.Status)
	}
	return statuses
}

func TestAnIDTellsOverlappingRunsApart(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for _, id := range []string{"a", "a", "b"} {
			assert.Equal(f, id, fleettest.Must(f.Agent("hal").StartRun(f.Ctx, "p", 0, heartbeat.WithRunID(id))).ID)
			f.Store.Advance(time.Second)
		}
		a := heartbeat.WithRunID("a")
		for _, status := range []fleet.TaskStatus{fleet.Failed, fleet.Failed, fleet.Completed} {
			assert.Equal(f, fleet.Failed, fleettest.Must(f.Agent("hal").CompleteRun(f.Ctx, "p", status, a)).Status)
		}
		assert.Equal(f, fleet.Failed, fleettest.Must(f.Agent("hal").StartRun(f.Ctx, "p", 0, a)).Status, "a late start")

		f.Add("task")
		assert.ErrorIs(f, errorOf(f.Agent("hal").StartRun(f.Ctx, "p", 0, heartbeat.WithRunID("task"))), fleet.ErrWrongState)
		assert.ErrorIs(f, errorOf(f.Agent("hal").StartRun(f.Ctx, "other", 0, a)), fleet.ErrWrongState)
		_, err := f.Agent("ash").CompleteRun(f.Ctx, "p", fleet.Failed, heartbeat.WithRunID("b"))
		assert.ErrorIs(f, err, fleet.ErrWrongState)
		assert.Equal(f, []fleet.TaskStatus{fleet.Failed, fleet.InProgress}, statusesOf(f))
	})
}

func TestWithNoIDARepeatFromAnyProcessChangesNothing(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		start := func(loop int) error { return errorOf(f.Agent("hal").StartRun(f.Ctx, "p", loop)) }
		complete := func() { fleettest.Must(f.Agent("hal").CompleteRun(f.Ctx, "p", fleet.Completed)) }
		f.OK(f.Agent("hal").Beat(f.Ctx))
		land := f.Store.DelayNextWrite()
		require.ErrorIs(f, start(1), fleet.ErrUnavailable)
		f.OK(start(1))
		assert.ErrorIs(f, land(), driver.ErrConflict)
		f.OK(start(1))
		complete()
		f.Store.Advance(10 * time.Minute)
		complete()
		assert.Equal(f, []fleet.TaskStatus{fleet.Completed}, statusesOf(f))

		for _, step := range []func(){complete, func() { f.OK(start(1)) }, func() { f.OK(start(2)) }} {
			f.Store.Advance(time.Second)
			step()
		}
		assert.Equal(f, []fleet.TaskStatus{fleet.Completed, fleet.Completed, fleet.InProgress, fleet.InProgress}, statusesOf(f))
	})
}

func TestALostReplyDoesNotEndTwoOverlappingRuns(t *testing.T) {
	f := fleettest.Stopped(t)
	hal := f.Agent("hal")
	for loop := range 2 {
		fleettest.Must(hal.StartRun(f.Ctx, "p", loop))
		f.Store.Advance(time.Second)
	}
	twice(f, func() error { return errorOf(hal.CompleteRun(f.Ctx, "p", fleet.Failed)) })
	assert.Equal(t, []fleet.TaskStatus{fleet.InProgress, fleet.Failed}, statusesOf(f))
}

func TestARunEndsWithItsInstance(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for exit, want := range map[heartbeat.Exit]fleet.TaskStatus{
			{Planned: true}: fleet.Cancelled, {Planned: true, Unasked: true}: fleet.Failed, {}: fleet.Failed,
		} {
			writer := f.Up("hal")
			run := fleettest.Must(f.Agent("hal").StartRun(f.Ctx, "p", 0))
			f.OK(writer.ReportExit(f.Ctx, exit))
			assert.Equal(f, want, f.Task(run.ID).Status)
			assert.Regexp(f, `^process \d+ on .* ended$`, f.Task(run.ID).ErrorMessage)
		}
		assert.Len(f, f.Events(fleet.CodeTaskOrphan), 3)
	})
}

package heartbeat_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// twice loses the reply to verb's first write, and then repeats it.
func twice(f *fleettest.Fleet, verb func() error) {
	f.Helper()
	f.Store.LoseNextReply()
	require.ErrorIs(f, verb(), fleet.ErrUnavailable)
	f.OK(verb())
}

func TestAClaimWhoseReplyWasLostIsFoundAgain(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.NothingFor("main")
		f.Add("1", "2", "3", "4")
		var c *heartbeat.Claim
		agent := f.Agent("main")
		twice(f, func() (err error) { c, err = agent.Claim(f.Ctx); return err })
		assert.Equal(f, []any{"1", int64(1)}, []any{c.ID, c.Token})

		twice(f, func() (err error) { c, err = f.Agent("main").Claim(f.Ctx, heartbeat.WithClaimID("mine")); return err })
		assert.Equal(f, "2", c.ID, "from another process, by its id")
		assert.ErrorIs(f, errorOf(f.Agent("ops").Claim(f.Ctx, heartbeat.WithClaimID("mine"))), fleet.ErrClaimLost)
		f.OK(c.Complete(f.Ctx, ""))
		assert.ErrorIs(f, errorOf(agent.Claim(f.Ctx, heartbeat.WithClaimID("mine"))), fleet.ErrClaimLost)

		f.Store.LoseNextReply()
		require.ErrorIs(f, errorOf(agent.Claim(f.Ctx)), fleet.ErrUnavailable)
		f.OK(f.Op.SetMode(f.Ctx, "main", fleet.Draining))
		assert.Equal(f, "3", fleettest.Must(agent.Claim(f.Ctx)).ID, "it is held, so a draining agent has to hear of it")
		assert.Equal(f, fleet.Pending, f.Task("4").Status)
	})
}

func TestAClaimThatLandsLateTakesNoSecondTask(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.NothingFor("main")
		f.Add("1", "2")
		agent := f.Agent("main")
		land := f.Store.DelayNextWrite()
		require.ErrorIs(f, errorOf(agent.Claim(f.Ctx)), fleet.ErrUnavailable)
		f.OK(fleettest.Must(agent.Claim(f.Ctx)).Complete(f.Ctx, ""))
		f.OK(land())
		assert.Equal(f, fleet.Pending, f.Task("2").Status)
	})
}

func TestAClaimThatLandsAfterAnEmptyPollIsStillFound(t *testing.T) {
	f := fleettest.Stopped(t)
	f.NothingFor("main")
	f.Add("1")
	agent := f.Agent("main")
	land := f.Store.DelayNextWrite()
	require.ErrorIs(t, errorOf(agent.Claim(f.Ctx)), fleet.ErrUnavailable)
	f.Claim("ops")
	require.ErrorIs(t, errorOf(agent.Claim(f.Ctx)), fleet.ErrNoTask)
	f.Add("2")
	f.OK(land())
	require.Equal(t, "main", f.Task("2").ClaimedBy)
	assert.Equal(t, "2", fleettest.Must(agent.Claim(f.Ctx)).ID)
}

func TestEveryWriteCanBeRepeated(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("completed", "failed", "released")
		writer, agent := f.Writer([]string{"main"}), f.Agent("main")
		twice(f, func() error { return agent.Beat(f.Ctx) })
		twice(f, func() error { return writer.Beat(f.Ctx) })
		assert.Len(f, f.Instances(), 1)
		completed, failed, released := f.Claim("main"), f.Claim("main"), f.Claim("main")

		twice(f, func() error { return completed.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "half"}) })
		twice(f, func() error { return completed.Complete(f.Ctx, "done") })
		f.OK(fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "completed", completed.Token)).Complete(f.Ctx, "done"))
		assert.Equal(f, "done", f.Task("completed").Results)

		failure := &heartbeat.Failure{Reason: fleet.ReasonModelError, Model: "opus"}
		twice(f, func() error { return failed.Fail(f.Ctx, failure) })
		assert.Equal(f, 1, f.Task("failed").Attempts)
		assert.Len(f, f.Events(fleet.CodeCooldown), 1)

		twice(f, func() error { return released.Release(f.Ctx) })
		f.Claim("main")
		f.OK(released.Release(f.Ctx))
		assert.Equal(f, fleet.InProgress, f.Task("released").Status, "a repeat does not touch the next claim")

		twice(f, func() error { return writer.ReportExit(f.Ctx, heartbeat.Exit{}) })
		assert.Equal(f, 1, f.Task("released").Attempts)
		assert.Len(f, f.Member("main").Cooldowns, 1, "one crash reported twice is no crash loop")
	})
}

func TestARunIsStartedAndCompletedOnceDespiteLostReplies(t *testing.T) {
	f := fleettest.Stopped(t)
	agent := f.Agent("hal")
	twice(f, func() error { return errorOf(agent.StartRun(f.Ctx, "p", 1)) })
	f.Store.Advance(time.Second)
	twice(f, func() error { return errorOf(agent.CompleteRun(f.Ctx, "p", fleet.Completed)) })
	runs := fleettest.Must(f.Op.Runs(f.Ctx, "p"))
	require.Len(t, runs, 1)
	assert.Equal(t, []any{fleet.Completed, 1.0}, []any{runs[0].Status, runs[0].ElapsedSeconds})

	assert.NotEqual(t, runs[0].ID, fleettest.Must(agent.StartRun(f.Ctx, "p", 1)).ID)
	assert.NotEqual(t, runs[0].ID, fleettest.Must(agent.CompleteRun(f.Ctx, "p", fleet.Completed)).ID)
}

func TestALateProgressCannotUndoANewerCheckpoint(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("t")
		c := f.Claim("main")
		land := f.Store.DelayNextWrite()
		require.ErrorIs(f, c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "old"}), fleet.ErrUnavailable)
		f.OK(c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "new"}))
		assert.ErrorIs(f, land(), driver.ErrConflict)
		assert.Equal(f, "new", f.Task("t").Checkpoint)

		// The same through a second handle on the claim, whose idea of the checkpoint is out of date.
		f.OK(fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "t", c.Token)).Progress(f.Ctx, heartbeat.Progress{Checkpoint: "other"}))
		f.OK(c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "new"}))
		assert.Equal(f, "new", f.Task("t").Checkpoint)
	})
}

func TestALateCompletionLosesToARelease(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("t")
	c := f.Claim("main")
	land := f.Store.DelayNextWrite()
	require.ErrorIs(t, c.Complete(f.Ctx, "late"), fleet.ErrUnavailable)
	fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Release, "t"))
	assert.ErrorIs(t, land(), driver.ErrConflict)
	assert.ErrorIs(t, c.Complete(f.Ctx, "late"), fleet.ErrClaimLost)
}

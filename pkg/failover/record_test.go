package failover_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestADelegatorIsNotifiedOfTheEndOfItsTask(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		f.Write(fleettest.Foreign(driver.Task, "theirs", driver.Props{
			"status": "pending", "description": "work", "assigned_to": "coder", "delegated_by": "main",
		}))
		done := f.Claim("coder")
		f.OK(done.Complete(f.Ctx, "done"))
		f.OK(done.Complete(f.Ctx, "done"))

		f.Enqueue(delegation.Request{ID: "ours", DelegatedBy: "main"})
		f.OK(f.Claim("coder").Fail(f.Ctx, errors.New("not yet")))
		f.Store.Advance(time.Minute)
		f.OK(f.Claim("coder").Fail(f.Ctx, heartbeat.Permanent(errors.New("no such repository"))))

		f.Add("nobody's")
		f.OK(f.Claim("coder").Complete(f.Ctx, ""))

		var told []string
		for _, n := range fleettest.Must(f.Agent("main").Inbox(f.Ctx)) {
			told = append(told, n.Type+" "+n.TaskID+": "+n.Summary)
			assert.WithinDuration(f, f.Store.Now(), n.CreatedAt, 2*time.Minute)
		}
		assert.Equal(f, []string{
			"task_completed theirs: task theirs was completed by coder", "task_failed ours: task ours failed: no such repository",
		}, told)
		assert.Len(f, f.Dump(driver.Notification), 2)
	})
}

func TestCancellingAFailedRunKeepsItsFailure(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Start("hal")
		run := fleettest.Must(f.Started("hal").StartRun(f.Ctx, "reports", 1))
		f.Wait(3 * time.Minute)
		f.Pass()
		failed := fleettest.Must(f.Op.Task(f.Ctx, run.ID))
		require.Equal(f, fleet.Failed, failed.Status)

		f.Wait(time.Hour)
		fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Cancel, run.ID))
		task := fleettest.Must(f.Op.Task(f.Ctx, run.ID))
		require.Len(f, task.History, 1)
		assert.Equal(f, []any{fleet.Cancelled, "error"}, []any{task.Status, task.History[0].Outcome})
		assert.Contains(f, task.History[0].Error, "has not beaten")
		assert.WithinDuration(f, failed.CompletedAt, task.CompletedAt, 0)
	})
}

func TestARunThatCompletesLateSaysSo(t *testing.T) {
	for name, seen := range map[string]bool{"after a monitor froze it": true, "before": false} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			f.Apply("agents: {hal: {timeout_seconds: 60}}")
			hal := f.Agent("hal", heartbeat.WithInstance(""))
			fleettest.Must(hal.StartRun(f.Ctx, "reports", 1))
			if f.Wait(90 * time.Second); seen {
				f.Pass()
			}
			fleettest.Must(hal.CompleteRun(f.Ctx, "reports", fleet.Completed))
			f.Wait(time.Second)
			run := fleettest.Must(hal.CompleteRun(f.Ctx, "reports", fleet.Completed))
			assert.Equal(t, []any{fleet.Frozen, fleet.Completed, 90.0}, []any{run.Status, run.LateStatus, run.ElapsedSeconds})

			events := f.Events(fleet.CodeTaskTimeout)
			require.Len(t, events, 2)
			assert.Contains(t, events[1].Detail, "has ended as completed, 30s after its timeout of 1m")
			assert.Equal(t, events[1].Detail, f.Check(failover.CheckOptions{}).Problems[0].Detail)
		})
	}
}

func TestAFullDatabaseIsPrunedThoughThePassFails(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("old")
		f.OK(f.Claim("main").Complete(f.Ctx, ""))
		f.Pass()
		f.Wait(31 * 24 * time.Hour) // so the next pass has a gap to tell of, before anything else
		full := f.Through(func(commit driver.Commit) error {
			adds := slices.ContainsFunc(commit.Changes, func(c driver.Change) bool { return c.Expect == driver.New })
			if adds && f.Task("old").Exists() {
				return errs.New(driver.ErrUnavailable, "the database has as many nodes as it may")
			}
			return nil
		})
		m := f.Monitor(full, failover.MonitorOptions{Interval: time.Second})
		f.Write(driver.Change{
			Kind: driver.Meta, Key: "monitor", Expect: driver.Exists, Set: driver.Props{"interval_seconds": 1.0},
		})
		_, err := m.Pass(f.Ctx)
		require.ErrorIs(f, err, fleet.ErrUnavailable)
		assert.False(f, f.Task("old").Exists())
		fleettest.Must(m.Pass(f.Ctx))
	})
}

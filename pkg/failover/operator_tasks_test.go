package failover_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// addOneTaskInEachStatus names each after its status. The failed one has used its only attempt.
func addOneTaskInEachStatus(f *fleettest.Fleet) {
	f.Apply("policy: {max_attempts: 1}")
	f.Add("completed", "failed", "in_progress", "cancelled")
	f.Enqueue(delegation.Request{ID: "pending", To: "ops", Project: "p"})
	f.OK(f.Claim("ops").Complete(f.Ctx, "done"))
	c := f.Claim("main")
	f.OK(c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "half"}))
	f.OK(c.Fail(f.Ctx, errors.New("boom")))
	f.Claim("main")
	fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Cancel, "cancelled"))
}

func TestOperatorActionsInEachStatus(t *testing.T) {
	for action, allowed := range map[failover.TaskAction]map[string]fleet.TaskStatus{
		failover.Retry:   {"failed": fleet.Pending, "cancelled": fleet.Pending},
		failover.Release: {"in_progress": fleet.Pending},
		failover.Cancel:  {"pending": fleet.Cancelled, "in_progress": fleet.Cancelled, "failed": fleet.Cancelled},
	} {
		f := fleettest.Stopped(t)
		addOneTaskInEachStatus(f)
		for _, id := range []string{"completed", "failed", "in_progress", "cancelled", "pending"} {
			before := f.Task(id)
			task, err := f.Op.ChangeTask(f.Ctx, action, id)
			if allowed[id] == "" {
				assert.ErrorIs(t, err, fleet.ErrWrongState, "%s %s", action, id)
				assert.Equal(t, before, f.Task(id))
				continue
			}
			require.NoError(t, err)
			assert.Equal(t, f.Task(id).Task, task)
			assert.Equal(t, allowed[id], task.Status)
			assert.Equal(t, before.Checkpoint, task.Checkpoint)
			assert.Greater(t, task.Token, before.Token)
			if task.Status == fleet.Pending {
				claim := f.Claim("main")
				assert.Equal(t, []any{id, 0}, []any{claim.ID, claim.Attempts})
			}
		}
		assert.Equal(t, action == failover.Release, len(f.Problems()) == 1, "TASK_EXHAUSTED after %s", action)
	}
}

func TestOperatorListsAndChangesByFilter(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		addOneTaskInEachStatus(f)
		for filter, want := range map[failover.TaskFilter][]string{
			{}:                                {"completed", "failed", "in_progress", "cancelled", "pending"},
			{Limit: 2}:                        {"cancelled", "pending"},
			{Status: "Failed"}:                {"failed"},
			{ClaimedBy: "main"}:               {"failed", "in_progress"},
			{AssignedTo: "ops", Project: "p"}: {"pending"},
			{AssignedTo: "any"}:               {"completed", "failed", "in_progress", "cancelled"},
		} {
			var ids []string
			for _, task := range fleettest.Must(f.Op.Tasks(f.Ctx, filter)) {
				ids = append(ids, task.ID)
			}
			assert.Equal(f, want, ids, "%+v", filter)
		}
		change := func(action failover.TaskAction, filter failover.TaskFilter) []string {
			return fleettest.Must(f.Op.ChangeTasks(f.Ctx, action, filter))
		}
		_, err := f.Op.ChangeTasks(f.Ctx, failover.Cancel, failover.TaskFilter{Limit: 5})
		assert.ErrorIs(f, err, fleet.ErrInvalid)
		assert.Empty(f, change(failover.Release, failover.TaskFilter{ClaimedBy: "ops"}))
		assert.Equal(f, []string{"in_progress"}, change(failover.Release, failover.TaskFilter{All: true}))
		assert.Equal(f, map[string]int{"any": 1, "ops": 1}, fleettest.Must(f.Op.Queues(f.Ctx)))
		assert.Equal(f, []string{"in_progress", "pending"}, change(failover.Cancel, failover.TaskFilter{All: true}))
		assert.Equal(f, []string{"failed"}, change(failover.Retry, failover.TaskFilter{All: true}))
		assert.Equal(f, []string{"pending"}, change(failover.Retry, failover.TaskFilter{Status: fleet.Cancelled, Project: "p"}))
	})
}

func TestOperatorLeavesATaskThatNoLongerMatches(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("1", "2")
	f.Store.OnNextWrite(func(cancelFirst func() error) error {
		defer f.Claim("main")
		return cancelFirst()
	})
	assert.Equal(t, []string{"1"},
		fleettest.Must(f.Op.ChangeTasks(f.Ctx, failover.Cancel, failover.TaskFilter{Status: fleet.Pending})))
	assert.Equal(t, fleet.InProgress, f.Task("2").Status)
}

func TestOperatorPagesThroughEvents(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for i := range 5 {
			f.Store.Advance(time.Minute)
			fleettest.Must(f.Op.Mute(f.Ctx, fmt.Sprint(i+1), 0))
		}
		for filter, want := range map[failover.EventFilter]string{
			{}: "12345", {Limit: 2}: "45", {From: 1, Limit: 2}: "12", {From: 3, Limit: 2}: "34",
			{From: 5, Limit: 2}: "5", {From: 6}: "",
			{Since: 2 * time.Minute}: "345", {Since: 2 * time.Minute, From: 1, Limit: 1}: "3",
		} {
			got := ""
			for _, event := range fleettest.Must(f.Op.Events(f.Ctx, filter)) {
				assert.Equal(f, event.Subject, fmt.Sprint(event.Seq))
				got += event.Subject
			}
			assert.Equal(f, want, got, "%+v", filter)
		}
	})
}

func TestOperatorStats(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		attempt := func(agent string, seconds int, end func(*heartbeat.Claim) error) {
			f.Enqueue(delegation.Request{To: agent, Description: "work"})
			c := f.Claim(agent)
			f.Store.Advance(time.Duration(seconds) * time.Second)
			f.OK(end(c))
		}
		complete := func(c *heartbeat.Claim) error { return c.Complete(f.Ctx, "") }
		attempt("long ago", 1, complete)
		f.Store.Advance(time.Hour)
		for seconds := 20; seconds > 0; seconds-- {
			attempt("a", seconds, complete)
		}
		attempt("b", 1, func(c *heartbeat.Claim) error { return c.Fail(f.Ctx, errors.New("boom")) })
		f.Store.Advance(time.Second)
		attempt("b", 2, func(c *heartbeat.Claim) error { return c.Fail(f.Ctx, fleet.ErrTimeout) })
		attempt("b", 99, func(c *heartbeat.Claim) error { return c.Release(f.Ctx) })
		attempt("b", 3, complete)
		fleettest.Must(f.Agent("b").CompleteRun(f.Ctx, "p", fleet.Failed))

		assert.Equal(f, []failover.AgentStats{
			{Agent: "b", Runs: 4, Completed: 1, Failures: 2, Timeouts: 1, P50Seconds: 1, P95Seconds: 3,
				P99Seconds: 3, MaxSeconds: 3},
			{Agent: "a", Runs: 20, Completed: 20, P50Seconds: 10, P95Seconds: 19, P99Seconds: 20, MaxSeconds: 20},
		}, fleettest.Must(f.Op.Stats(f.Ctx, time.Hour)))
	})
}

func TestOperatorStatsCountEachTaskOnceAcrossPages(t *testing.T) {
	f := fleettest.Stopped(t)
	const atOnce = 1100 // more than a page
	const batch = 100
	for first := 0; first < 2*atOnce; first += batch {
		if first%atOnce == 0 {
			f.Store.Advance(time.Second)
		}
		f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
			for i := first; i < first+batch; i++ {
				tx.Save(&records.Task{Own: true, EndedAt: tx.Now, Task: fleet.Task{
					ID: fmt.Sprint(tx.Now.Second(), "/", i), Status: fleet.Completed, ClaimedBy: "a",
					ClaimedAt: tx.Now, CompletedAt: tx.Now,
				}})
			}
			return nil
		}))
	}
	assert.Equal(t, []failover.AgentStats{{Agent: "a", Runs: 2 * atOnce, Completed: 2 * atOnce}},
		fleettest.Must(f.Op.Stats(f.Ctx, time.Hour)))

	pruned := failover.NewOperator(storeio.Wrap(&losesOneOfAFullPage{Store: storeio.Backend(f.DB)}))
	assert.GreaterOrEqual(t, fleettest.Must(pruned.Stats(f.Ctx, time.Hour))[0].Runs, 2*atOnce-1)
}

// losesOneOfAFullPage answers as a store may when a task is pruned during the read.
type losesOneOfAFullPage struct {
	driver.Store
	lost bool
}

func (s *losesOneOfAFullPage) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	snapshot, err := s.Store.Load(ctx, selects...)
	for i, found := range snapshot.Records {
		if !s.lost && len(found) > 0 && len(found) == selects[i].Limit {
			snapshot.Records[i], s.lost = found[1:], true
		}
	}
	return snapshot, err
}

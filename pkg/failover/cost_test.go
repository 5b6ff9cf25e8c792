package failover_test

import (
	"context"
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
)

// meter counts the records that are read through it.
type meter struct {
	driver.Store
	read int
}

func (m *meter) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	snapshot, err := m.Store.Load(ctx, selects...)
	for _, found := range snapshot.Records {
		m.read += len(found)
	}
	return snapshot, err
}

func foreignTasks(f *fleettest.Fleet, to string, n int, createdAt time.Time) {
	changes := make([]driver.Change, n)
	for i := range changes {
		id := fmt.Sprint(to, "-", createdAt.Unix(), "-", i)
		changes[i] = driver.Change{Kind: driver.Task, Key: id, Set: driver.Props{
			"id": id, "status": "pending", "description": "x", "assigned_to": to, "created_at": createdAt,
		}}
	}
	f.Write(changes...)
}

func TestACheckReadsFewOfOtherProgramsTasks(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		writer := f.Writer([]string{"busy", "idle", "late"})
		f.OK(writer.Beat(f.Ctx))
		foreignTasks(f, "busy", 700, f.Store.Now())
		foreignTasks(f, "elsewhere", 200, f.Store.Now())
		foreignTasks(f, "late", 1, f.Store.Now().Add(time.Second))
		for range 6 {
			f.Store.Advance(30 * time.Second)
			f.OK(writer.Beat(f.Ctx))
		}
		m := &meter{Store: f.Store}
		report := fleettest.Must(failover.Check(f.Ctx, storeio.Wrap(m), failover.CheckOptions{}))
		var states []failover.State
		for _, agent := range report.Agents {
			states = append(states, agent.State)
		}
		assert.Equal(f, []failover.State{failover.Stuck, failover.Quiet, failover.Stuck}, states)
		assert.Less(f, m.read, 550)

		m.read = 0
		fleettest.Must(failover.Check(f.Ctx, storeio.Wrap(m), failover.CheckOptions{Tier: failover.InfraTier}))
		assert.Less(f, m.read, 10)
	})
}

func TestARouteReadsOnlyItsCandidates(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for i := range 20 {
			f.Up(fmt.Sprint("agent-", i))
		}
		f.Up("ops")
		m := &meter{Store: f.Store}
		decision := fleettest.Must(delegation.Route(f.Ctx, storeio.Wrap(m), delegation.Request{Description: "anything"}))
		assert.Equal(f, "ops", decision.Agent)
		assert.True(f, decision.Available)
		assert.Less(f, m.read, 10)
	})
}

func TestLosingTheRaceToFileCostsOneCommit(t *testing.T) {
	f := fleettest.Stopped(t)
	for i := range 50 {
		f.Enqueue(delegation.Request{ID: fmt.Sprint("t", i), Delay: time.Second})
	}
	f.Store.Advance(time.Minute)
	store := storeio.From(f.DB)
	var due []records.Task
	view := fleettest.Must(store.Read(f.Ctx, records.DueTasks(&due)))
	require.Len(t, due, 50)
	view.Dispatch.ScannedAt = view.Now
	fleettest.Must(store.Ready(f.Ctx, view, due[1:]))
	f.Store.Calls()
	fleettest.Must(store.Ready(f.Ctx, view, due))
	assert.Equal(t, 2, f.Store.Calls().Commits, "the one that loses, and one for the task that was left")
	assert.NotNil(t, f.Task(due[0].ID).Rank)
}

func TestBetweenSweepsANewTaskIsStillFound(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		now := f.Store.Now()
		f.Write(driver.Change{Kind: driver.Meta, Key: driver.DispatchKey, Set: driver.Props{"sweep_at": now.Add(time.Minute)}})
		foreignTasks(f, "new", 1, now)
		foreignTasks(f, "backdated", 1, now.Add(-time.Hour))
		f.Claim("new")
		f.Store.Advance(time.Minute)
		f.Claim("backdated")
	})
}

func TestUnusedQueuesArePruned(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {retention: 1h}")
		f.Enqueue(delegation.Request{ID: "done", To: "gone"})
		f.OK(f.Claim("gone").Complete(f.Ctx, ""))
		f.Enqueue(delegation.Request{ID: "waits", To: "away"})
		f.Enqueue(delegation.Request{ID: "later", To: "asleep", Delay: 3 * time.Hour})
		monitor := fleettest.Must(failover.NewMonitor(f.DB, failover.MonitorOptions{}))
		queuesAfter := func(d time.Duration) (names []string) {
			f.Store.Advance(d)
			fleettest.Must(monitor.Pass(f.Ctx))
			var queues []records.Queue
			fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.Where(&queues)))
			for _, queue := range queues {
				names = append(names, queue.Name)
			}
			return names
		}
		assert.ElementsMatch(f, []string{"gone", "away", "asleep"}, queuesAfter(time.Minute))
		assert.ElementsMatch(f, []string{"away"}, queuesAfter(2*time.Hour))
		assert.ElementsMatch(f, []string{"away", "asleep"}, queuesAfter(time.Hour))
	})
}

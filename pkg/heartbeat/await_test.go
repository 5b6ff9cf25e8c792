package heartbeat_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Each of these happens 5 s into a wait, on fake time.
func TestAWaitEndsWithWhateverMakesATaskClaimable(t *testing.T) {
	const soon = 200 * time.Millisecond
	cool := failover.CooldownRequest{Agent: "ops", Reason: fleet.ReasonRateLimit, RetryAfter: 7 * time.Second}
	for name, row := range map[string]struct {
		before, happens func(f *fleettest.Fleet)
		from, within    time.Duration
	}{
		"a new task": {happens: func(f *fleettest.Fleet) { f.Add("t") }, within: soon},
		"a delay": {
			happens: func(f *fleettest.Fleet) { f.Enqueue(delegation.Request{ID: "t", Delay: 1500 * time.Millisecond}) },
			from:    1500 * time.Millisecond, within: soon,
		},
		"another program's task": {within: 5 * time.Second, happens: func(f *fleettest.Fleet) {
			task := driver.Props{"id": "t", "status": "pending", "description": "x"}
			f.Write(driver.Change{Kind: driver.Task, Key: "t", Set: task})
		}},
		"a role": {within: soon,
			before:  func(f *fleettest.Fleet) { f.Enqueue(delegation.Request{ID: "t", To: "main"}) },
			happens: func(f *fleettest.Fleet) { fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", "ops")) },
		},
		"the end of a pause": {within: soon,
			before:  func(f *fleettest.Fleet) { f.Add("t"); f.OK(f.Op.SetMode(f.Ctx, "ops", fleet.Paused)) },
			happens: func(f *fleettest.Fleet) { f.OK(f.Op.SetMode(f.Ctx, "ops", fleet.Active)) },
		},
		"the end of a cooldown": {from: 2 * time.Second, within: soon,
			before:  func(f *fleettest.Fleet) { f.Add("t"); fleettest.Must(f.Op.AddCooldown(f.Ctx, cool)) },
			happens: func(*fleettest.Fleet) {},
		},
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.BubbleOnSQLite(t, func(f *fleettest.Fleet) {
				f.Up("main")
				f.Up("ops")
				if row.before != nil {
					row.before(f)
				}
				var claimedAt time.Time
				var waiting sync.WaitGroup
				waiting.Go(func() {
					direct := storeio.Wrap(f.Store.Store) // which has a version
					_, err := heartbeat.NewAgent(direct, "ops").Claim(f.Ctx, heartbeat.WithWait(time.Minute))
					claimedAt = time.Now()
					assert.NoError(f, err)
				})
				time.Sleep(5 * time.Second)
				row.happens(f)
				ready := time.Now().Add(row.from)
				waiting.Wait()
				assert.WithinRange(f, claimedAt, ready, ready.Add(row.within))
			})
		})
	}
}

func TestAWaitIsWokenOnEachStore(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		f := fleettest.New(t, s.Open(t))
		f.Apply("policy: {beat_interval: 10m, infra_threshold: 1h, functional_threshold: 1h, stuck_warn: 2h, stuck_dead: 3h}")
		for _, delay := range []time.Duration{0, 300 * time.Millisecond} {
			var adding sync.WaitGroup
			adding.Go(func() {
				time.Sleep(300 * time.Millisecond)
				f.Enqueue(delegation.Request{ID: delay.String(), Delay: delay})
			})
			ctx, cancel := context.WithTimeout(f.Ctx, time.Minute)
			_, err := f.Agent("main").Claim(ctx, heartbeat.WithWait(time.Hour))
			cancel()
			adding.Wait()
			require.NoError(t, err)
		}
	})
}

// idleFleet runs waiting claims for as many agents, each on the handle that open gives it, and lets them settle.
func idleFleet(t *testing.T, agents int, open func(*fleettest.Fleet) *fleet.DB, then func(*fleettest.Fleet, <-chan string)) {
	faketime.Test(t, func(t *testing.T) {
		f := fleettest.New(t, storeio.Wrap(memdriver.New()))
		ctx, cancel := context.WithCancel(f.Ctx)
		var waiting sync.WaitGroup
		defer waiting.Wait()
		defer cancel()
		claimed := make(chan string, agents)
		for i := range agents {
			waiting.Go(func() {
				claim, err := heartbeat.NewAgent(open(f), fmt.Sprint("agent-", i)).Claim(ctx, heartbeat.WithWait(time.Hour))
				if err == nil {
					claimed <- claim.ID
				}
			})
			time.Sleep(time.Millisecond)
		}
		time.Sleep(10 * time.Second)
		f.Store.Calls()
		then(f, claimed)
	})
}

func TestTheWaitersOfAProcessShareOneLook(t *testing.T) {
	const agents = 100
	idleFleet(t, agents, func(f *fleettest.Fleet) *fleet.DB { return f.DB }, func(f *fleettest.Fleet, claimed <-chan string) {
		time.Sleep(10 * time.Second)
		assert.Less(f, f.Store.Calls().Loads, agents, "fewer reads in 10 s than there are waiters")

		f.Add("one")
		time.Sleep(time.Second)
		assert.Len(f, claimed, 1)
		assert.Less(f, f.Store.Calls().Loads, 20, "one task does not wake them all")

		for i := range agents - 1 {
			f.Add(fmt.Sprint("t", i))
		}
		time.Sleep(time.Second)
		assert.Len(f, claimed, agents, "a burst does")
	})
}

func TestAFleetsLooksLevelOffAsItGrows(t *testing.T) {
	const looksASecond = 30
	for _, processes := range []int{30, 120} {
		own := func(f *fleettest.Fleet) *fleet.DB { return storeio.Wrap(f.Store) }
		idleFleet(t, processes, own, func(f *fleettest.Fleet, claimed <-chan string) {
			for range 2 { // into the census's second window
				time.Sleep(time.Minute)
				assert.InDelta(f, looksASecond*60, f.Store.Calls().Loads, 600, "%d processes", processes)
			}
			// The processes look independently, so a single wait has a long tail.
			const tasks = 10
			var waited time.Duration
			for i := range tasks {
				added := time.Now()
				f.Add(fmt.Sprint("t", i))
				select {
				case <-claimed:
				case <-time.After(5 * time.Second):
					require.Fail(f, "a task in the pool is not claimed")
				}
				waited += time.Since(added)
				time.Sleep(time.Second)
			}
			assert.Less(f, waited/tasks, 150*time.Millisecond, "the mean wait among %d processes", processes)
		})
	}
}

func TestAProcessThatHasJustWorkedLooksMoreOftenForAWhile(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("t")
		agent := heartbeat.NewAgent(storeio.Wrap(f.Store), "ops")
		f.OK(fleettest.Must(agent.Claim(f.Ctx)).Complete(f.Ctx, "done"))
		looksIn := func(d time.Duration) int {
			f.Store.Calls()
			_, err := agent.Claim(f.Ctx, heartbeat.WithWait(d))
			require.ErrorIs(f, err, fleet.ErrNoTask)
			return f.Store.Calls().Loads
		}
		eager := looksIn(time.Second)
		looksIn(5 * time.Second)
		assert.Greater(f, eager, 2*looksIn(time.Second))
	})
}

func TestWaitsForTasksAndForLostClaimsShareOneLook(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		const waits = 50
		var ended atomic.Int64
		for i := range waits {
			f.Add(fmt.Sprint("job", i))
			f.Enqueue(delegation.Request{ID: fmt.Sprint("for job", i), To: "absent", Description: "text"})
		}
		defer timing.Go(f.Ctx, func(ctx context.Context) {
			f.OK(f.Agent("a").Work(ctx, func(ctx context.Context, c *heartbeat.Claim) (string, error) {
				defer ended.Add(1)
				_, err := delegation.Wait(ctx, f.DB, "for "+c.ID)
				return "", err
			}, heartbeat.WithConcurrency(waits), heartbeat.WithDrain(0)))
		})()
		time.Sleep(3 * time.Second)
		f.Store.Calls()
		time.Sleep(5 * time.Second)
		assert.Less(f, f.Store.Calls().Loads, 20)

		fleettest.Must(f.Op.ChangeTask(f.Ctx, "cancel", "job1"))
		fleettest.Must(f.Op.ChangeTask(f.Ctx, "cancel", "for job2"))
		time.Sleep(time.Second)
		assert.EqualValues(f, 2, ended.Load())
	})
}

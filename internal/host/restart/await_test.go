package restart_test

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/restart"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// faultyStore can be away, or hold every call as a frozen machine would.
type faultyStore struct {
	*memdriver.Store
	away   atomic.Bool
	thawAt atomic.Int64
}

func (s *faultyStore) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	time.Sleep(time.Until(time.Unix(s.thawAt.Load(), 0)))
	if s.away.Load() {
		return driver.Snapshot{}, fleet.ErrUnavailable
	}
	return s.Store.Load(context.WithoutCancel(ctx), selects...)
}

// child is the instance i of the agent a, under --restart-hung, on the default policy and on fake time.
type child struct {
	*fleettest.Fleet
	store   *faultyStore
	agent   *heartbeat.Agent
	failing atomic.Bool
	reason  atomic.Value
}

func withChild(t *testing.T, failingFromTheStart bool, test func(c *child)) {
	faketime.Test(t, func(t *testing.T) {
		c := &child{store: &faultyStore{Store: memdriver.New()}}
		c.Fleet = fleettest.New(t, storeio.Wrap(c.store))
		c.agent = c.Agent("a", heartbeat.WithInstance("i"))
		c.failing.Store(failingFromTheStart)
		c.reason.Store("")
		writer := c.Writer([]string{"a"}, heartbeat.WithInstance("i"), heartbeat.WithProbe(func(context.Context) error {
			if c.failing.Load() {
				return errors.New("connection refused")
			}
			return nil
		}))
		monitor := fleettest.Must(failover.NewMonitor(c.DB,
			failover.MonitorOptions{Interval: 10 * time.Second, Logger: slog.New(slog.DiscardHandler)}))
		keeper := turns.New(storeio.From(c.DB), "i", []string{"a"}, slog.New(slog.DiscardHandler))
		c.inBackground(func(ctx context.Context) { _ = writer.Run(ctx) })
		c.inBackground(func(ctx context.Context) { _ = monitor.Run(ctx) })
		c.inBackground(func(ctx context.Context) { c.reason.Store(restart.Await(ctx, storeio.From(c.DB), "i", keeper.Vitals)) })
		time.Sleep(5*time.Minute + time.Second)
		test(c)
	})
}

func (c *child) inBackground(task func(context.Context)) { c.Cleanup(timing.Go(c.Context(), task)) }

func (c *child) every(period time.Duration, act func(ctx context.Context)) {
	c.inBackground(func(ctx context.Context) {
		for timing.Sleep(ctx, period) {
			act(ctx)
		}
	})
}

func (c *child) sparedFor(d time.Duration) {
	c.Helper()
	time.Sleep(d)
	require.Empty(c, c.reason.Load())
}

func (c *child) restartedWithin(d time.Duration, because string) {
	c.Helper()
	time.Sleep(d)
	require.Contains(c, c.reason.Load(), because)
	assert.Len(c, c.Events(fleet.CodeRestarted), 1)
	assert.EqualValues(c, 1, c.Member("a").Restarts)
}

func (c *child) claim() *heartbeat.Claim {
	c.Add(random.ID())
	return fleettest.Must(c.agent.Claim(c.Context()))
}

func TestAFailingProbeIsStoredAndThenCured(t *testing.T) {
	withChild(t, false, func(c *child) {
		c.failing.Store(true)
		c.sparedFor(2 * time.Minute)
		instance := c.Instances()[0]
		assert.Equal(c, "the probe failed: connection refused", instance.Withheld)
		assert.WithinDuration(c, time.Now(), instance.WithheldAt, 30*time.Second)
		c.restartedWithin(45*time.Second, "has failed its probe")
	})
}

func TestASlowFirstStartIsLeftAlone(t *testing.T) {
	withChild(t, true, func(c *child) {
		c.sparedFor(time.Hour)
		instance := c.Instances()[0]
		assert.Zero(c, instance.LastSeen)
		assert.True(c, instance.Open)
		assert.WithinDuration(c, time.Now(), instance.WithheldAt, 30*time.Second)

		c.failing.Store(false)
		c.sparedFor(2 * time.Second)
		assert.WithinDuration(c, time.Now(), c.Member("a").UpSince, 2*time.Second, "its first beat is a start")
	})
}

func TestNothingThatAdvancesIsEnded(t *testing.T) {
	for name, advance := range map[string]func(c *child){
		"one long task": func(c *child) {
			claim := c.claim()
			c.every(time.Minute, func(ctx context.Context) { _ = claim.Progress(ctx, heartbeat.Progress{}) })
		},
		"tasks too short to be seen held": func(c *child) {
			c.every(time.Minute, func(ctx context.Context) { _ = c.claim().Complete(ctx, "") })
		},
		"tasks that fail": func(c *child) {
			c.every(time.Minute, func(ctx context.Context) {
				_ = c.claim().Fail(ctx, heartbeat.Permanent(errors.New("bad input")))
				_, _ = failover.NewOperator(c.DB).ClearCooldowns(ctx, "a", failover.All)
			})
		},
		"work that is no task": func(c *child) {
			c.every(time.Minute, func(ctx context.Context) { _ = c.agent.Beat(ctx) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			withChild(t, false, func(c *child) {
				advance(c)
				c.failing.Store(true)
				c.sparedFor(30*time.Minute + time.Second)
			})
		})
	}
}

func TestABreakInTheWatchStartsItsClocksAgain(t *testing.T) {
	for name, fault := range map[string]func(c *child, on bool){
		"the store is away":        func(c *child, on bool) { c.store.away.Store(on) },
		"the store refuses writes": func(c *child, on bool) { c.store.RefuseWrites(on) },
		"the machine is frozen": func(c *child, on bool) {
			if on {
				c.store.thawAt.Store(time.Now().Add(time.Hour).Unix())
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			withChild(t, false, func(c *child) {
				c.failing.Store(true)
				c.sparedFor(time.Minute)
				fault(c, true)
				c.sparedFor(time.Hour)
				fault(c, false)
				c.sparedFor(110 * time.Second)
				c.restartedWithin(time.Minute, "has failed its probe")
			})
		})
	}
}

// hangBesideAReplica loses a task as hung, while another instance keeps the agent's heartbeat fresh.
func (c *child) hangBesideAReplica() {
	c.claim()
	replica := c.Writer([]string{"a"}, heartbeat.WithInstance("replica"))
	c.every(10*time.Second, func(ctx context.Context) {
		_ = replica.Beat(ctx)
		if claim, err := c.Agent("a", heartbeat.WithInstance("replica")).Claim(ctx); err == nil {
			_ = claim.Complete(ctx, "")
		}
	})
	c.sparedFor(16 * time.Minute)
	require.Len(c, c.Events(fleet.CodeTaskStuck), 3, "opened, resolved and released")
}

func TestAGoodReplicaDoesNotHideAHungOne(t *testing.T) {
	withChild(t, false, func(c *child) {
		c.hangBesideAReplica()
		c.restartedWithin(time.Minute, "lost its work as hung")
	})
}

func TestOnePollShowsThatAProcessHasRecovered(t *testing.T) {
	withChild(t, false, func(c *child) {
		c.hangBesideAReplica()
		_, err := c.agent.Claim(c.Context())
		require.ErrorIs(c, err, fleet.ErrNoTask)
		c.sparedFor(time.Hour)
	})
}

func TestADeclaredSilenceBesideAHangIsWaitedFor(t *testing.T) {
	withChild(t, false, func(c *child) {
		c.OK(c.claim().Progress(c.Context(), heartbeat.Progress{Expect: time.Hour}))
		c.claim()
		c.sparedFor(time.Hour)
		c.restartedWithin(2*time.Minute, "lost its work as hung")
	})
}

func TestAWaitBesideAHangSparesNothing(t *testing.T) {
	withChild(t, false, func(c *child) {
		waiter := c.Task(c.claim().ID)
		defer timing.Go(c.Context(), func(ctx context.Context) {
			for storeio.From(c.DB).Progress(ctx, waiter, records.Report{WaitingFor: "task part"}) == nil {
				timing.Sleep(ctx, 30*time.Second)
			}
		})()
		c.claim()
		c.sparedFor(16 * time.Minute)
		c.restartedWithin(2*time.Minute, "lost its work as hung")
	})
}

func TestAProcessThatSleepsThroughATimeoutIsRestarted(t *testing.T) {
	withChild(t, false, func(c *child) {
		c.Enqueue(delegation.Request{ID: "t", Description: "work", Timeout: 10 * time.Minute})
		c.OK(fleettest.Must(c.agent.Claim(c.Context())).Progress(c.Context(), heartbeat.Progress{Expect: time.Hour}))
		c.sparedFor(11 * time.Minute)
		c.restartedWithin(time.Minute, "lost its work as hung")
	})
}

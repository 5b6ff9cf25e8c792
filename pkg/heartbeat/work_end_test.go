package heartbeat_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestWorkGivesUpOnceEverySlotIsWedged(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, hang, ended := newTimeline(), make(chan struct{}), make(chan error, 1)
		defer close(hang)
		handler := heartbeat.Handler(func(_ context.Context, c *heartbeat.Claim) (string, error) {
			if c.ID == "slow" {
				time.Sleep(100 * time.Second)
			} else {
				<-hang
			}
			return "", nil
		})
		add := func(id string) { f.Enqueue(delegation.Request{ID: id, Timeout: time.Second}) }
		f.Apply("policy: {max_attempts: 1}")
		add("slow")
		options := []heartbeat.WorkOption{heartbeat.WithConcurrency(2), heartbeat.WithPollInterval(time.Second)}
		go func() { ended <- f.Agent("main").Work(f.Ctx, handler, options...) }()
		line.until(20)
		add("first")
		line.until(120)
		require.Empty(f, ended, "the slow one was wedged for a while, but had returned when the first was")

		add("second")
		line.until(210)
		require.Empty(f, ended)
		line.until(218)
		require.Len(f, ended, 1)
		assert.ErrorIs(f, <-ended, heartbeat.ErrWedged)
		assert.Equal(f, fleet.Failed, f.Task("second").Status)
		assert.EqualValues(f, 1, f.Member("main").Crashes)
	})
}

func TestAStopUsesAnAttemptOnlyOfWorkThatHadHung(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("silent", "declared", "advancing")
		stop := work(f, f.Agent("main"), func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			switch c.ID {
			case "declared":
				f.OK(c.Progress(ctx, heartbeat.Progress{Expect: time.Hour}))
			case "advancing":
				time.Sleep(time.Minute)
				f.OK(c.Progress(ctx, heartbeat.Progress{Step: "two"}))
			}
			<-ctx.Done()
			return "", ctx.Err()
		}, heartbeat.WithConcurrency(3), heartbeat.WithDrain(0), heartbeat.WithPollInterval(time.Minute))
		time.Sleep(5*time.Minute + time.Second)
		stop()
		for id, attempts := range map[string]int{"silent": 1, "declared": 0, "advancing": 0} {
			assert.Equal(f, []any{fleet.Pending, attempts}, []any{f.Task(id).Status, f.Task(id).Attempts}, id)
		}
		assert.Contains(f, f.Task("silent").ErrorMessage, "after the work had been silent for 5m")
	})
}

func TestAWorkerThatOutlivesItsInstanceStartsItsOwn(t *testing.T) {
	t.Setenv("LUBDUB_INSTANCE", "i")
	t.Setenv("LUBDUB_INSTANCE_AGENTS", "main")
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, sidecar := newTimeline(), f.Up("main", heartbeat.WithInstance("i"))
		stop := work(f, f.Agent("main"), taking(time.Minute, nil))
		line.until(1)
		f.OK(sidecar.ReportExit(f.Ctx, heartbeat.Exit{Planned: true}))
		f.Add("t")
		line.until(3)
		assert.NotContains(f, []string{"", "i"}, f.Task("t").Instance)
		assert.EqualValues(f, "healthy", stateOfMain(f))
		line.until(70)
		stop()
		assert.Equal(f, fleet.Completed, f.Task("t").Status)
	})
}

func TestOneProcessIsOneInstance(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		stop := map[string]func(){}
		for _, name := range []string{"a", "b", "c"} {
			stop[name] = timing.Go(f.Ctx, func(ctx context.Context) {
				f.OK(f.Agent(name).Work(ctx, func(context.Context, *heartbeat.Claim) (string, error) { return "", nil }))
			})
		}
		time.Sleep(time.Second)
		require.Len(f, f.Instances(), 1)
		assert.Equal(f, []string{"a", "b", "c"}, f.Instances()[0].Agents)

		stop["a"]()
		time.Sleep(time.Minute)
		assert.Equal(f, []string{"b", "c"}, f.Instances()[0].Agents)
		assert.Equal(f, fleet.Active, f.Member("a").Mode(), "it is missed, and not retired")

		stop["b"]()
		stop["c"]()
		assert.True(f, f.Instances()[0].ExitPlanned)
		assert.False(f, f.Member("b").ExitAt.IsZero(), "the exit is also that of an agent which left just before")
	})
}

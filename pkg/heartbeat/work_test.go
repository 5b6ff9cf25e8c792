package heartbeat_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// These tests run in bubbles, so each also shows that Work leaves no goroutine behind.

func work(f *fleettest.Fleet, agent *heartbeat.Agent, handler heartbeat.Handler, options ...heartbeat.WorkOption) (stop func()) {
	return start(f, func(ctx context.Context) error { return agent.Work(ctx, handler, options...) })
}

func echo(_ context.Context, c *heartbeat.Claim) (string, error) { return c.Description, nil }

// taking is a handler that needs d, and sends the cause if its context ends first.
func taking(d time.Duration, causes chan<- error) heartbeat.Handler {
	return func(ctx context.Context, _ *heartbeat.Claim) (string, error) {
		select {
		case <-time.After(d):
			return "done", nil
		case <-ctx.Done():
			select {
			case causes <- context.Cause(ctx):
			default:
			}
			return "", ctx.Err()
		}
	}
}

func TestWorkRunsAsManyAtOnceAsAsked(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		f.Add(strings.Split("1234567", "")...)
		work(f, f.Agent("main", line.option()), taking(time.Second, nil), heartbeat.WithConcurrency(3))
		for second, want := range [][2]int{{3, 0}, {3, 3}, {1, 6}, {0, 7}} {
			line.until(second)
			for i, status := range []fleet.TaskStatus{fleet.InProgress, fleet.Completed} {
				assert.Len(f, fleettest.Must(f.Op.Tasks(f.Ctx, failover.TaskFilter{Status: status})),
					want[i], "%s at %d s", status, second)
			}
		}
		assert.Equal(f, "done", f.Task("7").Results)
		assert.Empty(f, line.logged())
	})
}

func TestWorkReportsHowAHandlerEnded(t *testing.T) {
	type handler = heartbeat.Handler
	returning := func(result string, err error) handler {
		return func(context.Context, *heartbeat.Claim) (string, error) { return result, err }
	}
	for name, row := range map[string]struct {
		handler  handler
		status   fleet.TaskStatus
		attempts int
		message  string
	}{
		"error":     {returning("", errBoom), fleet.Pending, 1, "^boom$"},
		"permanent": {returning("", heartbeat.Permanent(errBoom)), fleet.Failed, 1, "^boom$"},
		"panic": {func(context.Context, *heartbeat.Claim) (string, error) { panic("oh no") },
			fleet.Pending, 1, `(?s)^panic: oh no.*work_test\.go`},
		"Goexit": {func(context.Context, *heartbeat.Claim) (string, error) {
			runtime.Goexit()
			return "", nil
		}, fleet.Pending, 1, "without returning"},
		"nil Failure":  {returning("", (*heartbeat.Failure)(nil)), fleet.Pending, 1, "^panic"},
		"broken error": {returning("", (*time.ParseError)(nil)), fleet.Pending, 1, "^panic"},
		"too large":    {returning(strings.Repeat("x", limits.MaxText+1), nil), fleet.Failed, 1, "the result has"},
		"bad reason": {returning("", &heartbeat.Failure{Err: errBoom, Reason: "tired"}), fleet.Pending,
			1, "(?s)not a cooldown reason.*boom"},
		"rate limit": {returning("", &heartbeat.Failure{Reason: fleet.ReasonRateLimit}), fleet.Pending, 0, "^rate_limit$"},
		"no model":   {returning("", fmt.Errorf("picking: %w", fleet.ErrNoModel)), fleet.Pending, 0, "^$"},
		"store away": {returning("", fleettest.ErrAway), fleet.Pending, 0, "^$"},
		"by itself": {func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			return "ignored", c.Fail(ctx, errBoom)
		}, fleet.Pending, 1, "^boom$"},
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				f.Add("t")
				work(f, f.Agent("main"), row.handler, heartbeat.WithPollInterval(100*time.Millisecond))
				newTimeline().until(0)
				task := f.Task("t")
				assert.Equal(f, []any{row.status, row.attempts}, []any{task.Status, task.Attempts})
				assert.Regexp(f, row.message, task.ErrorMessage)
				assert.Len(f, task.Ended, 1, "it is not taken again at once")
			})
		})
	}
}

func TestATimeoutEndsTheHandlerAndUsesAnAttempt(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, causes := newTimeline(), make(chan error, 2)
		f.Apply("policy: {max_attempts: 1}\nagents: {main: {timeout_seconds: 2}}")
		f.Add("agent's")
		f.Enqueue(delegation.Request{ID: "task's", Timeout: 5 * time.Second})
		work(f, f.Agent("main"), taking(time.Hour, causes), heartbeat.WithConcurrency(2))
		line.until(5)
		for id, second := range map[string]int{"agent's": 2, "task's": 5} {
			assert.ErrorIs(f, <-causes, fleet.ErrTimeout)
			assert.Equal(f, fleet.Failed, f.Task(id).Status)
			assert.Equal(f, second, line.second(f.Task(id).EndedAt))
		}
		assert.Len(f, f.Events(fleet.CodeTaskTimeout), 2)
	})
}

func TestAHungHandlerStopsTheFunctionalHeartbeat(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, hang := newTimeline(), make(chan struct{})
		defer close(hang)
		f.Enqueue(delegation.Request{ID: "t", Timeout: 10 * time.Second})
		stop := work(f, f.Agent("main", line.option()), func(context.Context, *heartbeat.Claim) (string, error) {
			<-hang
			return "", nil
		}, heartbeat.WithDrain(0))
		line.until(91)
		assert.Equal(f, failover.Stuck, stateOfMain(f))

		stop()
		assert.Equal(f, fleet.Pending, f.Task("t").Status)
		assert.Equal(f, []string{"94 WARN a handler ignored the shutdown and was left behind"}, line.logged())
	})
}

func TestALostClaimEndsTheHandlerWithinASecond(t *testing.T) {
	for _, action := range []failover.TaskAction{failover.Cancel, failover.Release} {
		fleettest.Bubble(t, func(f *fleettest.Fleet) {
			line, causes := newTimeline(), make(chan error, 1)
			f.Add("t")
			work(f, f.Agent("main"), taking(time.Hour, causes), heartbeat.WithPollInterval(time.Minute))
			line.until(0)
			f.OK(f.Op.SetMode(f.Ctx, "main", fleet.Draining))
			fleettest.Must(f.Op.ChangeTask(f.Ctx, action, "t"))
			before := f.Task("t")
			line.until(1)
			require.Len(f, causes, 1)
			cause := <-causes
			assert.ErrorIs(f, cause, fleet.ErrClaimLost)
			if action == failover.Cancel {
				assert.ErrorIs(f, cause, fleet.ErrCancelled)
			} else {
				assert.NotErrorIs(f, cause, fleet.ErrCancelled)
			}
			assert.Equal(f, before, f.Task("t"))
		})
	}
}

func TestAHandlerThatCompletesItsOwnTaskHasNotLostIt(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("t")
		causes := make(chan error)
		work(f, f.Agent("main", as(f.Up("main"))), func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			f.Store.OnNextWrite(func(write func() error) error {
				defer time.Sleep(2 * time.Second) // a slow reply
				return write()
			})
			err := c.Complete(ctx, "early")
			causes <- context.Cause(ctx)
			return "ignored", err
		})
		assert.NoError(f, <-causes)
		assert.Equal(f, "early", f.Task("t").Results)
	})
}

func TestShutdownDrainsAndHandsBackTheRest(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, causes := newTimeline(), make(chan error, 1)
		f.Add("5s", "1h")
		f.Enqueue(delegation.Request{ID: "1ms", Delay: time.Millisecond}) // so it is last
		stop := work(f, f.Agent("main"), func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			assert.NoError(f, c.Progress(ctx, heartbeat.Progress{Checkpoint: "begun"}))
			return taking(fleettest.Must(time.ParseDuration(c.ID)), causes)(ctx, c)
		}, heartbeat.WithConcurrency(2), heartbeat.WithDrain(10*time.Second))
		line.until(1)
		stop()
		assert.Equal(f, 11, line.second(time.Now()))
		assert.ErrorIs(f, <-causes, fleet.ErrShutdown)
		assert.Equal(f, fleet.Completed, f.Task("5s").Status)
		back := f.Task("1h")
		assert.Equal(f, []any{fleet.Pending, 0, "begun", false}, []any{back.Status, back.Attempts, back.Checkpoint, back.Solo})
		assert.Zero(f, f.Task("1ms").Token, "it stopped claiming")
	})
}

func TestAClaimOnItsWayAtShutdownIsHandedBack(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("main", as(f.Up("main"))) // so no exit report tidies up
		f.NothingFor("main")
		f.Add("t")
		ctx, cancel := context.WithCancel(f.Ctx)
		defer cancel()
		f.Store.OnNextWrite(func(take func() error) error {
			cancel()
			time.Sleep(100 * time.Millisecond)
			return take()
		})
		f.OK(agent.Work(ctx, echo))
		task := f.Task("t")
		assert.Equal(f, []any{fleet.Pending, int64(2), 0}, []any{task.Status, task.Token, task.Attempts})
	})
}

func TestAResultIsHeldThroughAnOutage(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		f.Enqueue(delegation.Request{ID: "t", Timeout: 10 * time.Second})
		var runs atomic.Int64
		work(f, f.Agent("main", line.option(), as(f.Up("main"))), func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			runs.Add(1)
			return taking(5*time.Second, nil)(ctx, c)
		})
		line.until(1)
		f.Store.FailWith(fleettest.ErrAway)
		line.until(200)
		f.Store.FailWith(nil)
		line.until(202)
		assert.Equal(f, "done", f.Task("t").Results)
		assert.EqualValues(f, 1, runs.Load())
		assert.Regexp(f, `^5 WARN holding a task's outcome until the store is back\|20\d INFO outcome delivered$`,
			strings.Join(line.logged(), "|"))
	})
}

func TestAnOutageLimitEndsHandlers(t *testing.T) {
	for name, outage := range map[string]func(*fleettest.Spy){
		"refusing": func(s *fleettest.Spy) { s.FailWith(fleettest.ErrAway) }, "silent": (*fleettest.Spy).FallSilent,
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				line, causes := newTimeline(), make(chan error, 1)
				f.Add("t")
				work(f, f.Agent("main"), taking(time.Hour, causes), heartbeat.WithOutageLimit(15*time.Second))
				line.until(10)
				outage(f.Store)
				line.until(24)
				assert.Empty(f, causes)
				line.until(26)
				require.Len(f, causes, 1)
				assert.ErrorIs(f, <-causes, fleet.ErrUnavailable)
				f.Store.FailWith(nil)
				line.until(40)
				assert.Equal(f, records.Returned, f.Task("t").Ended[0].Outcome)
			})
		})
	}
}

func TestShutdownDoesNotWaitForASilentStore(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		f.Add("t")
		stop := work(f, f.Agent("main", line.option()), taking(2*time.Second, nil), heartbeat.WithConcurrency(2),
			heartbeat.WithDrain(0))
		line.until(0)
		f.Store.FallSilent()
		line.until(3)
		stop()
		assert.LessOrEqual(f, line.second(time.Now()), 13)
		assert.Contains(f, strings.Join(line.logged(), "|"), "the task will run again")
	})
}

func TestWorkRunsAWriterUnlessASidecarCoversIt(t *testing.T) {
	for name, row := range map[string]struct {
		beatsFor, instance, agents string
		own                        bool
	}{
		"no sidecar":                        {own: true},
		"a sidecar that it was not told of": {beatsFor: "main", own: true},
		"its sidecar":                       {beatsFor: "main", instance: "i"},
		"a sidecar for others":              {beatsFor: "ops", instance: "i", own: true},
		"its sidecar, yet to beat":          {instance: "i", agents: "ops,main"},
		"one for others, yet to beat":       {instance: "i", agents: "ops", own: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("LUBDUB_INSTANCE", row.instance)
			t.Setenv("LUBDUB_INSTANCE_AGENTS", row.agents)
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				if row.beatsFor != "" {
					f.Up(row.beatsFor, heartbeat.WithInstance("i"))
				}
				f.Add("t")
				stop := work(f, f.Agent("main"), taking(time.Second, nil))
				newTimeline().until(0)
				assert.NotEmpty(f, f.Task("t").Instance)
				assert.Equal(f, row.own, f.Task("t").Instance != "i")
				stop()
				assert.Equal(f, row.own, f.Member("main").ExitPlanned, "it reports the exit only of its own instance")
			})
		})
	}
}

func TestWorkGivesUpOnlyAtItsStart(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line, agent := newTimeline(), f.Agent("main")
		assert.ErrorIs(f, agent.Work(f.Ctx, nil), fleet.ErrInvalid)
		for _, bad := range []heartbeat.WorkOption{
			heartbeat.WithConcurrency(0), heartbeat.WithPollInterval(0), heartbeat.WithDrain(-1), heartbeat.WithOutageLimit(-1),
		} {
			assert.ErrorIs(f, agent.Work(f.Ctx, echo, bad), fleet.ErrInvalid)
		}
		assert.ErrorContains(f, f.Agent("main", heartbeat.WithTier("simple")).Work(f.Ctx, echo), "main has no simple models")
		f.Store.FailWith(errPassword)
		assert.ErrorIs(f, agent.Work(f.Ctx, echo), fleet.ErrMisconfigured)

		f.Store.FailWith(fleettest.ErrAway)
		work(f, agent, echo)
		for i, trouble := range []error{nil, errPassword, nil} {
			line.until(3 * (i + 1))
			f.Store.FailWith(trouble)
		}
		f.Add("t")
		line.until(11)
		assert.Equal(f, "do t", f.Task("t").Results)
	})
}

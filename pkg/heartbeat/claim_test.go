package heartbeat_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

var errBoom = errors.New("boom")

func TestClaimsGoByPriorityThenAgeAcrossQueues(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {}, ops: {}}")
		fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", "ops"))
		for _, request := range []delegation.Request{
			{ID: "6", Priority: fleet.PriorityLow, To: "ops"}, {ID: "3"}, {ID: "4", To: "main"}, {ID: "5", To: "ops"},
			{ID: "2", Priority: fleet.PriorityHigh}, {ID: "1", Priority: fleet.PriorityCritical, To: "main"},
			{ID: "another's", Priority: fleet.PriorityCritical, To: "writer"},
		} {
			f.Enqueue(request)
		}
		ops := f.Agent("ops")
		for _, want := range strings.Split("123456", "") {
			assert.Equal(f, want, fleettest.Must(ops.Claim(f.Ctx)).ID)
		}
		f.NothingFor("ops")
	})
}

func TestEveryVerbStampsTheFunctionalHeartbeatOnly(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("a", "b", "c")
		var c *heartbeat.Claim
		claim := func() (err error) { c, err = f.Agent("main").Claim(f.Ctx); return err }
		for i, verb := range []func() error{
			func() error { return f.Agent("main").Beat(f.Ctx) },
			claim, func() error { return c.Progress(f.Ctx, heartbeat.Progress{}) }, func() error { return c.Complete(f.Ctx, "") },
			claim, func() error { return c.Fail(f.Ctx, nil) },
			claim, func() error { return c.Release(f.Ctx) },
		} {
			f.Store.Advance(time.Millisecond)
			f.OK(verb())
			assert.WithinDuration(f, f.Store.Now(), f.Member("main").Functional, 0, "verb %d", i)
		}
		assert.Zero(f, f.Member("main").Infra)
	})
}

func TestAStaleTokenChangesNothing(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("t")
		frozen := f.Claim("main")
		fleettest.Must(f.Op.ChangeTask(f.Ctx, failover.Release, "t"))
		owner := f.Claim("main")
		assert.Equal(f, frozen.Token+2, owner.Token)

		task, agent := f.Task("t"), f.Member("main")
		f.Store.Advance(time.Second)
		for _, stale := range []*heartbeat.Claim{frozen, fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "t", frozen.Token))} {
			assert.ErrorIs(f, stale.Complete(f.Ctx, "late"), fleet.ErrClaimLost)
			assert.ErrorIs(f, stale.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "late"}), fleet.ErrClaimLost)
			assert.ErrorIs(f, stale.Fail(f.Ctx, &heartbeat.Failure{Reason: fleet.ReasonAgentError}), fleet.ErrClaimLost)
			assert.ErrorIs(f, stale.Release(f.Ctx), fleet.ErrClaimLost)
		}
		assert.Equal(f, task, f.Task("t"))
		assert.Equal(f, agent, f.Member("main"))

		f.OK(fleettest.Must(heartbeat.Resume(f.Ctx, f.DB, "t", owner.Token)).Complete(f.Ctx, "done"))
		assert.ErrorIs(f, frozen.Complete(f.Ctx, "done"), fleet.ErrClaimLost)
		assert.ErrorIs(f, owner.Complete(f.Ctx, "another result"), fleet.ErrClaimLost)
		assert.ErrorIs(f, owner.Fail(f.Ctx, errBoom), fleet.ErrClaimLost)
		assert.Equal(f, "done", f.Task("t").Results)
	})
}

func TestAClaimIsLostToAnotherProgramThatKeepsTheToken(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for id, change := range map[string]driver.Change{
			"reclaimed": {Set: driver.Props{"claimed_at": f.Store.Now().Add(time.Minute)}},
			"reset":     {Set: driver.Props{driver.Status: driver.Pending}},
			"completed": {Set: driver.Props{driver.Status: "completed", "completed_at": f.Store.Now()}},
			"deleted":   {Delete: true},
		} {
			f.Add(id)
			c := f.Claim("main")
			change.Kind, change.Key = driver.Task, id
			f.Write(change)
			assert.ErrorIs(f, c.Complete(f.Ctx, "mine"), fleet.ErrClaimLost, id)
			assert.ErrorIs(f, c.Complete(f.Ctx, ""), fleet.ErrClaimLost, id)
			assert.Empty(f, f.Task(id).Results, id)
		}
	})
}

func TestAClaimDoesNotHoldALaterTaskOfTheSameIDAndToken(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Add("nightly")
		old := f.Claim("main")
		f.Write(driver.Change{Kind: driver.Task, Key: "nightly", Delete: true})
		f.Store.Advance(time.Hour)
		f.Add("nightly")
		fresh := f.Claim("main")
		require.Equal(f, old.Token, fresh.Token)

		assert.ErrorIs(f, old.Complete(f.Ctx, "old"), fleet.ErrClaimLost)
		f.OK(fresh.Complete(f.Ctx, "fresh"))
		assert.ErrorIs(f, old.Complete(f.Ctx, "fresh"), fleet.ErrClaimLost)
	})
}

func TestACompletionRacingAReleaseHasOneWinner(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		for i := range 10 {
			id := fmt.Sprint(i)
			f.Enqueue(delegation.Request{ID: id, To: id})
			c, completed := f.Claim(id), make(chan error)
			go func() { completed <- c.Complete(f.Ctx, "done") }()
			if _, err := f.Op.ChangeTask(f.Ctx, failover.Release, id); err == nil {
				assert.ErrorIs(f, <-completed, fleet.ErrClaimLost)
				assert.Equal(f, fleet.Pending, f.Task(id).Status)
			} else {
				assert.ErrorIs(f, err, fleet.ErrWrongState)
				assert.NoError(f, <-completed)
				assert.Equal(f, fleet.Completed, f.Task(id).Status)
			}
		}
	})
}

func TestProgress(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {expect: 3m}}")
		f.Add("t")
		c := f.Claim("main")
		assert.EqualValues(f, 180, f.Task("t").StandingSeconds)
		for _, row := range []struct {
			report   heartbeat.Progress
			advances bool
		}{
			{heartbeat.Progress{Step: "read"}, true},
			{heartbeat.Progress{Step: "read"}, false},
			{heartbeat.Progress{Step: "read", Checkpoint: "page 1"}, true},
			{heartbeat.Progress{Checkpoint: "page 1"}, false},
			{heartbeat.Progress{Checkpoint: "page 2"}, true},
			{heartbeat.Progress{Expect: time.Hour}, false},
		} {
			f.Store.Advance(time.Second)
			f.OK(c.Progress(f.Ctx, row.report))
			assert.Equal(f, row.advances, f.Task("t").StepStartedAt.Equal(f.Store.Now()), "%+v", row.report)
			assert.WithinDuration(f, f.Store.Now(), f.Task("t").ActiveAt, 0)
		}
		assert.EqualValues(f, 3600, f.Task("t").DeclaredSeconds)
		assert.WithinDuration(f, f.Store.Now(), f.Task("t").DeclaredAt, 0)

		f.OK(c.Release(f.Ctx))
		next := f.Claim("ops", heartbeat.WithExpect(time.Minute))
		assert.Equal(f, []any{"read", "page 2", 0}, []any{next.Step, next.Checkpoint, next.Attempts})
		assert.EqualValues(f, 60, f.Task("t").StandingSeconds)
	})
}

func TestErrorsUseAttemptsAndWaitLongerEachTime(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("policy: {max_attempts: 4}")
		f.Add("t")
		for i, delay := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second} {
			f.OK(f.Claim("main").Fail(f.Ctx, errBoom))
			assert.Equal(f, i+1, f.Task("t").Attempts)
			f.Store.Advance(delay - time.Nanosecond)
			f.NothingFor("main")
			f.Store.Advance(time.Nanosecond)
		}
		f.OK(f.Claim("main").Fail(f.Ctx, errBoom))
		task := f.Task("t")
		assert.Equal(f, []any{fleet.Failed, 4, "boom"}, []any{task.Status, task.Attempts, task.ErrorMessage})
		assert.Equal(f, []string{"TASK_EXHAUSTED/t"}, f.Problems())
		assert.Empty(f, f.Member("main").Cooldowns, "one bad task says nothing about the agent")
		f.Store.Advance(time.Hour)
		f.NothingFor("main")
	})
}

func TestAPermanentErrorEndsTheTaskAtOnce(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("t")
	long := errors.New(strings.Repeat("é", limits.MaxError))
	f.OK(f.Claim("main").Fail(f.Ctx, fmt.Errorf("drafting: %w", heartbeat.Permanent(long))))
	task := f.Task("t")
	assert.Equal(t, fleet.Failed, task.Status)
	assert.Regexp(t, `^drafting: é+…é+$`, task.ErrorMessage)
	assert.LessOrEqual(t, len(task.ErrorMessage), limits.MaxError)
	assert.Equal(t, []string{"TASK_EXHAUSTED/t"}, f.Problems())
	assert.Contains(t, f.Events(fleet.CodeTaskExhausted)[0].Detail, "failed for good, with: drafting: é")
}

func TestOnlyAnActiveAgentClaimsButEveryPollCounts(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("1", "2", "3", "4")
	busy := f.Agent("main")
	for _, mode := range []fleet.Mode{fleet.Draining, fleet.Paused, fleet.Retired} {
		fleettest.Must(busy.Claim(f.Ctx))
		f.OK(f.Op.SetMode(f.Ctx, "main", mode))
		_, err := busy.Claim(f.Ctx)
		assert.ErrorIs(t, err, fleet.ErrNoTask)
		assert.ErrorContains(t, err, "main is "+string(mode))

		f.Store.Advance(time.Minute)
		f.NothingFor("main")
		assert.WithinDuration(t, f.Store.Now(), f.Member("main").Functional, 0)
		f.OK(f.Op.SetMode(f.Ctx, "main", fleet.Active))
	}
}

func TestAnotherProgramsTaskIsClaimedWithinFiveSeconds(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.NothingFor("main")
		f.Write(driver.Change{Kind: driver.Task, Key: "t",
			Set: driver.Props{driver.Status: driver.Pending, driver.AssignedTo: "main", driver.Priority: "whenever"}})
		c, err := f.Agent("main").Claim(f.Ctx, heartbeat.WithWait(5*time.Second))
		require.NoError(f, err)
		assert.Equal(f, "t", c.ID)

		start := time.Now()
		_, err = f.Agent("main").Claim(f.Ctx, heartbeat.WithWait(3*time.Second))
		assert.ErrorIs(f, err, fleet.ErrNoTask)
		assert.Equal(f, 3*time.Second, time.Since(start))
	})
}

func TestABusyAgentDoesNotPutOffTheScanForOtherProgramsTasks(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("main")
		f.NothingFor("main") // scans
		f.Add("a", "b")
		f.Write(driver.Change{Kind: driver.Task, Key: "urgent", Set: driver.Props{
			driver.Status: driver.Pending, driver.Priority: "critical", driver.Description: "x",
		}})
		time.Sleep(3900 * time.Millisecond)
		assert.Equal(f, "a", fleettest.Must(agent.Claim(f.Ctx)).ID)
		time.Sleep(100 * time.Millisecond)
		assert.Equal(f, "urgent", fleettest.Must(agent.Claim(f.Ctx)).ID)
	})
}

func TestABusyAgentFindsARetryThatHasJustFallenDue(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("main")
		f.Add("a", "b")
		f.OK(f.Claim("main").Fail(f.Ctx, errBoom))
		time.Sleep(500 * time.Millisecond)
		assert.Equal(f, "b", fleettest.Must(agent.Claim(f.Ctx)).ID)
		time.Sleep(500 * time.Millisecond)
		c, err := agent.Claim(f.Ctx)
		require.NoError(f, err)
		assert.Equal(f, "a", c.ID)
	})
}

func TestWhatEachVerbCosts(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("main")
		f.NothingFor("main") // registers it
		f.Add("a", "b")
		f.Store.Calls()

		c := fleettest.Must(agent.Claim(f.Ctx))
		assert.Equal(f, fleettest.Calls{Loads: 1, Takes: 1}, f.Store.Calls())
		f.OK(c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: "half"}))
		assert.Equal(f, fleettest.Calls{Commits: 1}, f.Store.Calls())
		f.OK(c.Complete(f.Ctx, "done"))
		assert.Equal(f, fleettest.Calls{Commits: 1}, f.Store.Calls())
		fleettest.Must(agent.Claim(f.Ctx))
		assert.Equal(f, fleettest.Calls{Takes: 1}, f.Store.Calls(), "a busy agent does not read")
	})
}

func TestAnIdleAgentWritesOnceInABeatInterval(t *testing.T) {
	f := fleettest.Stopped(t)
	f.NothingFor("main")
	stamps := 0
	for range 60 {
		f.Store.Advance(time.Second)
		f.NothingFor("ops") // any one poller's look for other programs' tasks serves the whole fleet
		f.Store.Calls()
		f.NothingFor("main")
		calls := f.Store.Calls()
		assert.Equal(t, 1, calls.Loads)
		stamps += calls.Commits + calls.Takes
	}
	assert.Equal(t, 2, stamps)
	assert.WithinDuration(t, f.Store.Now(), f.Member("main").Functional, 0)
}

func TestBadInputIsRefusedBeforeTheStoreIsAsked(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Add("t")
	c, main := f.Claim("main"), f.Agent("main")
	f.Store.Calls()
	errs := []error{
		c.Progress(f.Ctx, heartbeat.Progress{Step: strings.Repeat("x", limits.MaxStep+1)}),
		c.Progress(f.Ctx, heartbeat.Progress{Checkpoint: strings.Repeat("x", limits.MaxCheckpoint+1)}),
		c.Progress(f.Ctx, heartbeat.Progress{Expect: -1}),
		c.Complete(f.Ctx, strings.Repeat("x", limits.MaxText+1)),
		c.Fail(f.Ctx, &heartbeat.Failure{Reason: "tired"}),
		c.Fail(f.Ctx, &heartbeat.Failure{RetryAfter: -time.Second}),
		c.Fail(f.Ctx, &heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: -1}),
		errorOf(main.Claim(f.Ctx, heartbeat.WithClaimID("a\nb"))),
		errorOf(main.PickModel(f.Ctx, "huge")),
		errorOf(main.StartRun(f.Ctx, "", 0)),
		errorOf(main.StartRun(f.Ctx, "p", -1)),
		errorOf(main.CompleteRun(f.Ctx, "p", fleet.Pending)),
		errorOf(heartbeat.Resume(f.Ctx, f.DB, "", 1)),
		errorOf(heartbeat.NewWriter(f.DB, nil)),
		errorOf(heartbeat.NewWriter(f.DB, []string{"main", "a,b"})),
	}
	for _, bad := range []*heartbeat.Agent{
		f.Agent(""), f.Agent("any"), f.Agent(" main"), f.Agent("main", heartbeat.WithTier("huge")),
		f.Agent("main", heartbeat.WithExpect(-1)),
	} {
		_, _, noRole := bad.RoleContext(f.Ctx, "main")
		errs = append(errs, noRole, bad.Beat(f.Ctx), bad.MarkRead(f.Ctx), bad.Work(f.Ctx, echo), bad.Run(f.Ctx, "p", 0, nil),
			errorOf(bad.Claim(f.Ctx)), errorOf(bad.Inbox(f.Ctx)), errorOf(bad.PickModel(f.Ctx, "simple")))
	}
	for i, err := range errs {
		assert.ErrorIs(t, err, fleet.ErrInvalid, "case %d", i)
	}
	assert.Zero(t, f.Store.Calls())
	assert.ErrorIs(t, errorOf(heartbeat.Resume(f.Ctx, f.DB, "unknown", 1)), fleet.ErrNotFound)
}

func errorOf[T any](_ T, err error) error { return err }

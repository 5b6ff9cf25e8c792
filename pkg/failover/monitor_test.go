package failover_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// strand leaves main dead with a task, beside a live ops, and returns the events that are due.
func strand(f *fleettest.Fleet) []string {
	f.Start("main", "ops")
	f.Hold("of-main", "main")
	f.Wait(3*time.Minute, "ops")
	return []string{"TASK_ORPHAN of-main action critical", "AGENT_DEAD main opened critical", "FAILOVER main opened warning"}
}

// requireRescuedOnce looks at what strand left.
func requireRescuedOnce(f *fleettest.Fleet, events []string) {
	f.Helper()
	require.ElementsMatch(f, events, f.EventLog())
	require.Equal(f, 1, f.Task("of-main").Attempts)
	require.EqualValues(f, 2, f.Task("of-main").Token)
	require.EqualValues(f, 1, f.Role("main").Epoch)
	require.Len(f, f.Dump(driver.Failover), 1)
	require.Len(f, f.Dump(driver.Notification), 2)
}

func touchesATask(commit driver.Commit) bool {
	return slices.ContainsFunc(commit.Changes, func(c driver.Change) bool { return c.Kind == driver.Task })
}

func TestMonitorsThatDecideTogetherActOnce(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		const monitors = 3
		events := strand(f)
		var decided, done sync.WaitGroup
		decided.Add(monitors)
		reported := make([][]string, monitors)
		for i := range monitors {
			arrive := sync.OnceFunc(decided.Done)
			m := f.Monitor(f.Through(func(commit driver.Commit) error {
				if touchesATask(commit) {
					arrive()
					decided.Wait()
				}
				return nil
			}), failover.MonitorOptions{})
			done.Go(func() {
				defer arrive()
				report, err := m.Pass(f.Ctx)
				assert.NoError(f, err)
				reported[i] = fleettest.Headlines(report.Events)
			})
		}
		done.Wait()
		assert.ElementsMatch(f, events, slices.Concat(reported...))
		requireRescuedOnce(f, events)
	})
}

func TestAMonitorKilledAtAnyCommitLeavesNothingHalfDone(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		events := strand(f)
		// Each monitor makes one write besides its record of the pass, and dies. So some monitor dies at every point.
		deaths := 0
		for ; ; deaths++ {
			require.Less(f, deaths, 20, "the passes get nowhere")
			commits := 0
			_, err := f.Monitor(f.Through(func(driver.Commit) error {
				if commits++; commits > min(deaths, 2) {
					return fleet.ErrUnavailable
				}
				return nil
			}), failover.MonitorOptions{}).Pass(f.Ctx)
			log := f.EventLog()
			assert.Equal(f, slices.Contains(log, events[0]), f.Task("of-main").Status == fleet.Pending)
			assert.Equal(f, slices.Contains(log, events[1]), f.Dump(driver.Agent)["agent/main"][driver.Status] == "dead")
			assert.Equal(f, slices.Contains(log, events[2]), f.Role("main").Holder == "ops")
			assert.Equal(f, slices.Contains(log, events[2]), len(f.Dump(driver.Failover, driver.Notification)) > 0)
			if err == nil {
				break
			}
		}
		assert.Greater(f, deaths, len(events))
		requireRescuedOnce(f, events)
	})
}

func TestACompletionRacingAReleaseHasOneWinner(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {hal: {timeout_seconds: 1}}")
		f.Start("hal")
		for round := range 8 {
			id := fmt.Sprint("t", round)
			claim := f.Hold(id, "hal")
			f.Wait(2 * time.Second)
			var completion error
			var owner sync.WaitGroup
			complete := func() { completion = claim.Complete(f.Ctx, "done") }
			// The first round lets the owner win and the second the monitor. The rest are real races.
			events := f.PassWith(f.Monitor(f.Through(func(commit driver.Commit) error {
				if touchesATask(commit) && round == 0 {
					complete()
				} else if touchesATask(commit) && round > 1 {
					owner.Go(complete)
				}
				return nil
			}), failover.MonitorOptions{}))
			if owner.Wait(); round == 1 {
				complete()
			}

			task := f.Task(id)
			if completion == nil {
				assert.NotEqual(f, 1, round)
				assert.Empty(f, events)
				assert.Equal(f, []any{fleet.Completed, "done", 0}, []any{task.Status, task.Results, task.Attempts})
				continue
			}
			require.ErrorIs(f, completion, fleet.ErrClaimLost)
			assert.NotZero(f, round)
			assert.Len(f, events, 1)
			assert.Equal(f, []any{fleet.Pending, "", 1}, []any{task.Status, task.Results, task.Attempts})
			_, err := f.Op.ChangeTask(f.Ctx, failover.Cancel, id)
			f.OK(err)
		}
	})
}

func TestOldVerdictsAreNotApplied(t *testing.T) {
	for name, meanwhile := range map[string]func(f *fleettest.Fleet){
		"the monitor was frozen": func(f *fleettest.Fleet) { f.Wait(time.Minute) },
		"the agent has beaten":   func(f *fleettest.Fleet) { f.Wait(fleettest.Instant, "main") },
	} {
		t.Run(name, func(t *testing.T) {
			f := fleettest.Stopped(t)
			strand(f)
			once := sync.OnceFunc(func() { meanwhile(f) })
			f.PassWith(f.Monitor(f.Through(func(commit driver.Commit) error {
				if touchesATask(commit) {
					once()
				}
				return nil
			}), failover.MonitorOptions{}))
			assert.Empty(t, f.EventLog())
			assert.Equal(t, fleet.InProgress, f.Task("of-main").Status)
		})
	}
}

func TestWritesThatTheStoreRefusesDoNotStopThePass(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("hal")
	for i := range 4 {
		f.Hold(fmt.Sprint("t", i), "hal")
	}
	f.Wait(3 * time.Minute)
	refusal := errors.New("a constraint of the user's own")
	report, err := f.Monitor(f.Through(func(commit driver.Commit) error {
		if touchesATask(commit) {
			return refusal
		}
		return nil
	}), failover.MonitorOptions{}).Pass(t.Context())
	require.ErrorIs(t, err, refusal)
	assert.Equal(t, []string{"AGENT_DEAD hal opened critical"}, fleettest.Headlines(report.Events))
}

func TestRunReturnsOnlyAFirstPassThatIsMisconfigured(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		f, trouble := fleettest.Stopped(t), fleet.ErrMisconfigured
		ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
		defer cancel()
		var passes []error
		m, err := failover.NewMonitor(f.Through(func(driver.Commit) error { return trouble }), failover.MonitorOptions{
			Logger: slog.New(slog.DiscardHandler),
			AfterPass: func(_ failover.PassReport, err error) {
				passes = append(passes, err)
				trouble = map[int]error{1: fleet.ErrMisconfigured}[len(passes)]
			},
		})
		f.OK(err)
		require.ErrorIs(t, m.Run(ctx), fleet.ErrMisconfigured)

		trouble = fleet.ErrUnavailable
		require.NoError(t, m.Run(ctx))
		assert.Equal(t, []error{fleet.ErrUnavailable, fleet.ErrMisconfigured, nil, nil}, passes)
	})
}

func TestNewMonitorRefusesBadOptions(t *testing.T) {
	run := func(context.Context) (fleet.Severity, string, error) { return fleet.OK, "", nil }
	for name, options := range map[string]failover.MonitorOptions{
		"a negative interval": {Interval: -1},
		"no name":             {Checks: []failover.CustomCheck{{Run: run}}},
		"nothing to run":      {Checks: []failover.CustomCheck{{Name: "a"}}},
		"one name twice":      {Checks: []failover.CustomCheck{{Name: "a", Run: run}, {Name: "a", Run: run}}},
		"too seldom":          {Checks: []failover.CustomCheck{{Name: "a", Run: run, Interval: time.Hour}}},
	} {
		_, err := failover.NewMonitor(fleettest.Stopped(t).DB, options)
		assert.ErrorIs(t, err, fleet.ErrInvalid, name)
	}
}

// slowly returns a monitor whose every commit takes a time, by both clocks.
func slowly(f *fleettest.Fleet, each time.Duration) *failover.Monitor {
	return f.Monitor(f.Through(func(driver.Commit) error {
		time.Sleep(each)
		f.Wait(each)
		return nil
	}), failover.MonitorOptions{})
}

func TestABacklogOfOtherProgramsTasksDoesNotCrowdOutVerdicts(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		f := fleettest.Stopped(t)
		events := strand(f)
		var backlog []driver.Change
		for i := range 5000 {
			props := driver.Props{driver.Status: driver.Pending, driver.Description: "x"}
			backlog = append(backlog, fleettest.Foreign(driver.Task, fmt.Sprint(i), props))
		}
		f.Write(backlog...)
		f.PassWith(slowly(f, time.Second))
		requireRescuedOnce(f, events)
	})
}

func TestAPassThatIsSlowOnlyAtFirstReadsAgain(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		f := fleettest.Stopped(t)
		events := strand(f)
		slowCommits := 2
		f.PassWith(f.Monitor(f.Through(func(driver.Commit) error {
			if slowCommits--; slowCommits >= 0 {
				time.Sleep(6 * time.Second)
				f.Wait(6 * time.Second)
			}
			return nil
		}), failover.MonitorOptions{}))
		requireRescuedOnce(f, events)
	})
}

func TestAPassThatIsTooSlowToActFails(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		f := fleettest.Stopped(t)
		strand(f)
		_, err := slowly(f, 6*time.Second).Pass(t.Context())
		require.ErrorContains(t, err, "too old to act on")
		assert.Empty(t, f.EventLog())
	})
}

package failover_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// strand leaves main dead with a task, beside a live ops, and returns the events that are due.
func (r *rig) strand() []string {
	r.start("main", "ops")
	r.hold("of-main", "main")
	r.wait(3*time.Minute, "ops")
	return []string{"TASK_ORPHAN of-main action critical", "AGENT_DEAD main opened critical", "FAILOVER main opened warning"}
}

// requireRescuedOnce looks at what strand left.
func (r *rig) requireRescuedOnce(events []string) {
	r.Helper()
	require.ElementsMatch(r, events, r.log())
	require.Equal(r, 1, r.task("of-main").Attempts)
	require.EqualValues(r, 2, r.task("of-main").Token)
	require.EqualValues(r, 1, r.role("main").Epoch)
	require.Len(r, r.dump(driver.Failover), 1)
	require.Len(r, r.dump(driver.Notification), 2)
}

func touchesATask(commit driver.Commit) bool {
	return slices.ContainsFunc(commit.Changes, func(c driver.Change) bool { return c.Kind == driver.Task })
}

func TestMonitorsThatDecideTogetherActOnce(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		const monitors = 3
		events := r.strand()
		var decided, done sync.WaitGroup
		decided.Add(monitors)
		reported := make([][]string, monitors)
		for i := range monitors {
			arrive := sync.OnceFunc(decided.Done)
			m := r.monitor(r.through(func(commit driver.Commit) error {
				if touchesATask(commit) {
					arrive()
					decided.Wait()
				}
				return nil
			}), failover.MonitorOptions{})
			done.Go(func() {
				defer arrive()
				report, err := m.Pass(r.Context())
				assert.NoError(r, err)
				reported[i] = headlines(report.Events)
			})
		}
		done.Wait()
		assert.ElementsMatch(r, events, slices.Concat(reported...))
		r.requireRescuedOnce(events)
	})
}

func TestAMonitorKilledAtAnyCommitLeavesNothingHalfDone(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		events := r.strand()
		// Each monitor makes one write besides its record of the pass, and dies. So some monitor dies at every point.
		deaths := 0
		for ; ; deaths++ {
			require.Less(r, deaths, 20, "the passes get nowhere")
			commits := 0
			_, err := r.monitor(r.through(func(driver.Commit) error {
				if commits++; commits > min(deaths, 2) {
					return fleet.ErrUnavailable
				}
				return nil
			}), failover.MonitorOptions{}).Pass(r.Context())
			log := r.log()
			assert.Equal(r, slices.Contains(log, events[0]), r.task("of-main").Status == fleet.Pending)
			assert.Equal(r, slices.Contains(log, events[1]), r.dump(driver.Agent)["agent/main"][driver.Status] == "dead")
			assert.Equal(r, slices.Contains(log, events[2]), r.role("main").Holder == "ops")
			assert.Equal(r, slices.Contains(log, events[2]), len(r.dump(driver.Failover, driver.Notification)) > 0)
			if err == nil {
				break
			}
		}
		assert.Greater(r, deaths, len(events))
		r.requireRescuedOnce(events)
	})
}

func TestACompletionRacingAReleaseHasOneWinner(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		r.apply("agents: {hal: {timeout_seconds: 1}}")
		r.start("hal")
		for round := range 8 {
			id := fmt.Sprint("t", round)
			claim := r.hold(id, "hal")
			r.wait(2 * time.Second)
			var completion error
			var owner sync.WaitGroup
			complete := func() { completion = claim.Complete(r.Context(), "done") }
			// The first round lets the owner win and the second the monitor. The rest are real races.
			events := r.passWith(r.monitor(r.through(func(commit driver.Commit) error {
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

			task := r.task(id)
			if completion == nil {
				assert.NotEqual(r, 1, round)
				assert.Empty(r, events)
				assert.Equal(r, []any{fleet.Completed, "done", 0}, []any{task.Status, task.Results, task.Attempts})
				continue
			}
			require.ErrorIs(r, completion, fleet.ErrClaimLost)
			assert.NotZero(r, round)
			assert.Len(r, events, 1)
			assert.Equal(r, []any{fleet.Pending, "", 1}, []any{task.Status, task.Results, task.Attempts})
			_, err := r.operator.ChangeTask(r.Context(), failover.Cancel, id)
			r.ok(err)
		}
	})
}

func TestOldVerdictsAreNotApplied(t *testing.T) {
	for name, meanwhile := range map[string]func(r *rig){
		"the monitor was frozen": func(r *rig) { r.wait(time.Minute) },
		"the agent has beaten":   func(r *rig) { r.wait(instant, "main") },
	} {
		t.Run(name, func(t *testing.T) {
			r := rigInMemory(t)
			r.strand()
			once := sync.OnceFunc(func() { meanwhile(r) })
			r.passWith(r.monitor(r.through(func(commit driver.Commit) error {
				if touchesATask(commit) {
					once()
				}
				return nil
			}), failover.MonitorOptions{}))
			assert.Empty(t, r.log())
			assert.Equal(t, fleet.InProgress, r.task("of-main").Status)
		})
	}
}

func TestWritesThatTheStoreRefusesDoNotStopThePass(t *testing.T) {
	r := rigInMemory(t)
	r.start("hal")
	for i := range 4 {
		r.hold(fmt.Sprint("t", i), "hal")
	}
	r.wait(3 * time.Minute)
	refusal := errors.New("a constraint of the user's own")
	report, err := r.monitor(r.through(func(commit driver.Commit) error {
		if touchesATask(commit) {
			return refusal
		}
		return nil
	}), failover.MonitorOptions{}).Pass(t.Context())
	require.ErrorIs(t, err, refusal)
	assert.Equal(t, []string{"AGENT_DEAD hal opened critical"}, headlines(report.Events))
}

func TestRunReturnsOnlyAFirstPassThatIsMisconfigured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, trouble := rigInMemory(t), fleet.ErrMisconfigured
		ctx, cancel := context.WithTimeout(t.Context(), 3500*time.Millisecond)
		defer cancel()
		var passes []error
		m, err := failover.NewMonitor(r.through(func(driver.Commit) error { return trouble }), failover.MonitorOptions{
			Logger: discardLog,
			AfterPass: func(_ failover.PassReport, err error) {
				passes = append(passes, err)
				trouble = map[int]error{1: fleet.ErrMisconfigured}[len(passes)]
			},
		})
		r.ok(err)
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
		_, err := failover.NewMonitor(rigInMemory(t).db, options)
		assert.ErrorIs(t, err, fleet.ErrInvalid, name)
	}
}

// slowly returns a monitor whose every commit takes a time, by both clocks.
func (r *rig) slowly(each time.Duration) *failover.Monitor {
	return r.monitor(r.through(func(driver.Commit) error {
		time.Sleep(each)
		r.wait(each)
		return nil
	}), failover.MonitorOptions{})
}

func TestABacklogOfOtherProgramsTasksDoesNotCrowdOutVerdicts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigInMemory(t)
		events := r.strand()
		var backlog []driver.Change
		for i := range 5000 {
			backlog = append(backlog, foreignRecord(driver.Task, fmt.Sprint(i), driver.Props{driver.Status: driver.Pending}))
		}
		r.write(backlog...)
		r.passWith(r.slowly(time.Second))
		r.requireRescuedOnce(events)
	})
}

func TestAPassThatIsSlowOnlyAtFirstReadsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigInMemory(t)
		events := r.strand()
		slowCommits := 2
		r.passWith(r.monitor(r.through(func(driver.Commit) error {
			if slowCommits--; slowCommits >= 0 {
				time.Sleep(6 * time.Second)
				r.wait(6 * time.Second)
			}
			return nil
		}), failover.MonitorOptions{}))
		r.requireRescuedOnce(events)
	})
}

func TestAPassThatIsTooSlowToActFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rigInMemory(t)
		r.strand()
		_, err := r.slowly(6 * time.Second).Pass(t.Context())
		require.ErrorContains(t, err, "too old to act on")
		assert.Empty(t, r.log())
	})
}

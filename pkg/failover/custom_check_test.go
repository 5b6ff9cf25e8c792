package failover_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// checking returns a monitor with one custom check, "disk".
func (r *rig) checking(run func() (fleet.Severity, error)) *failover.Monitor {
	return r.monitor(r.db, failover.MonitorOptions{Checks: []failover.CustomCheck{{
		Name: "disk",
		Run: func(context.Context) (fleet.Severity, string, error) {
			severity, err := run()
			return severity, "nearly full", err
		},
	}}})
}

func (r *rig) tasksForOps() []fleet.Task {
	tasks, err := r.operator.Tasks(r.Context(), failover.TaskFilter{AssignedTo: "ops"})
	r.ok(err)
	return tasks
}

func TestACustomCheckOpensChangesAndResolvesOneProblem(t *testing.T) {
	r := rigInMemory(t)
	for _, severity := range []fleet.Severity{fleet.OK, fleet.Warning, fleet.Warning, fleet.Critical, "nonsense", fleet.OK} {
		r.passWith(r.checking(func() (fleet.Severity, error) { return severity, nil }))
	}
	assert.Equal(t, []string{"CHECK disk opened warning", "CHECK disk changed critical", "CHECK disk resolved critical"}, r.log())
}

func TestACheckThatNobodyRunsIsForgotten(t *testing.T) {
	r := rigInMemory(t)
	r.passWith(r.checking(func() (fleet.Severity, error) { return fleet.Warning, nil }))
	r.passesAfter(65*time.Minute, nil, "CHECK disk resolved warning")
}

func TestABrokenCheckDoesNotStopThePass(t *testing.T) {
	for text, breakDown := range map[string]func(ended <-chan struct{}) error{
		"no such mount":             func(<-chan struct{}) error { return errors.New("no such mount") },
		"panic: boom\n\ngoroutine":  func(<-chan struct{}) error { panic("boom") },
		"nil pointer dereference":   func(<-chan struct{}) error { return (*fs.PathError)(nil) },
		"ended its goroutine":       func(<-chan struct{}) error { runtime.Goexit(); return nil },
		"did not finish within 10s": func(ended <-chan struct{}) error { <-ended; return nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			r := rigInMemory(t)
			events := append(r.strand(), "HEALTH_CHECK_FAILED disk opened critical")
			m := r.checking(func() (fleet.Severity, error) { return fleet.OK, breakDown(t.Context().Done()) })
			assert.ElementsMatch(t, events, r.passWith(m), text)
			assert.Empty(t, r.passWith(m), text)
			require.Len(t, r.tasksForOps(), 1, text)
			assert.Contains(t, r.tasksForOps()[0].Description, `the check "disk" is broken`)
			assert.Contains(t, r.tasksForOps()[0].Description, text)
		})
	}
}

func TestACheckThatBreaksAgainHasOneOpenTask(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		breakAndMend := func() {
			assert.Equal(r, []string{"HEALTH_CHECK_FAILED disk opened critical"}, r.passWith(r.checking(func() (fleet.Severity, error) { return "", assert.AnError })))
			assert.Equal(r, []string{"HEALTH_CHECK_FAILED disk resolved critical"}, r.passWith(r.checking(func() (fleet.Severity, error) { return "", nil })))
		}
		breakAndMend()
		breakAndMend()
		require.Len(r, r.tasksForOps(), 1)
		_, err := r.operator.ChangeTask(r.Context(), failover.Cancel, r.tasksForOps()[0].ID)
		r.ok(err)
		breakAndMend()
		assert.Len(r, r.tasksForOps(), 2)
	})
}

func TestAHungCheckNeitherDelaysPassesNorPilesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		passes := 0
		m, err := failover.NewMonitor(rigInMemory(t).db, failover.MonitorOptions{
			Logger: discardLog, AfterPass: func(failover.PassReport, error) { passes++ },
			Checks: []failover.CustomCheck{{Name: "disk", Run: func(context.Context) (fleet.Severity, string, error) {
				calls.Add(1)
				<-t.Context().Done()
				return fleet.OK, "", nil
			}}},
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute-instant)
		defer cancel()
		require.NoError(t, m.Run(ctx))
		assert.Equal(t, 60, passes)
		assert.EqualValues(t, 1, calls.Load())
	})
}

package failover_test

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// checking returns a monitor with one custom check, "disk".
func checking(f *fleettest.Fleet, run func() (fleet.Severity, error)) *failover.Monitor {
	return f.Monitor(f.DB, failover.MonitorOptions{Checks: []failover.CustomCheck{{
		Name: "disk",
		Run: func(context.Context) (fleet.Severity, string, error) {
			severity, err := run()
			return severity, "nearly full", err
		},
	}}})
}

func tasksForOps(f *fleettest.Fleet) []fleet.Task {
	tasks, err := f.Op.Tasks(f.Ctx, failover.TaskFilter{AssignedTo: "ops"})
	f.OK(err)
	return tasks
}

func TestACustomCheckOpensChangesAndResolvesOneProblem(t *testing.T) {
	f := fleettest.Stopped(t)
	for _, severity := range []fleet.Severity{fleet.OK, fleet.Warning, fleet.Warning, fleet.Critical, "nonsense", fleet.OK} {
		f.PassWith(checking(f, func() (fleet.Severity, error) { return severity, nil }))
	}
	assert.Equal(t, []string{"CHECK disk opened warning", "CHECK disk changed critical", "CHECK disk resolved critical"},
		f.EventLog())
}

func TestACheckThatNobodyRunsIsForgotten(t *testing.T) {
	f := fleettest.Stopped(t)
	f.PassWith(checking(f, func() (fleet.Severity, error) { return fleet.Warning, nil }))
	f.PassesAfter(65*time.Minute, nil, "CHECK disk resolved warning")
}

func TestABrokenCheckDoesNotStopThePass(t *testing.T) {
	for text, breakDown := range map[string]func(ended <-chan struct{}) error{
		"no such mount":             func(<-chan struct{}) error { return errors.New("no such mount") },
		"panic: boom\n\ngoroutine":  func(<-chan struct{}) error { panic("boom") },
		"nil pointer dereference":   func(<-chan struct{}) error { return (*fs.PathError)(nil) },
		"ended its goroutine":       func(<-chan struct{}) error { runtime.Goexit(); return nil },
		"did not finish within 10s": func(ended <-chan struct{}) error { <-ended; return nil },
	} {
		faketime.Test(t, func(t *testing.T) {
			f := fleettest.Stopped(t)
			events := append(strand(f), "HEALTH_CHECK_FAILED disk opened critical")
			m := checking(f, func() (fleet.Severity, error) { return fleet.OK, breakDown(t.Context().Done()) })
			assert.ElementsMatch(t, events, f.PassWith(m), text)
			assert.Empty(t, f.PassWith(m), text)
			require.Len(t, tasksForOps(f), 1, text)
			assert.Contains(t, tasksForOps(f)[0].Description, `the check "disk" is broken`)
			assert.Contains(t, tasksForOps(f)[0].Description, text)
		})
	}
}

func TestACheckThatBreaksAgainHasOneOpenTask(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		breakAndMend := func() {
			assert.Equal(f, []string{"HEALTH_CHECK_FAILED disk opened critical"},
				f.PassWith(checking(f, func() (fleet.Severity, error) { return "", assert.AnError })))
			assert.Equal(f, []string{"HEALTH_CHECK_FAILED disk resolved critical"},
				f.PassWith(checking(f, func() (fleet.Severity, error) { return "", nil })))
		}
		breakAndMend()
		breakAndMend()
		require.Len(f, tasksForOps(f), 1)
		_, err := f.Op.ChangeTask(f.Ctx, failover.Cancel, tasksForOps(f)[0].ID)
		f.OK(err)
		breakAndMend()
		assert.Len(f, tasksForOps(f), 2)
	})
}

func TestAHungCheckNeitherDelaysPassesNorPilesUp(t *testing.T) {
	faketime.Test(t, func(t *testing.T) {
		var calls atomic.Int32
		passes := 0
		m, err := failover.NewMonitor(fleettest.Stopped(t).DB, failover.MonitorOptions{
			Logger: slog.New(slog.DiscardHandler), AfterPass: func(failover.PassReport, error) { passes++ },
			Checks: []failover.CustomCheck{{Name: "disk", Run: func(context.Context) (fleet.Severity, string, error) {
				calls.Add(1)
				<-t.Context().Done()
				return fleet.OK, "", nil
			}}},
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute-fleettest.Instant)
		defer cancel()
		require.NoError(t, m.Run(ctx))
		assert.Equal(t, 60, passes)
		assert.EqualValues(t, 1, calls.Load())
	})
}

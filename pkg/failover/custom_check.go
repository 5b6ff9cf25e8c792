package failover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// CustomCheck is a test of the caller's own that a [Monitor] runs.
//
// A severity above [fleet.OK] opens a CHECK problem, with detail. A check that
// returns an error, panics or outlasts its timeout opens HEALTH_CHECK_FAILED
// instead, and gives the agent "ops" one task about it. No check delays a pass.
type CustomCheck struct {
	Name string
	Run  func(ctx context.Context) (severity fleet.Severity, detail string, err error)
	// Timeout defaults to 10 s.
	Timeout time.Duration
	// Interval defaults to the monitor's. It can be at most 30 minutes.
	Interval time.Duration
}

type checkRunner struct {
	CustomCheck
	busy atomic.Bool // an earlier call has not returned, so no more pile up behind it
}

func newCheckRunners(checks []CustomCheck) (runners []*checkRunner, err error) {
	for i, check := range checks {
		switch err := limits.Name("check's name", check.Name); {
		case err != nil:
			return nil, err
		case slices.ContainsFunc(checks[:i], func(c CustomCheck) bool { return c.Name == check.Name }):
			return nil, errs.Invalidf("two checks are named %q; rename one", check.Name)
		case check.Run == nil || check.Timeout < 0 || check.Interval < 0 || check.Interval > 30*time.Minute:
			return nil, errs.Invalidf("the check %q needs something to run, a positive timeout, and an interval of at most 30m",
				check.Name)
		}
		check.Timeout = cmp.Or(check.Timeout, 10*time.Second)
		runners = append(runners, &checkRunner{CustomCheck: check})
	}
	return runners, nil
}

func (c *checkRunner) call(ctx context.Context) plan.CheckResult {
	hung := plan.CheckResult{Err: fmt.Errorf("it did not finish within %s", human.Duration(c.Timeout))}
	if !c.busy.CompareAndSwap(false, true) {
		return hung
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	done := make(chan plan.CheckResult, 1)
	go func() {
		result := plan.CheckResult{Err: errors.New("it ended its goroutine without returning")}
		defer func() {
			if value := recover(); value != nil {
				result.Err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			c.busy.Store(false)
			done <- result
		}()
		result.Severity, result.Detail, result.Err = c.Run(ctx)
		if result.Err != nil {
			result.Err = errors.New(result.Err.Error()) // a nil pointer posing as an error panics here, where that is recovered
		}
	}()
	select {
	case result := <-done:
		if ctx.Err() == nil {
			return result
		}
	case <-ctx.Done():
	}
	return hung
}

func (m *Monitor) repeatCheck(ctx context.Context, c *checkRunner, interval time.Duration) {
	stored := timing.NewFailureLog(m.options.Logger.With("check", c.Name), "a check's result was not stored",
		"a check's results are stored again")
	for {
		_, err := m.runCheck(ctx, c)
		if stored.Note(ctx, err); !timing.Sleep(ctx, cmp.Or(c.Interval, interval)) {
			return
		}
	}
}

func (m *Monitor) runCheck(ctx context.Context, c *checkRunner) (events []fleet.Event, err error) {
	result := c.call(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	err = m.store.UntilSettled(ctx, func() error {
		var found, failed records.Problem
		view, err := m.store.Read(ctx,
			records.One(&found, records.ProblemKey(fleet.CodeCheck, c.Name)),
			records.One(&failed, records.ProblemKey(fleet.CodeHealthCheckFailed, c.Name)))
		if err != nil {
			return err
		}
		var unfinished []records.Task
		if result.Err != nil && !failed.Exists() { // a scan, so only as the problem opens
			if _, err = m.store.Read(ctx, plan.CheckTasks(&unfinished, c.Name)); err != nil {
				return err
			}
		}
		tx := records.NewTx(view)
		plan.Check(tx, c.Name, result, &found, &failed, len(unfinished) > 0)
		events, err = m.commit(ctx, tx)
		return err
	})
	return events, err
}

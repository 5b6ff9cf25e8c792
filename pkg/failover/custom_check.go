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

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/random"
	"github.com/lubdub-go/lubdub/internal/records"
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

const (
	// checkForgotten is how long a check's problem outlives the last monitor that ran the check.
	checkForgotten  = time.Hour + 5*time.Minute
	checkTaskType   = "health_check_failed"
	confirmInterval = time.Minute
)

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
			return nil, errs.Invalidf("the check %q needs something to run, a positive timeout, and an interval of at most 30m", check.Name)
		}
		check.Timeout = cmp.Or(check.Timeout, 10*time.Second)
		runners = append(runners, &checkRunner{CustomCheck: check})
	}
	return runners, nil
}

type checkResult struct {
	severity fleet.Severity
	detail   string
	err      error
}

func (c *checkRunner) call(ctx context.Context) checkResult {
	hung := checkResult{err: fmt.Errorf("it did not finish within %s", human.Duration(c.Timeout))}
	if !c.busy.CompareAndSwap(false, true) {
		return hung
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	done := make(chan checkResult, 1)
	go func() {
		result := checkResult{err: errors.New("it ended its goroutine without returning")}
		defer func() {
			if value := recover(); value != nil {
				result.err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
			}
			c.busy.Store(false)
			done <- result
		}()
		result.severity, result.detail, result.err = c.Run(ctx)
		if result.err != nil {
			result.err = errors.New(result.err.Error()) // a nil pointer posing as an error panics here, where that is recovered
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
	stored := loop.NewFailureLog(m.options.Logger.With("check", c.Name), "a check's result was not stored", "a check's results are stored again")
	for {
		_, err := m.runCheck(ctx, c)
		if stored.Note(ctx, err); !loop.Sleep(ctx, cmp.Or(c.Interval, interval)) {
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
		if result.err != nil && !failed.Exists() { // a scan, so only as the problem opens
			open := driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: []string{driver.Pending, driver.InProgress}}
			if _, err = m.store.Read(ctx, records.Where(&unfinished, open, driver.Is("type", checkTaskType), driver.Is("delegated_by", checkAuthor(c.Name)))); err != nil {
				return err
			}
		}
		tx := records.NewTx(view)
		planCheck(tx, c.Name, result, &found, &failed, len(unfinished) > 0)
		events, err = m.commit(ctx, tx)
		return err
	})
	return events, err
}

func checkAuthor(name string) string { return "check:" + name }

// planCheck turns a check's result into its two problems. A broken check says nothing about what it last found.
func planCheck(tx *records.Tx, name string, result checkResult, found, failed *records.Problem, hasTask bool) {
	confirm := func(problem *records.Problem, code fleet.Code, severity fleet.Severity, detail string) {
		tx.Raise(problem, records.Finding{Code: code, Severity: severity, Subject: name, Detail: detail})
		if tx.Now.Sub(problem.SeenAt) > confirmInterval {
			problem.SeenAt = tx.Now
			tx.Save(problem)
		}
	}
	if result.err != nil {
		if !failed.Exists() && !hasTask {
			tx.AddTask(fleet.Task{
				ID: random.ID(), Type: checkTaskType, AssignedTo: policy.OpsAgent, Priority: fleet.PriorityCritical, DelegatedBy: checkAuthor(name),
				Description: limits.Cut(fmt.Sprintf("%s: the check %q is broken: %v", fleet.CodeHealthCheckFailed, name, result.err), limits.MaxError),
			})
		}
		confirm(failed, fleet.CodeHealthCheckFailed, fleet.Critical, "the check is broken: "+result.err.Error())
		return
	}
	tx.Resolve(failed, "the check runs again")
	switch severity := cmp.Or(result.severity, fleet.OK); {
	case severity == fleet.OK:
		tx.Resolve(found, "the check passes")
	case severity.AtLeast(fleet.Critical):
		confirm(found, fleet.CodeCheck, fleet.Critical, cmp.Or(result.detail, "the check reports trouble"))
	default:
		confirm(found, fleet.CodeCheck, severity, cmp.Or(result.detail, "the check reports trouble"))
	}
}

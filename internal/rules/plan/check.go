package plan

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// checkForgotten is how long a check's problem outlives the last monitor that ran the check.
	checkForgotten  = time.Hour + 5*time.Minute
	checkTaskType   = "health_check_failed"
	confirmInterval = time.Minute
)

// CheckResult is what a custom check found, or why it is broken.
type CheckResult struct {
	Severity fleet.Severity
	Detail   string
	Err      error
}

// CheckTasks reads the unfinished tasks about a broken check. It is a scan.
func CheckTasks(into *[]records.Task, name string) records.Part {
	open := driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: []string{driver.Pending, driver.InProgress}}
	return records.Where(into, open, driver.Is("type", checkTaskType), driver.Is("delegated_by", checkAuthor(name)))
}

func checkAuthor(name string) string { return records.CheckAuthor + name }

// Check turns a check's result into its two problems. A broken check says nothing about what it last found.
func Check(tx *records.Tx, name string, result CheckResult, found, failed *records.Problem, hasTask bool) {
	confirm := func(problem *records.Problem, code fleet.Code, severity fleet.Severity, detail string) {
		tx.Raise(problem, records.Finding{Code: code, Severity: severity, Subject: name, Detail: detail})
		if tx.Now.Sub(problem.SeenAt) > confirmInterval {
			problem.SeenAt = tx.Now
			tx.Save(problem)
		}
	}
	if result.Err != nil {
		if !failed.Exists() && !hasTask {
			tx.AddTask(fleet.Task{
				ID: random.ID(), Type: checkTaskType, AssignedTo: policy.OpsAgent, Priority: fleet.PriorityCritical,
				DelegatedBy: checkAuthor(name),
				Description: limits.Cut(
					fmt.Sprintf("%s: the check %q is broken: %v", fleet.CodeHealthCheckFailed, name, result.Err),
					limits.MaxError),
			})
		}
		confirm(failed, fleet.CodeHealthCheckFailed, fleet.Critical, "the check is broken: "+result.Err.Error())
		return
	}
	tx.Resolve(failed, "the check runs again")
	switch severity := cmp.Or(result.Severity, fleet.OK); {
	case severity == fleet.OK:
		tx.Resolve(found, "the check passes")
	case severity.AtLeast(fleet.Critical):
		confirm(found, fleet.CodeCheck, fleet.Critical, cmp.Or(result.Detail, "the check reports trouble"))
	default:
		confirm(found, fleet.CodeCheck, severity, cmp.Or(result.Detail, "the check reports trouble"))
	}
}

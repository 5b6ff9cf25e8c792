package records

import (
	"cmp"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Over tells one who waits for a task whether it has ended, and how it failed if it did.
func Over(task fleet.Task, frozen bool) (over bool, failure error) {
	switch {
	case task.Status == fleet.Cancelled:
		return true, errs.New(fleet.ErrCancelled, "task %s was cancelled", task.ID)
	case task.Status == fleet.Failed, frozen && task.Status != fleet.Completed:
		return true, errs.New(fleet.ErrTaskFailed, "task %s failed: %s", task.ID, cmp.Or(task.ErrorMessage, string(task.Status)))
	}
	return task.Status == fleet.Completed, nil
}

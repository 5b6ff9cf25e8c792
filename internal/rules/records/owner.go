package records

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// BareTasks reads tasks by their ids, without their texts.
func BareTasks(into *[]Task, ids []string) Part {
	return Some(into, driver.Select{Keys: Keys(ids), Omit: BulkyProps()})
}

// LostWith says why a token no longer holds the task.
func (t *Task) LostWith(token int64) error {
	var why error
	switch {
	case !t.Exists():
		why = fmt.Errorf("task %s no longer exists", t.ID)
	case t.Status == fleet.Cancelled:
		why = fmt.Errorf("%w: %s", fleet.ErrCancelled, t.ID)
	case t.Status == fleet.InProgress:
		why = fmt.Errorf("task %s is held by %s, and not with token %d", t.ID, t.ClaimedBy, token)
	default:
		why = fmt.Errorf("task %s is %s", t.ID, t.Status)
	}
	return errs.New(fleet.ErrClaimLost, "claim lost: %w", why).WithHint("Stop working on it; nothing was changed.")
}

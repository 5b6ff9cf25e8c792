package records

import (
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// FenceRole moves a role's epoch past any that was given out after a backup.
func (tx *Tx) FenceRole(r *Role) {
	r.Epoch += tx.leapSince(r.Since)
	tx.Save(r)
}

// FenceTask does the same for a task's token, which ends its claim.
func (tx *Tx) FenceTask(t *Task) {
	if t.Status == fleet.InProgress {
		tx.Release(t, Ending{Outcome: Returned, Why: "the store was restored from a backup"})
	}
	t.Token += tx.leapSince(t.CreatedAt)
	tx.saveTask(t)
}

// leapSince is more than a counter can have risen since a time: each step is a write that waits for the disk.
func (tx *Tx) leapSince(t time.Time) int64 { return max(tx.Now.Sub(t).Milliseconds(), 0) + 1 }

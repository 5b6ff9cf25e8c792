package records

import "github.com/lubdub-go/lubdub/pkg/fleet"

// FenceRole moves a role's epoch past any that was given out after a backup: each move is a write that waits for the disk.
func (tx *Tx) FenceRole(r *Role) {
	r.Epoch += max(tx.Now.Sub(r.Since).Milliseconds(), 0) + 1
	tx.Save(r)
}

// FenceTokens makes every task that is added from now on start above any token that was given out after a backup.
// A token rises by less than one in a millisecond, so the date in milliseconds is ahead of them all, also
// of those that followed an earlier restore.
func (tx *Tx) FenceTokens() {
	tx.Dispatch.TokenFloor = max(tx.Dispatch.TokenFloor, tx.Now.UnixMilli())
	tx.Save(&tx.Dispatch)
}

// FenceTask raises a task's token as far, which ends its claim. Call it after FenceTokens.
func (tx *Tx) FenceTask(t *Task) {
	if t.Status == fleet.InProgress {
		tx.Release(t, Ending{Outcome: Returned, Why: "the store was restored from a backup"})
	}
	t.Token = max(t.Token+1, tx.Dispatch.TokenFloor)
	tx.saveTask(t)
}

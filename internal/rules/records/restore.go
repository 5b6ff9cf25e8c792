package records

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Fence makes a backup safe to go back to, while programs still hold tokens and epochs that were given out after it.
// Each of those numbers leaps past any that it can have reached. That ends every claim, so held tasks
// go back to their queues; it returns how many did.
func (s Store) Fence(ctx context.Context) (released int, err error) {
	var open []Task
	unfinished := driver.Cond{Field: driver.Status, Op: driver.Unequal, Value: string(fleet.Completed)}
	if _, err := s.Read(ctx, Some(&open, driver.Select{Where: []driver.Cond{unfinished}, Omit: BulkyProps()})); err != nil {
		return 0, err
	}
	// Nothing else uses the copy, so what was read stays true.
	for batch := range slices.Chunk(slices.DeleteFunc(open, func(t Task) bool { return t.IsRun }), refileBatch) {
		err := s.Update(ctx, func(tx *Tx) error {
			for _, task := range batch {
				tx.fenceTask(&task)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		released += len(slices.DeleteFunc(batch, func(t Task) bool { return t.Status != fleet.InProgress }))
	}
	var roles []Role
	return released, s.Update(ctx, func(tx *Tx) error {
		for i := range roles {
			roles[i].Epoch += tx.leapSince(roles[i].Since)
			tx.Save(&roles[i])
		}
		tx.Redispatch()
		return nil
	}, Where(&roles))
}

func (tx *Tx) fenceTask(t *Task) {
	if t.Status == fleet.InProgress {
		tx.Release(t, Ending{Outcome: Returned, Why: "the store was restored from a backup"})
	}
	t.Token += tx.leapSince(t.CreatedAt)
	tx.saveTask(t)
}

// leapSince is more than a counter can have risen since a time: each step is a write that waits for the disk.
func (tx *Tx) leapSince(t time.Time) int64 { return max(tx.Now.Sub(t).Milliseconds(), 0) + 1 }

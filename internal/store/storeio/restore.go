package storeio

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Fence makes a backup safe to go back to, while programs still hold tokens and epochs that were given out after it.
// Each of those numbers leaps past any that it can have reached. That ends every claim, so held tasks
// go back to their queues; it returns how many did.
func (s Store) Fence(ctx context.Context) (released int, err error) {
	if err := s.Update(ctx, func(tx *records.Tx) error { tx.FenceTokens(); return nil }); err != nil {
		return 0, err
	}
	var open []records.Task
	unfinished := driver.Cond{Field: driver.Status, Op: driver.Unequal, Value: string(fleet.Completed)}
	sel := driver.Select{Where: []driver.Cond{unfinished}, Omit: records.BulkyProps()}
	if _, err := s.Read(ctx, records.Some(&open, sel)); err != nil {
		return 0, err
	}
	// Nothing else uses the copy, so what was read stays true.
	for batch := range slices.Chunk(slices.DeleteFunc(open, func(t records.Task) bool { return t.IsRun }), records.RefileBatch) {
		err := s.Update(ctx, func(tx *records.Tx) error {
			for _, task := range batch {
				tx.FenceTask(&task)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		released += len(slices.DeleteFunc(batch, func(t records.Task) bool { return t.Status != fleet.InProgress }))
	}
	var roles []records.Role
	return released, s.Update(ctx, func(tx *records.Tx) error {
		for i := range roles {
			tx.FenceRole(&roles[i])
		}
		tx.Redispatch()
		return nil
	}, records.Where(&roles))
}

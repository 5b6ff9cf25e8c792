package failover

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// tidy does the chores that can wait for the verdicts.
func (m *Monitor) tidy(ctx context.Context, s *plan.Snapshot, report *PassReport) error {
	if s.Policy.ReassignOnFailover {
		if err := m.reassign(ctx, report); err != nil {
			return err
		}
	}
	if err := m.commitAll(ctx, plan.Spells(s), report); err != nil {
		return err
	}
	if s.Now.Sub(m.tidiedAt).Abs() < min(time.Minute, s.Policy.Retention) {
		return nil
	}
	var c plan.Chores
	view, err := m.store.Read(ctx, c.Parts(s)...)
	if err != nil {
		return err
	}
	steps, more := c.Plan(view)
	if !more {
		m.tidiedAt = s.Now
	}
	return cmp.Or(m.commitAll(ctx, steps, report), m.pruneQueues(ctx, view, plan.UnusedQueues(s)))
}

// pruneQueues deletes queues, unless a task has joined or left one meanwhile.
func (m *Monitor) pruneQueues(ctx context.Context, view records.View, unused []records.Queue) error {
	if len(unused) == 0 {
		return nil
	}
	tx := records.NewTx(view)
	for i := range unused {
		queue := &unused[i]
		tx.Delete(queue, &queue.TakenAt, &queue.FiledAt)
	}
	if err := m.store.Commit(ctx, tx); !errors.Is(err, driver.ErrConflict) {
		return err
	}
	return nil
}

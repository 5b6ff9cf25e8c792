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
	return m.commitAll(ctx, plan.StateChanges(s), report)
}

// prune deletes what has outlived the retention, once a minute. It runs even after a pass that could write
// nothing, since a database that is full refuses all but deletions.
func (m *Monitor) prune(ctx context.Context, s *plan.Snapshot, report *PassReport) error {
	if s.Policy == nil || m.options.DryRun || s.Now.Sub(m.prunedAt).Abs() < min(time.Minute, s.Policy.Retention) {
		return nil
	}
	m.prunedAt = s.Now
	var c plan.Chores
	view, err := m.store.Read(ctx, c.Parts(s)...)
	if err != nil {
		return err
	}
	steps, more := c.Plan(view)
	err = cmp.Or(m.commitAll(ctx, steps, report), m.pruneQueues(ctx, view, plan.UnusedQueues(s)))
	if more && err == nil {
		m.prunedAt = time.Time{}
	}
	return err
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

package failover

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/plan"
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
	return m.commitAll(ctx, steps, report)
}

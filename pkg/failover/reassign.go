package failover

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// reassign keeps assigned_to in step with the roles, for claimers that know nothing of them.
func (m *Monitor) reassign(ctx context.Context, report *PassReport) error {
	var roles []records.Role
	if _, err := m.store.Read(ctx, records.Where(&roles)); err != nil { // this pass may have moved one
		return err
	}
	for _, role := range roles {
		holder := role.Current().Holder
		var lent, left []records.Task
		pending := driver.Is(driver.Status, driver.Pending)
		parts := []records.Part{records.Some(&lent, driver.Select{
			Where: []driver.Cond{pending, driver.Is(driver.ReassignedFrom, role.Primary),
				{Field: driver.AssignedTo, Op: driver.Unequal, Value: holder}},
			Limit: plan.Batch, Omit: records.BulkyProps(),
		})}
		if role.Away() {
			parts = append(parts, records.Some(&left, driver.Select{
				Where: []driver.Cond{
					pending, driver.Is(driver.QueueName, role.Primary), {Field: driver.Rank, Op: driver.Present},
					{Field: driver.Order, Op: driver.Present},
					{Field: driver.ReassignedFrom, Op: driver.Absent}, // a task on loan follows its lender's role alone
				},
				Limit: plan.Batch, Omit: records.BulkyProps(),
			}))
		}
		view, err := m.store.Read(ctx, parts...)
		if err != nil {
			return err
		}
		if err := m.commitAll(ctx, plan.Reassign(view, &role, append(lent, left...)), report); err != nil {
			return err
		}
	}
	return nil
}

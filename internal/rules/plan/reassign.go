package plan

import (
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Reassign gives pending tasks to the holder of their role.
func Reassign(view records.View, role *records.Role, tasks []records.Task) (steps []*records.Tx) {
	lender := ""
	if role.Away() {
		lender = role.Primary
	}
	for _, task := range tasks {
		if task.Queue != task.QueueName() {
			continue // another program has reassigned it
		}
		tx := records.NewTx(view)
		tx.Guard(role, &role.Epoch)
		tx.Reassign(&task, role.Current().Holder, lender)
		steps = append(steps, tx)
	}
	return steps
}

func lentTasks(into *[]records.Task) records.Part {
	return records.Some(into, driver.Select{
		Where: []driver.Cond{driver.Is(driver.Status, driver.Pending), {Field: driver.ReassignedFrom, Op: driver.Present}},
		Limit: Batch, Omit: records.BulkyProps(),
	})
}

// planLoan returns a task that was delegated to a standby before the role had moved. It goes
// to the role's queue once that is served, or the standby is no better off, so that it follows the role from then on.
func (p *planner) planLoan(tx *records.Tx, task records.Task) {
	primary, holder := p.fleet.ByName[task.ReassignedFrom], task.ReassignedFrom
	if primary != nil && primary.Role != nil {
		if p.Policy.ReassignOnFailover {
			return // Reassign keeps it with the holder
		}
		holder = primary.Role.Current().Holder
	}
	served := p.fleet.ByName[holder].Unavailable() == ""
	stranded := p.fleet.ByName[task.Queue].Unavailable() != ""
	if (served || stranded) && task.Queue == task.QueueName() {
		tx.Reassign(&task, task.ReassignedFrom, "")
	}
}

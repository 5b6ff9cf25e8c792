package plan

import "github.com/lubdub-go/lubdub/internal/records"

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

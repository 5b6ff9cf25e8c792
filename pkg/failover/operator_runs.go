package failover

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Runs lists the latest 10,000 direct runs of a project, oldest first. An unknown project has none.
func (o *Operator) Runs(ctx context.Context, project string) ([]fleet.Run, error) {
	return o.runs(ctx, project)
}

// FrozenRuns lists a project's runs that are past their timeout and not reset,
// whether a monitor has marked them or not. It changes nothing.
func (o *Operator) FrozenRuns(ctx context.Context, project string) ([]fleet.Run, error) {
	runs, err := o.runs(ctx, project, records.UnfinishedRun())
	return slices.DeleteFunc(runs, func(r fleet.Run) bool { return !r.Overdue }), err
}

func (o *Operator) runs(ctx context.Context, project string, conds ...driver.Cond) ([]fleet.Run, error) {
	if err := limits.Name("project", project); err != nil {
		return nil, err
	}
	var tasks []records.Task
	view, err := o.store.Read(ctx, records.RunsOf(&tasks, project, conds...))
	runs := make([]fleet.Run, len(tasks))
	for i := range tasks {
		runs[i] = view.Run(&tasks[i])
	}
	return runs, err
}

// ResetRuns resets what FrozenRuns lists, and returns those runs.
func (o *Operator) ResetRuns(ctx context.Context, project string) ([]fleet.Run, error) {
	frozen, err := o.FrozenRuns(ctx, project)
	reset := []fleet.Run{}
	for i := 0; err == nil && i < len(frozen); i++ {
		var task records.Task
		var problem records.Problem
		var done []fleet.Run
		err = o.store.Update(ctx, func(tx *records.Tx) error {
			if done = nil; tx.Run(&task).Overdue {
				tx.ResetRun(&task, &problem)
				recordAction(tx, task.ID, "the frozen run of %s in %s was reset", task.ClaimedBy, project)
				done = append(done, tx.Run(&task))
			}
			return nil
		}, records.One(&problem, records.ProblemKey(fleet.CodeTaskTimeout, frozen[i].ID)), records.One(&task, frozen[i].ID))
		if err == nil {
			reset = append(reset, done...)
		}
	}
	return reset, err
}

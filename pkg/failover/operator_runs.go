package failover

import (
	"context"
	"errors"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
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
		var run fleet.Run
		switch run, err = o.ResetRun(ctx, frozen[i].ID); {
		case err == nil:
			reset = append(reset, run)
		case errors.Is(err, fleet.ErrWrongState), errors.Is(err, fleet.ErrNotFound): // somebody else was quicker
			err = nil
		}
	}
	return reset, err
}

// ResetRun resets one run that is past its timeout. It fails with [fleet.ErrWrongState] for any other.
func (o *Operator) ResetRun(ctx context.Context, id string) (run fleet.Run, err error) {
	if err := limits.Name("run id", id); err != nil {
		return run, err
	}
	var task records.Task
	var problem records.Problem
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		switch {
		case !task.IsRun:
			return errs.New(fleet.ErrNotFound, "there is no run %q", id).WithHint("Run `lubdub run list` to see the ids.")
		case !tx.Run(&task).Overdue:
			return errs.New(fleet.ErrWrongState, "cannot reset run %s: it is %s, and not past its timeout", id, task.Status)
		}
		if err := o.expected.ofTask(&task.Task); err != nil {
			return err
		}
		tx.ResetRun(&task, &problem)
		recordAction(tx, id, "the frozen run of %s in %s was reset", task.ClaimedBy, task.Project)
		run = tx.Run(&task)
		return nil
	}, records.One(&problem, records.ProblemKey(fleet.CodeTaskTimeout, id)), records.One(&task, id))
	return run, err
}

package failover

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// TaskFilter selects tasks. Empty fields select all.
type TaskFilter struct {
	Status     fleet.TaskStatus
	AssignedTo string // "any" is the pool
	ClaimedBy  string
	Project    string
	// Limit is how many of the newest to take. Zero is no limit.
	Limit int
	// All lets [Operator.ChangeTasks] go on with no other field set.
	All bool
}

func (f TaskFilter) view() views.TaskFilter {
	return views.TaskFilter{Status: f.Status, AssignedTo: f.AssignedTo, ClaimedBy: f.ClaimedBy,
		Project: f.Project, Limit: f.Limit}
}

func (f TaskFilter) selection() (driver.Select, error) {
	where, err := f.view().Conditions()
	return driver.Select{Where: where, OrderBy: driver.CreatedAt, Descending: true, Limit: f.Limit}, err
}

// Tasks lists the newest tasks that match, oldest first.
func (o *Operator) Tasks(ctx context.Context, filter TaskFilter) ([]fleet.Task, error) {
	reader := views.Of(o.store)
	page, err := reader.Tasks(ctx, filter.view(), "")
	for i := 0; i < len(page.Items) && err == nil; i++ {
		page.Items[i], err = reader.Whole(ctx, page.Items[i])
	}
	return page.Items, err
}

func (o *Operator) tasks(ctx context.Context, sel driver.Select) ([]fleet.Task, error) {
	var found []records.Task
	_, err := o.store.Read(ctx, records.Some(&found, sel))
	slices.SortStableFunc(found, func(a, b records.Task) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Order, b.Order))
	})
	tasks := make([]fleet.Task, len(found))
	for i := range found {
		tasks[i] = found[i].Task
	}
	return tasks, err
}

// Task returns one task, with its history.
func (o *Operator) Task(ctx context.Context, id string) (fleet.Task, error) {
	story, err := views.Of(o.store).Task(ctx, id)
	return story.Task, err
}

// Queues returns how many tasks are pending in each queue that has any. The pool is "any".
// Another program's task is counted once a claim or a monitor has adopted it.
func (o *Operator) Queues(ctx context.Context) (pending map[string]int, err error) {
	pending, _, err = views.Of(o.store).Queues(ctx)
	return pending, err
}

// TaskAction is something that an operator does to a task.
type TaskAction string

// The actions.
const (
	Retry   TaskAction = "retry"   // a failed or cancelled task gets a fresh set of attempts
	Release TaskAction = "release" // a held task goes back to its queue, with no attempt used
	Cancel  TaskAction = "cancel"  // a pending, held or failed task ends
)

func (a TaskAction) appliesTo() ([]string, error) {
	switch a {
	case Retry:
		return []string{string(fleet.Failed), string(fleet.Cancelled)}, nil
	case Release:
		return []string{driver.InProgress}, nil
	case Cancel:
		return []string{driver.Pending, driver.InProgress, string(fleet.Failed)}, nil
	}
	return nil, errs.Invalidf("%.64q is not an action on a task; use retry, release or cancel", a)
}

// ChangeTask retries, releases or cancels a task, and returns it. It fails with
// [fleet.ErrWrongState] if the task's status does not allow that.
func (o *Operator) ChangeTask(ctx context.Context, action TaskAction, id string) (fleet.Task, error) {
	return o.changeTask(ctx, action, id, nil)
}

// changeTask, given the task as it was listed, leaves it alone if it has moved on since.
func (o *Operator) changeTask(ctx context.Context, action TaskAction, id string, listed *fleet.Task) (fleet.Task, error) {
	statuses, err := action.appliesTo()
	if err := cmp.Or(err, limits.Name("task id", id)); err != nil {
		return fleet.Task{}, err
	}
	var task records.Task
	var exhausted records.Problem
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		switch {
		case !task.Exists():
			return records.NoSuchTask(id)
		case listed != nil && (task.Token != listed.Token || task.Status != listed.Status):
			return errMovedOn
		case o.expected.ofTask(&task.Task) != nil:
			return o.expected.ofTask(&task.Task)
		case task.IsRun && action != Cancel:
			return errs.New(fleet.ErrWrongState, "cannot %s %s: it is a direct run, which is never queued", action, id).
				WithHint("Complete it, or reset it with `lubdub run reset`.")
		case !slices.Contains(statuses, string(task.Status)):
			return errs.New(fleet.ErrWrongState, "cannot %s task %s: it is %s", action, id, task.Status).
				WithHint("That needs one of: %s.", human.Join(statuses))
		case action == Release:
			tx.ReleaseWithEvent(&task, records.Ending{Outcome: records.Returned, Why: "an operator asked for it"},
				fleet.CodeOperator)
			return nil
		case action == Retry:
			tx.Retry(&task)
		default:
			tx.Cancel(&task)
		}
		recordAction(tx, id, "an operator asked to %s it", action)
		tx.Resolve(&exhausted, "an operator asked to "+string(action)+" it")
		return nil
	}, records.One(&exhausted, records.ProblemKey(fleet.CodeTaskExhausted, id)), records.One(&task, id))
	if err != nil {
		return fleet.Task{}, err
	}
	return task.Task, nil
}

var errMovedOn = errors.New("the task has changed since it was listed")

// ChangeTasks is ChangeTask for every task that matches and allows it, one at
// a time. It returns the ids of those that it changed, even with an error. With
// no status in the filter, a retry takes failed tasks and a cancel leaves them.
// A filter with nothing set is refused, since an unset variable looks the same.
func (o *Operator) ChangeTasks(ctx context.Context, action TaskAction, filter TaskFilter) ([]string, error) {
	changed := []string{}
	statuses, err := action.appliesTo()
	sel, invalid := filter.selection()
	if err := cmp.Or(err, invalid); err != nil {
		return changed, err
	}
	if filter == (TaskFilter{Limit: filter.Limit}) {
		return changed, errs.Invalidf("no filter says which tasks to %s", action).WithHint("Give one, or set all to true.")
	}
	if filter.Status == "" && action != Release {
		statuses = statuses[:len(statuses)-1]
	}
	sel.Where = append(sel.Where, driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: statuses})
	sel.Omit = records.BulkyProps()
	tasks, err := o.tasks(ctx, sel)
	if err != nil {
		return changed, err
	}
	for i, maxTries := 0, 4*len(tasks); i < len(tasks); i++ {
		switch _, err := o.changeTask(ctx, action, tasks[i].ID, &tasks[i]); {
		case err == nil:
			changed = append(changed, tasks[i].ID)
		case errors.Is(err, errMovedOn) && i < maxTries: // it goes to the back, if it still matches
			sel.Keys = []string{tasks[i].ID}
			again, err := o.tasks(ctx, sel)
			if err != nil {
				return changed, err
			}
			tasks = append(tasks, again...)
		case driver.StoreFailed(err):
			return changed, err
		}
	}
	return changed, nil
}

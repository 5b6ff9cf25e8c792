package lubdub

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/cli"
	"github.com/lubdub-go/lubdub/internal/cli/render"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

func (a *app) task() *cobra.Command {
	return noun("task", "Add, list and change tasks", a.taskAdd(), a.taskList(), a.taskShow(),
		a.taskChange(failover.Retry, "Give a failed or cancelled task a fresh set of attempts", "--status failed --project reports"),
		a.taskChange(failover.Release, "Take a task from its agent and queue it again, with no attempt used", "--claimed-by writer"),
		a.taskChange(failover.Cancel, "End a task that is pending, held or failed", "--status pending --to writer"))
}

func filterFlags(command *cobra.Command, f *failover.TaskFilter) {
	flags := command.Flags()
	flags.StringVar((*string)(&f.Status), "status", "", "only tasks with this `status`: pending, in_progress, completed, failed or cancelled")
	flags.StringVar(&f.AssignedTo, "to", "", "only tasks for this `agent`")
	flags.StringVar(&f.ClaimedBy, "claimed-by", "", "only tasks that this `agent` holds or finished")
	flags.StringVar(&f.Project, "project", "", "only tasks of this `project`")
}

func (a *app) taskList() *cobra.Command {
	var filter failover.TaskFilter
	command := a.verb("list", "List tasks, oldest first", examples("lubdub task list --status failed"),
		func(ctx context.Context, _ []string) error {
			tasks, err := a.operator.Tasks(ctx, filter)
			if err != nil {
				return err
			}
			a.warnIfCut(len(tasks), filter.Limit, "task")
			return a.print(tasks, render.Tasks(tasks))
		})
	filterFlags(command, &filter)
	command.Flags().IntVar(&filter.Limit, "limit", defaultLimit, "at most this many, the newest; 0 is all")
	return command
}

func (a *app) taskShow() *cobra.Command {
	var patience time.Duration
	command := a.verb("show ID", "Show one task", examples("lubdub task show report-42", "lubdub task show report-42 --wait 5m"),
		func(ctx context.Context, args []string) error {
			task, err := a.operator.Task(ctx, args[0])
			if err != nil {
				return err
			}
			if patience > 0 {
				task, err = a.await(ctx, task, patience)
			}
			return cmp.Or(a.print(task, render.Task(task)), err)
		})
	cli.DurationVar(command.Flags(), &patience, "wait", 0, "wait up to this long for it to end, and fail unless it completes")
	return command
}

func (a *app) taskChange(change failover.TaskAction, short, sampleFilter string) *cobra.Command {
	var filter failover.TaskFilter
	var all bool
	name := "lubdub task " + string(change)
	command := a.verb(string(change)+" [ID]", short, examples(name+" report-42", name+" "+sampleFilter),
		func(ctx context.Context, args []string) error {
			if many := all || filter != (failover.TaskFilter{}); many == (len(args) == 1) {
				return cli.Usagef(name, "give either a task's id, or a filter or --all")
			}
			if len(args) == 0 {
				ids, err := a.operator.ChangeTasks(ctx, change, filter)
				if err != nil && len(ids) == 0 {
					return err
				}
				return cmp.Or(a.say(ids, "%s: %s", change, human.Count(len(ids), "task")), err)
			}
			task, err := a.operator.ChangeTask(ctx, change, args[0])
			if err != nil {
				return err
			}
			return a.say(task, "task %s is %s", task.ID, task.Status)
		})
	filterFlags(command, &filter)
	command.Flags().BoolVar(&all, "all", false, "every task that allows it; without --status, retry skips the cancelled and cancel the failed")
	return command
}

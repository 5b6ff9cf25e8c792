package lubdub

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) task() *cobra.Command {
	return noun("task", "Add, list and change tasks", a.taskAdd(), a.taskList(), a.taskShow(),
		a.taskChange(failover.Retry, "Give a failed or cancelled task a fresh set of attempts",
			"--status failed --project reports"),
		a.taskChange(failover.Release, "Take a task from its agent and queue it again, with no attempt used",
			"--claimed-by writer"),
		a.taskChange(failover.Cancel, "End a task that is pending, held or failed", "--status pending --to writer"))
}

func filterFlags(command *cobra.Command, f *failover.TaskFilter) {
	flags := command.Flags()
	flags.StringVar((*string)(&f.Status), "status", "",
		"only tasks with this `status`: pending, in_progress, completed, failed or cancelled")
	flags.StringVar(&f.AssignedTo, "to", "", "only tasks for this `agent`")
	flags.StringVar(&f.ClaimedBy, "claimed-by", "", "only tasks that this `agent` holds or finished")
	flags.StringVar(&f.Project, "project", "", "only tasks of this `project`")
}

func (a *app) taskList() *cobra.Command {
	var f failover.TaskFilter
	var cursor string
	command := a.verb("list", "List tasks, oldest first", examples("lubdub task list --status failed"),
		func(ctx context.Context, _ []string) error {
			filter := views.TaskFilter{
				Status: f.Status, AssignedTo: f.AssignedTo, ClaimedBy: f.ClaimedBy, Project: f.Project, Limit: f.Limit,
			}
			page, err := a.views().Tasks(ctx, filter, cursor)
			if err != nil {
				return err
			}
			a.warnIfCut(len(page.Items), page.Next, "task")
			if a.json {
				return a.printWhole(ctx, page.Items)
			}
			return a.print(nil, render.Tasks(page.Items))
		})
	filterFlags(command, &f)
	pageFlags(command, &f.Limit, defaultLimit, &cursor)
	return command
}

// printWhole prints a JSON list of tasks with their whole texts, holding one of those at a time.
func (a *app) printWhole(ctx context.Context, listed []fleet.Task) error {
	text := bytes.NewBufferString("[")
	for i := range listed {
		task, err := a.views().Whole(ctx, listed[i])
		if i > 0 {
			text.WriteByte(',')
		}
		if err := cmp.Or(err, cli.PrintJSON(text, task)); err != nil {
			return err
		}
		text.Truncate(text.Len() - len("\n"))
		if _, err := text.WriteTo(a.stdout); err != nil {
			return err
		}
	}
	text.WriteString("]\n")
	_, err := text.WriteTo(a.stdout)
	return err
}

func (a *app) taskShow() *cobra.Command {
	var patience time.Duration
	command := a.agentVerb("show ID", "Show one task, and each attempt at it",
		examples("lubdub task show report-42", "lubdub task show report-42 --wait 5m"),
		func(ctx context.Context, args []string) error {
			story, err := a.readTask(ctx, args[0])
			var unfinished error
			if err == nil && patience > 0 {
				_, unfinished = a.await(ctx, story.Task, patience)
				story, err = a.readTask(context.WithoutCancel(ctx), args[0])
			}
			if err != nil {
				return cmp.Or(unfinished, err)
			}
			attempts := story.Task.History
			if story.Running != nil {
				attempts = append(attempts, *story.Running)
			}
			text := render.Task(story.Task) + render.Attempts(attempts, story.Task.OmittedAttempts)
			return cmp.Or(a.print(story.Task, text), unfinished)
		})
	cli.DurationVar(command.Flags(), &patience, "wait", 0, "wait up to this long for it to end, and fail unless it completes")
	return command
}

func (a *app) taskChange(change failover.TaskAction, short, sampleFilter string) *cobra.Command {
	var filter failover.TaskFilter
	var token int64
	name := "lubdub task " + string(change)
	var command *cobra.Command
	command = a.verb(string(change)+" [ID]", short, examples(name+" report-42", name+" "+sampleFilter),
		func(ctx context.Context, args []string) error {
			if many := filter != (failover.TaskFilter{}); many == (len(args) == 1) {
				return cli.Usagef(name, "give either a task's id, or a filter or --all")
			}
			if len(args) == 0 {
				ids, err := a.operator.ChangeTasks(ctx, change, filter)
				if err != nil && len(ids) == 0 {
					return err
				}
				return cmp.Or(a.say(ids, "%s: %s", change, human.Count(len(ids), "task")), err)
			}
			var expected failover.Expected
			if command.Flags().Changed("if-token") {
				expected.Token = &token
			}
			task, err := a.operator.If(expected).ChangeTask(ctx, change, args[0])
			if err != nil {
				return err
			}
			return a.say(task, "task %s is %s", task.ID, task.Status)
		})
	filterFlags(command, &filter)
	command.Flags().BoolVar(&filter.All, "all", false,
		"every task that allows it; without --status, retry skips the cancelled and cancel the failed")
	command.Flags().Int64Var(&token, "if-token", 0, "only if the task still has this `token`, and so has not changed hands")
	for _, many := range []string{"all", "status", "to", "claimed-by", "project"} {
		command.MarkFlagsMutuallyExclusive("if-token", many)
	}
	return command
}

package lubdub

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// taskFlags describe a task to queue.
type taskFlags struct {
	agentapi.TaskRequest
	timeout, delay time.Duration
}

func (f taskFlags) request() agentapi.TaskRequest {
	f.Timeout, f.Delay = agentapi.SecondsOf(f.timeout), agentapi.SecondsOf(f.delay)
	return f.TaskRequest
}

func requestFlags(command *cobra.Command, r *taskFlags, toUsage string) {
	flags := command.Flags()
	flags.StringVar(&r.To, "to", "", toUsage)
	flags.StringVar(&r.ID, "id", "", "the task's `id`; a known one adds nothing, so the command is safe to repeat")
	flags.StringVar((*string)(&r.Priority), "priority", "normal", "critical, high, normal or low")
	flags.StringVar(&r.Project, "project", "", "the `project` that it belongs to")
	flags.StringVar(&r.Type, "type", "", "a `word` for the kind of task")
	flags.StringVar(&r.DelegatedBy, "delegated-by", "", "the `agent` that gives the task")
	cli.DurationVar(flags, &r.timeout, "timeout", 0, "how long one attempt may run, instead of the agent's timeout")
	cli.DurationVar(flags, &r.delay, "delay", 0, "let nobody claim it for this long")
	cli.AllowEmpty(flags, "project", "type", "delegated-by")
}

// description returns the argument, or for "-" the standard input.
func (a *app) description(arg string) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	data, err := a.read(arg, limits.MaxText)
	if err != nil {
		return "", err
	}
	return textfile.Text(data)
}

func (a *app) taskAdd() *cobra.Command {
	var request taskFlags
	command := a.agentVerb("add TEXT", "Queue a task, and print its id; a TEXT of - is read from stdin",
		examples(`lubdub task add "Summarise the logs" --to writer --priority high`,
			"lubdub task add - --id report-42 < prompt.txt"),
		func(ctx context.Context, args []string) (err error) {
			if request.Description, err = a.description(args[0]); err != nil {
				return err
			}
			queued, err := a.agents.Enqueue(ctx, request.request())
			switch {
			case err != nil:
				return err
			case queued.Task.Description != request.Description:
				a.warn("task %s exists already, with other text, so nothing was added", queued.Task.ID)
			case !queued.Created:
				a.warn("task %s exists already, so nothing was added", queued.Task.ID)
			case queued.UnknownAgent:
				a.warn("there is no agent %q yet; the task waits for it", request.To)
			}
			return a.say(queued.Task, "%s", queued.Task.ID)
		})
	requestFlags(command, &request, "the `agent` to queue it for; the default is the pool, which every agent takes from")
	return command
}

func (a *app) delegate() *cobra.Command {
	var request taskFlags
	var dryRun bool
	var patience time.Duration
	command := a.agentVerb("delegate TEXT", "Queue a task for the best available agent",
		examples(`lubdub delegate "Investigate the outage"`, `lubdub delegate "@writer draft the notes" --wait 10m`),
		func(ctx context.Context, args []string) (err error) {
			if request.Description, err = a.description(args[0]); err != nil {
				return err
			}
			decision, err := a.agents.Delegate(ctx, agentapi.DelegateRequest{TaskRequest: request.request(), DryRun: dryRun})
			if err != nil {
				return err
			}
			otherText := decision.Task != nil && decision.Task.Description != request.Description
			if otherText && patience > 0 {
				return errs.New(fleet.ErrWrongState, "task %s exists already, and its result would answer other text",
					decision.Task.ID).WithHint("Use a new --id.")
			}
			text := describe(decision, otherText)
			if patience > 0 {
				if *decision.Task, err = a.await(ctx, *decision.Task, patience); err == nil {
					text += render.Task(*decision.Task)
				}
			}
			return errors.Join(err, a.print(decision, text))
		})
	requestFlags(command, &request, "the first choice of `agent`; the default is by @mention, then keywords, then main")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "choose the agent, and queue nothing")
	cli.DurationVar(command.Flags(), &patience, "wait", 0, "wait up to this long for the result")
	command.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return command
}

func describe(d agentapi.Decision, otherText bool) (text string) {
	switch {
	case otherText:
		return render.Linef("task %s exists already, with other text, so nothing was added", d.Task.ID)
	case d.Task != nil && !d.Created:
		return render.Linef("task %s exists already and is %s, so nothing was added", d.Task.ID, d.Task.Status)
	}
	for _, skip := range d.Skipped {
		text += render.Linef("skipped: %s", skip.Reason)
	}
	verb := "would be queued"
	if d.Task != nil {
		verb = "task " + d.Task.ID + " is queued"
	}
	text += render.Linef("%s for %s: %s", verb, d.Agent, d.Reason)
	if !d.Available && len(d.Skipped) > 0 {
		text += "nobody is available now, so it waits\n"
	}
	return text
}

// await waits for a task to end, and returns it as it was last seen.
func (a *app) await(ctx context.Context, task fleet.Task, patience time.Duration) (fleet.Task, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience,
		errs.Errorf("task %s has not ended within %s", task.ID, human.Duration(patience)).
			WithHint("It is still queued or running."))
	defer cancel()
	ended, err := agentapi.WaitForTask(ctx, a.agents, task.ID)
	if ended.Status == "" {
		return task, err
	}
	return ended, err
}

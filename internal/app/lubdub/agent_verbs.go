package lubdub

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/app/lubdub/work"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// claimFlags is what claim and work share.
type claimFlags struct {
	expect time.Duration
	tier   string
}

func (f *claimFlags) define(command *cobra.Command) {
	cli.DurationVar(command.Flags(), &f.expect, "expect", 0, "allow a silence this long after a claim, and after each report")
	command.Flags().StringVar(&f.tier, "tier", "",
		"pick a model of this `tier` (simple, medium, complex, review), and claim only while one is free")
}

func (a *app) newAgent(name string, f claimFlags, more ...heartbeat.Option) *heartbeat.Agent {
	more = append(more, heartbeat.WithLogger(a.log), heartbeat.WithExpect(f.expect), heartbeat.WithTier(f.tier))
	return heartbeat.NewAgent(a.db, name, more...)
}

func (a *app) claim() *cobra.Command {
	var flags claimFlags
	var id string
	var patience time.Duration
	var shell bool
	command := a.agentVerb("claim AGENT", "Take the next task, and print it; exit 3 if there is none",
		examples("lubdub claim writer --json", `task=$(lubdub claim writer --wait 30 --shell) && eval "$task"`),
		func(ctx context.Context, args []string) error {
			request := agentapi.ClaimRequest{
				ClaimID: id, Expect: agentapi.SecondsOf(flags.expect), Tier: flags.tier, Wait: agentapi.SecondsOf(patience),
			}
			reply, err := agentapi.ClaimWithin(ctx, a.agents, args[0], request, func(reply agentapi.ClaimReply) error {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				claim := &heartbeat.Claim{Task: *reply.Task, Model: reply.Model}
				return a.print(claim, claimText(claim, shell))
			})
			if err == nil && reply.Task == nil {
				return reply.NoTask()
			}
			return err
		})
	flags.define(command)
	command.Flags().StringVar(&id, "claim-id", "",
		"a new `id` for this claim; repeating it after a lost reply returns the same task")
	cli.DurationVar(command.Flags(), &patience, "wait", 0, "wait up to this long for a task")
	command.Flags().BoolVar(&shell, "shell", false, "print quoted variable assignments, for eval")
	return command
}

func claimText(claim *heartbeat.Claim, shell bool) string {
	if shell {
		return fmt.Sprintf(
			"LUBDUB_TASK_ID=%s\nLUBDUB_TASK_TOKEN=%d\nLUBDUB_TASK_TEXT=%s\nLUBDUB_CHECKPOINT=%s\nLUBDUB_MODEL=%s\n"+
				"LUBDUB_LAST_ERROR=%s\n",
			human.Quote(claim.ID), claim.Token, human.Quote(claim.Description),
			human.Quote(claim.Checkpoint), human.Quote(claim.Model), human.Quote(claim.ErrorMessage))
	}
	text := render.Task(claim.Task)
	if claim.Model != "" {
		text += render.Linef("model  %s", claim.Model)
	}
	return text
}

// ownerVerb returns a verb that presents a task's token, and then shows the task as it stands.
func (a *app) ownerVerb(
	use, short, example string, act func(ctx context.Context, id string, owner agentapi.Owner) error,
) *cobra.Command {
	var token int64
	command := a.agentVerb(use+" ID", short, example, func(ctx context.Context, args []string) error {
		if err := act(ctx, args[0], agentapi.Owner{Token: token}); err != nil || !a.json {
			return err
		}
		task, err := a.agents.Task(ctx, args[0], 0)
		if err != nil { // the write was stored, so this must not look like a failure
			return a.print(object{"id": args[0]}, "")
		}
		return a.print(task, "")
	})
	command.Flags().Int64Var(&token, "token", 0, "the `token` that the claim printed; a stale one exits 4")
	require(command, "token")
	return command
}

func (a *app) progress() *cobra.Command {
	var report heartbeat.Progress
	command := a.ownerVerb("progress", "Show that a task goes on, and save a checkpoint",
		examples("lubdub progress report-42 --token 1 --step outline --checkpoint page=3",
			"lubdub progress report-42 --token 1 --expect 10m"),
		func(ctx context.Context, id string, owner agentapi.Owner) error {
			err := a.agents.Progress(ctx, id, agentapi.ProgressRequest{
				Owner: owner, Step: report.Step, Checkpoint: report.Checkpoint, Expect: agentapi.SecondsOf(report.Expect),
			})
			if errors.Is(err, socket.ErrForbidden) && work.LeaveProgress(id, owner.Token, report) {
				return nil
			}
			return err
		})
	command.Flags().StringVar(&report.Step, "step", "", "the `name` of the step that it is on")
	command.Flags().StringVar(&report.Checkpoint, "checkpoint", "", "`text` that the next owner gets if this one fails")
	cli.DurationVar(command.Flags(), &report.Expect, "expect", 0, "declare a silence of this long from now")
	cli.AllowEmpty(command.Flags(), "step", "checkpoint")
	return command
}

func (a *app) complete() *cobra.Command {
	var result, file, model string
	command := a.ownerVerb("complete", "Finish a task", examples(`lubdub complete report-42 --token 1 --result "done"`),
		func(ctx context.Context, id string, owner agentapi.Owner) error {
			if file != "" {
				data, err := a.read(file, limits.MaxText)
				if err != nil {
					return err
				}
				result = string(data)
			}
			return a.agents.Complete(ctx, id, agentapi.CompleteRequest{Owner: owner, Result: result, Model: model})
		})
	command.Flags().StringVar(&result, "result", "", "the result, as `text`")
	command.Flags().StringVar(&file, "result-file", "", "read the result from this `file`, or - for stdin")
	command.Flags().StringVar(&model, "model", "", "the `model` that did it, so that only its cooldown ladder is reset")
	cli.AllowEmpty(command.Flags(), "result", "model") // a claim with no tier hands out an empty model
	command.MarkFlagsMutuallyExclusive("result", "result-file")
	return command
}

func causeFlags(command *cobra.Command, reason *fleet.Reason, model *string, retryAfter *time.Duration) {
	command.Flags().StringVar((*string)(reason), "reason", "", "the `reason` for a cooldown: "+human.Join(records.Reasons()))
	command.Flags().StringVar(model, "model", "", "the `model` to cool instead of the agent")
	cli.DurationVar(command.Flags(), retryAfter, "retry-after", 0, "the vendor's retry time, which replaces the reason's ladder")
}

func (a *app) fail() *cobra.Command {
	var failure agentapi.FailRequest
	var retryAfter time.Duration
	command := a.ownerVerb("fail", "Give a task up, so that it is tried again",
		examples(`lubdub fail report-42 --token 1 --error "no such file" --permanent`,
			"lubdub fail report-42 --token 1 --reason rate_limit --model opus --retry-after 60"),
		func(ctx context.Context, id string, owner agentapi.Owner) error {
			failure.Owner, failure.RetryAfter = owner, agentapi.SecondsOf(retryAfter)
			return a.agents.Fail(ctx, id, failure)
		})
	command.Flags().StringVar(&failure.Error, "error", "", "what went wrong, as `text`")
	command.Flags().BoolVar(&failure.Permanent, "permanent", false, "end the task as failed, whatever attempts are left")
	causeFlags(command, &failure.Reason, &failure.Model, &retryAfter)
	command.Flags().Lookup("retry-after").Usage += "; with no reason it delays only this task"
	cli.AllowEmpty(command.Flags(), "error", "model")
	return command
}

func (a *app) beat() *cobra.Command {
	return a.agentVerb("beat AGENT", "Write a functional heartbeat for work that is not a task",
		examples("./answer-mail.sh && lubdub beat writer"),
		func(ctx context.Context, args []string) error {
			if err := a.agents.Beat(ctx, args[0]); err != nil {
				return err
			}
			return a.print(object{"agent": args[0]}, "")
		})
}

func (a *app) inbox() *cobra.Command {
	var markRead bool
	command := a.agentVerb("inbox AGENT", "List an agent's unread notifications", examples("lubdub inbox writer --mark-read"),
		func(ctx context.Context, args []string) error {
			inbox, err := a.agents.Inbox(ctx, args[0])
			if err != nil {
				return err
			}
			var ids []string
			columns := []string{"AT", "TYPE", "SUMMARY"}
			err = a.print(inbox, render.Table(inbox, "no unread notifications", columns, func(n fleet.Notification) []any {
				ids = append(ids, n.ID)
				return []any{n.CreatedAt, n.Type, n.Summary}
			}))
			if err != nil || !markRead {
				return err
			}
			return a.agents.MarkRead(ctx, args[0], agentapi.ReadRequest{IDs: ids})
		})
	command.Flags().BoolVar(&markRead, "mark-read", false, "take the listed ones out of the inbox")
	return command
}

package lubdub

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) agent() *cobra.Command {
	set := func(verb, short string, mode fleet.Mode) *cobra.Command {
		var expected failover.Expected
		command := a.verb(verb+" AGENT", short, examples("lubdub agent "+verb+" writer"),
			func(ctx context.Context, args []string) error {
				if err := a.operator.If(expected).SetMode(ctx, args[0], mode); err != nil {
					return err
				}
				if mode == fleet.Paused {
					a.warn("its turns go on; to end them too: lubdub agent stop %s", human.Quote(args[0]))
				}
				return a.say(object{"agent": args[0], "mode": mode}, "%s is %s", args[0], mode)
			})
		command.Flags().StringVar((*string)(&expected.Mode), "if-mode", "", "only if it is still in this `mode`")
		return command
	}
	return noun("agent", "Show, stop, pause, drain, resume or retire an agent", a.agentShow(), a.agentStop(),
		set("pause", "Stop its claims, but not its turns; its health raises no problem and fails no check", fleet.Paused),
		set("drain", "Stop its claims; it finishes what it holds, and is still judged", fleet.Draining),
		a.agentResume(),
		set("retire", "Release its tasks, and take it out of the reports", fleet.Retired))
}

func (a *app) role() *cobra.Command {
	var to string
	command := a.verb("switch PRIMARY", "Move a role: back to its primary if it is away, else to a standby",
		examples("lubdub role switch main", "lubdub role switch main --to analyst"),
		func(ctx context.Context, args []string) error {
			role, err := a.operator.SwitchRole(ctx, args[0], to)
			if err != nil {
				return err
			}
			return a.say(role, "%s holds the role of %s, in epoch %d", role.Holder, role.Primary, role.Epoch)
		})
	command.Flags().StringVar(&to, "to", "", "the `agent` to hand it to")
	return noun("role", "Move a role by hand", command)
}

func (a *app) hold() *cobra.Command {
	return noun("hold", "End a FLEET_SILENT hold",
		a.verb("end", "Let the monitor act on the silent instances now", examples("lubdub hold end"),
			func(ctx context.Context, _ []string) error {
				ended, err := a.operator.EndHold(ctx)
				switch {
				case err != nil:
					return err
				case ended:
					return a.say(object{"ended": true}, "the hold is over")
				}
				return a.say(object{"ended": false}, "there is no hold")
			}))
}

func (a *app) mute() *cobra.Command {
	var period time.Duration
	command := a.verb("mute [SUBJECT]", "Send no alerts for a time, about one subject or any; recovery goes on",
		examples("lubdub mute writer --for 2h", "lubdub mute --for 0"),
		func(ctx context.Context, args []string) error {
			subject := ""
			if len(args) == 1 {
				subject = args[0]
			}
			before, err := a.operator.Mutes(ctx)
			if err != nil {
				return err
			}
			until, err := a.operator.Mute(ctx, cmp.Or(subject, failover.All), period)
			if err != nil {
				return err
			}
			result := fleet.Mute{Subject: subject, Until: until}
			if period == 0 {
				return a.say(result, "the mute of alerts about %s has ended", cmp.Or(subject, "anything"))
			}
			if slices.ContainsFunc(before, func(m fleet.Mute) bool { return m.Subject == subject && m.Until.Equal(until) }) {
				a.warn("a longer mute is running, and is kept; to shorten it, end it first with --for 0")
			}
			return a.say(result, "%s", muteText(result))
		})
	cli.DurationVar(command.Flags(), &period, "for", 0, "how long; 0 ends a mute")
	require(command, "for")
	return command
}

func (a *app) cooldown() *cobra.Command {
	table := func(cooldowns ...fleet.Cooldown) string {
		header := []string{"AGENT", "MODEL", "REASON", "UNTIL", "ONLY"}
		return render.Table(cooldowns, "no cooldowns", header, func(c fleet.Cooldown) []any {
			return []any{c.Agent, c.Model, c.Reason, c.Until, c.Only}
		})
	}
	var request failover.CooldownRequest
	add := a.verb("add AGENT", "Rest an agent or one of its models",
		examples("lubdub cooldown add writer --reason rate_limit --model opus"),
		func(ctx context.Context, args []string) error {
			request.Agent = args[0]
			cooldown, err := a.operator.AddCooldown(ctx, request)
			if err != nil {
				return err
			}
			return a.print(cooldown, table(cooldown))
		})
	causeFlags(add, &request.Reason, &request.Model, &request.RetryAfter)
	require(add, "reason")

	list := a.verb("list", "List the cooldowns that are running", examples("lubdub cooldown list"),
		func(ctx context.Context, _ []string) error {
			cooldowns, err := a.operator.Cooldowns(ctx)
			if err != nil {
				return err
			}
			return a.print(cooldowns, table(cooldowns...))
		})

	end := a.verb("clear AGENT", "End an agent's cooldowns, and reset their ladders", examples("lubdub cooldown clear writer"),
		func(ctx context.Context, args []string) error {
			cleared, err := a.operator.ClearCooldowns(ctx, args[0], cmp.Or(request.Model, failover.All))
			if err != nil {
				return err
			}
			return a.say(cleared, "cleared %s of %s", human.Count(len(cleared), "cooldown"), args[0])
		})
	end.Flags().StringVar(&request.Model, "model", "", "only this `model`'s")
	return noun("cooldown", "Add, list and clear cooldowns", add, list, end)
}

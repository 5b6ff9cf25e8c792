package lubdub

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) spend() *cobra.Command {
	var period time.Duration
	command := a.verb("spend [AGENT]", "Sum up what the agents have spent, the dearest first, and how their budgets stand",
		examples("lubdub spend", "lubdub spend coder --since 30d"), func(ctx context.Context, args []string) error {
			spending, err := a.operator.Spending(ctx, period, args...)
			if err != nil {
				return err
			}
			return a.print(spending, render.Spending(spending))
		})
	cli.DurationVar(command.Flags(), &period, "since", 24*time.Hour, "the period to sum up; it starts on a full hour")
	return command
}

// oneOrAll returns a verb that takes an agent's name or --all. act gets the name, or failover.All.
func (a *app) oneOrAll(verb, short string, act func(ctx context.Context, agent string) error) *cobra.Command {
	var all bool
	command := a.verb(verb+" [AGENT]", short, examples("lubdub agent "+verb+" writer", "lubdub agent "+verb+" --all"),
		func(ctx context.Context, args []string) error {
			switch {
			case all == (len(args) == 1):
				return errs.Invalidf("name one agent, or pass --all")
			case all:
				return act(ctx, failover.All)
			}
			return act(ctx, args[0])
		})
	command.Flags().BoolVar(&all, "all", false, "every agent; those that are paused, draining or retired stay so")
	return command
}

func (a *app) agentStop() *cobra.Command {
	return a.oneOrAll("stop", "Abort its turns, also new ones, and hand its tasks back, until it is resumed",
		func(ctx context.Context, agent string) error {
			stopped, err := a.operator.Stop(ctx, agent)
			if err != nil {
				return err
			}
			if agent == failover.All {
				return a.say(object{"agents": stopped}, "stopped %s; to undo that: lubdub agent resume --all",
					human.Count(len(stopped), "agent"))
			}
			return a.say(object{"agents": stopped}, "stopped %s; to undo that: lubdub agent resume %s", agent, human.Quote(agent))
		})
}

func (a *app) agentResume() *cobra.Command {
	var expected failover.Expected
	command := a.oneOrAll("resume", "Undo a stop, and make it active again", func(ctx context.Context, agent string) error {
		resumed, err := a.operator.If(expected).Resume(ctx, agent)
		if err != nil {
			return err
		}
		if agent == failover.All {
			return a.say(object{"agents": resumed}, "resumed %s", human.Count(len(resumed), "stopped agent"))
		}
		report, err := failover.Check(ctx, a.db, failover.CheckOptions{Agents: resumed})
		if err == nil && report.Agents[0].Brake != "" {
			a.warn("%s is still braked: %s", agent, report.Agents[0].Brake)
		}
		return a.say(object{"agent": agent, "mode": fleet.Active}, "%s is %s", agent, fleet.Active)
	})
	command.Flags().StringVar((*string)(&expected.Mode), "if-mode", "", "only if it is still in this `mode`")
	command.MarkFlagsMutuallyExclusive("all", "if-mode")
	return command
}

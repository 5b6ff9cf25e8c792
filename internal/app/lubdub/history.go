package lubdub

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) views() views.Reader { return views.Of(storeio.From(a.db)) }

const defaultLimit = 1000

// pageFlags adds the flags of a list that comes in pages.
func pageFlags(command *cobra.Command, limit *int, usual int, cursor *string) {
	command.Flags().IntVar(limit, "limit", usual, "at most this many, the latest; 0 is all")
	command.Flags().StringVar(cursor, "cursor", "", "go on with the earlier ones, from the `cursor` that a list ended with")
}

func (a *app) warnIfCut(listed int, next, noun string) {
	if next != "" {
		a.warn("these are the latest %s; for those before, add --cursor %s, or --limit 0 for all", human.Count(listed, noun),
			next)
	}
}

func (a *app) events() *cobra.Command {
	var filter views.EventFilter
	var follow bool
	var cursor string
	command := a.verb("events", "List what has happened",
		examples("lubdub events --since 1h", "lubdub events --agent writer --code AGENT_DEAD", "lubdub events --follow"),
		func(ctx context.Context, _ []string) error {
			if follow {
				return a.followEvents(ctx, filter)
			}
			page, err := a.views().Events(ctx, filter, cursor)
			if err != nil {
				return err
			}
			a.warnIfCut(len(page.Items), page.Next, "event")
			return a.print(page.Items, cmp.Or(eventLines(page.Items), "no events\n"))
		})
	flags := command.Flags()
	cli.DurationVar(flags, &filter.Since, "since", 0, "only events of the last so long")
	flags.StringVar(&filter.Agent, "agent", "", "only events about this `agent`, or about a task while it was this agent's")
	flags.StringVar(&filter.Task, "task", "", "only events about the task with this `id`")
	flags.StringVar((*string)(&filter.Code), "code", "", "only events with this `code`, such as AGENT_DEAD")
	pageFlags(command, &filter.Limit, defaultLimit, &cursor)
	flags.BoolVarP(&follow, "follow", "f", false, "keep printing new events; with --json, one object a line")
	command.MarkFlagsMutuallyExclusive("follow", "cursor")
	return command
}

func eventLines(events []fleet.Event) string {
	var text strings.Builder
	for _, event := range events {
		text.WriteString(render.Event(event))
	}
	return text.String()
}

func (a *app) followEvents(ctx context.Context, filter views.EventFilter) error {
	reads := timing.NewFailureLog(a.log, "cannot read events", "reading events again")
	for {
		page, err := a.views().Events(ctx, filter, "")
		if reads.Note(ctx, err); err != nil && !errors.Is(err, fleet.ErrUnavailable) {
			return err
		}
		if err == nil && len(page.Items) == 0 && filter.From == 0 {
			filter.Limit = 0 // whatever comes next is new, however much of it there is
		}
		for _, event := range page.Items {
			if err := a.print(event, render.Event(event)); err != nil {
				return err
			}
			filter.From, filter.Since, filter.Limit = event.Seq+1, 0, defaultLimit
		}
		if !timing.Sleep(ctx, 500*time.Millisecond) {
			return nil
		}
	}
}

func (a *app) stats() *cobra.Command {
	var period time.Duration
	command := a.verb("stats", "Sum up each agent's runs, turns and deaths, the most troublesome first",
		examples("lubdub stats", "lubdub stats --since 7d"), func(ctx context.Context, _ []string) error {
			stats, err := a.operator.Stats(ctx, period)
			if err != nil {
				return err
			}
			return a.print(stats, statsTable("AGENT", "no work ended in the last "+human.Duration(period), stats...))
		})
	command.Long = `Sum up each agent's runs, turns and deaths. Those that have spent a budget come first, then
those with the largest share of work that went wrong, and then the dearest.

A period may take in the rest of the hour in which it starts, and is cut to what the store keeps.
Percentiles are exact to two digits.`
	cli.DurationVar(command.Flags(), &period, "since", 24*time.Hour, "the period to sum up")
	return command
}

func statsTable(title, ifEmpty string, stats ...failover.AgentStats) string {
	header := []string{
		title, "RUNS", "COMPLETED", "FAILURES", "TIMEOUTS", "P50", "P95", "P99", "MAX",
		"TURNS", "ERRORS", "ABORTS", "TOKENS", "COST", "BUDGETS SPENT", "CRASHES", "RESTARTS", "DEATHS",
	}
	return render.Table(stats, ifEmpty, header, func(s failover.AgentStats) []any {
		length := func(seconds float64) *float64 {
			if s.Runs == 0 {
				return nil
			}
			return &seconds
		}
		return []any{
			s.Agent, s.Runs, s.Completed, s.Failures, s.Timeouts,
			length(s.P50Seconds), length(s.P95Seconds), length(s.P99Seconds), length(s.MaxSeconds),
			s.Turns, s.TurnErrors, s.Aborts, s.Tokens, render.Dollars(s.CostUSD), s.BudgetsSpent, s.Crashes, s.Restarts, s.Deaths,
		}
	})
}

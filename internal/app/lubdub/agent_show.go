package lubdub

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/app/cli/render"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/store/views/page"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func (a *app) agentShow() *cobra.Command {
	return a.verb("show AGENT", "Tell an agent's story: its state, processes and work, and what has happened to it",
		examples("lubdub agent show writer"), func(ctx context.Context, args []string) error {
			story, err := page.ReadAgent(ctx, a.db, args[0])
			if err != nil {
				return err
			}
			return a.print(story, agentNow(&story)+agentPast(&story))
		})
}

func agentNow(s *page.AgentStory) string {
	report := cmp.Or(s.Report, &failover.AgentReport{})
	var state, servedBy, exit string
	if s.Report != nil {
		state = fmt.Sprintf("%s: %s", report.State, report.Reason)
	}
	if s.Role.Holder != s.Name {
		servedBy = fmt.Sprintf("%s, in epoch %d: %s", s.Role.Holder, s.Role.Epoch, s.Role.Reason)
	}
	if s.LastExit != "" {
		exit = fmt.Sprintf("%s, %s ago", s.LastExit, render.Took(s.LastExitAt, s.Now))
	}
	return render.Properties([]any{"agent", s.Name}, []any{"state", state}, []any{"activity", report.Activity},
		[]any{"mode", s.Mode}, []any{"brake", report.Brake},
		[]any{"served by", servedBy}, []any{"last exit", exit}, []any{"last day", shares(s.States, s.Now.Add(-24*time.Hour))},
		[]any{"last week", shares(s.States, time.Time{})}) +
		render.Problems(s.Problems, s.Now) +
		render.Section(report.Instances, []string{"INSTANCE", "HOST", "PID", "RELEASE", "STATE", "REASON"},
			func(i failover.InstanceReport) []any { return []any{i.ID, i.Host, i.PID, i.Release, i.State, i.Reason} }) +
		render.Section(report.Turns, []string{"OPEN TURN", "TASK", "STARTED", "ACTIVITY", "REASON", "ABORTED"},
			func(t failover.TurnReport) []any {
				return []any{t.ID, t.Task, t.StartedAt, t.Activity, t.Reason, t.Aborted}
			}) +
		render.Section(s.HeldTasks, []string{"HELD TASK", "FOR", "STEP", "DESCRIPTION"}, func(t fleet.Task) []any {
			return []any{t.ID, render.Took(t.ClaimedAt, s.Now), t.Step, limits.Cut(t.Description, 60)}
		}) +
		render.Section(report.Cooldowns, []string{"COOLING", "REASON", "UNTIL"}, func(c fleet.Cooldown) []any {
			return []any{cmp.Or(c.Model, "the agent"), c.Reason, c.Until}
		})
}

func agentPast(s *page.AgentStory) string {
	day, week := s.Day, s.Week
	day.Agent, week.Agent = "day", "week"
	text := "\n" + statsTable("LAST", "", day, week) +
		render.Section(s.LatestFailures, []string{"FAILED ATTEMPT AT", "ENDED", "ERROR"},
			func(f records.Failure) []any { return []any{f.Task, f.At, f.Error} }) +
		render.Section(s.LatestTurns,
			[]string{"ENDED TURN", "TASK", "ENDED", "TOOK", "OUTCOME", "TOKENS", "COST", "ON", "TOOLS", "ERROR"},
			func(t activity.Ended) []any {
				on := t.Host
				if t.PID != 0 {
					on += ":" + strconv.Itoa(t.PID)
				}
				return []any{
					t.ID, t.Task, t.EndedAt, render.Took(t.StartedAt, t.EndedAt), t.Outcome,
					t.Tokens, render.Dollars(t.CostUSD), on, t.Tools, t.Error,
				}
			})
	if len(s.Events) > 0 {
		text += "\n" + eventLines(s.Events) + render.Linef("For all of its events: lubdub events --agent %s", human.Quote(s.Name))
	}
	return text
}

// shares says how long an agent has been in each state since a time, such as "healthy 23h50m, dead 10m".
func shares(stretches []views.Stretch, since time.Time) string {
	total := map[string]time.Duration{}
	var states []string
	for _, s := range stretches {
		if length := min(s.To.Sub(s.From), s.To.Sub(since)); length > 0 {
			if total[s.State] == 0 {
				states = append(states, s.State)
			}
			total[s.State] += length
		}
	}
	slices.SortStableFunc(states, func(a, b string) int { return cmp.Compare(total[b], total[a]) })
	for i, state := range states {
		states[i] = state + " " + human.Rough(total[state])
	}
	return strings.Join(states, ", ")
}

package views

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// longestByHour is the longest period whose series has a step for each hour.
	longestByHour = 48 * time.Hour
	// maxPlotted is how many agents have a series of their own.
	maxPlotted = 8
)

// Spending sums up what was spent in the period that ends now. Given names, it has only those agents.
func (r Reader) Spending(ctx context.Context, period time.Duration, only ...string) (fleet.Spending, error) {
	start, err := r.startOf(ctx, period)
	if err != nil {
		return fleet.Spending{}, err
	}
	if len(only) == 0 {
		only = nil
	}
	start, step := start.UTC().Truncate(time.Hour), time.Hour
	if period > longestByHour {
		step *= 24
	}
	c, err := r.countedSince(ctx, start, step == time.Hour, only)
	if err != nil {
		return fleet.Spending{}, err
	}
	start = records.Latest(start, c.Now.Add(-c.RollupsKeptFor()).UTC().Truncate(time.Hour))
	for _, name := range only {
		_, declared := c.Policy.Agents[name]
		if !declared && !slices.ContainsFunc(c.agents, func(a records.Agent) bool { return a.Name == name }) {
			return fleet.Spending{}, records.NoSuchAgent(name)
		}
	}
	totals, err := r.Totals(ctx)
	if err != nil {
		return fleet.Spending{}, err
	}
	wanted := func(agent string) bool { return only == nil || slices.Contains(only, agent) }

	sums, steps := rollup.Sheet{}, rollup.Sheet{Stretch: step}
	for row := range c.rows(start) {
		if row.Lengths = nil; !wanted(row.Agent) {
			continue
		}
		sums.Add(row)
		if row.Model = ""; row.Task == "" && spentAny(row.Counts) {
			steps.Add(row)
		}
	}
	s := fleet.Spending{From: start, To: c.Now, StepSeconds: step.Seconds()}
	s.Agents, s.Cost = agentsOf(sums.Rows())
	s.Series = seriesOf(steps.Rows(), step, s.Agents[:min(len(s.Agents), maxPlotted)])
	s.Budgets = slices.DeleteFunc(totals.Budgets, func(b fleet.Budget) bool { return b.Agent != "" && !wanted(b.Agent) })
	return s, nil
}

// Totals is what has been spent in the present hour, day and month.
type Totals struct {
	Now     time.Time
	Fleet   spend.Totals
	Agents  map[string]spend.Totals // but the retired
	Budgets []fleet.Budget
}

// Totals reads them, and no rollups.
func (r Reader) Totals(ctx context.Context) (Totals, error) {
	var agents []records.Agent
	var instances []records.Instance
	var shares records.FleetShares
	a := &records.Agent{}
	view, err := r.store.Read(ctx, records.Some(&agents, driver.Select{Only: records.Names(a, &a.Spent, &a.SetMode)}),
		records.BudgetedInstances(&instances), shares.Part())
	if err != nil {
		return Totals{}, err
	}
	spent := shares.Total(view.Now)
	t := Totals{view.Now, spent, map[string]spend.Totals{}, view.Budgets(agents, instances, spent)}
	for i := range agents {
		if agents[i].Mode() != fleet.Retired {
			t.Agents[agents[i].Name] = agents[i].Spent
		}
	}
	return t, nil
}

func spentAny(c rollup.Counts) bool { return c.Tokens > 0 || c.Cost != 0 }

// costOf is never negative, as an hour can be in which a runtime corrects the estimates of the hour before.
func costOf(c rollup.Counts) fleet.Cost {
	return fleet.Cost{CostUSD: max(c.Cost, 0).USD(), Tokens: c.Tokens, UnpricedTokens: max(c.UnpricedTokens, 0)}
}

// agentsOf takes the rows of a sheet with one stretch, and returns the agents, dearest first, and their sum.
func agentsOf(rows []rollup.Row) ([]fleet.AgentSpending, fleet.Cost) {
	agents, sums := []fleet.AgentSpending{}, map[string]*rollup.Counts{}
	var total rollup.Counts
	for _, row := range rows {
		if sums[row.Agent] == nil {
			sums[row.Agent] = &rollup.Counts{}
			agents = append(agents, fleet.AgentSpending{
				Agent: row.Agent, Models: []fleet.ModelSpending{}, Tasks: []fleet.TaskSpending{},
			})
		}
		a, sum := &agents[len(agents)-1], sums[row.Agent]
		if row.Task != "" {
			a.Tasks = append(a.Tasks, fleet.TaskSpending{Task: row.Task, CostUSD: row.Cost.USD(), Tokens: row.Tokens})
			continue
		}
		sum.Add(row.Counts)
		total.Add(row.Counts)
		a.Cost, a.Turns, a.Aborts = costOf(*sum), sum.Turns, sum.Aborts
		if spentAny(row.Counts) {
			a.Models = append(a.Models, fleet.ModelSpending{
				Model: row.Model, Cost: costOf(row.Counts), Input: row.Tokens - row.Cached - row.CacheWrite - row.Output,
				Cached: row.Cached, CacheWrite: row.CacheWrite, Output: row.Output,
			})
		}
	}
	agents = slices.DeleteFunc(agents, func(a fleet.AgentSpending) bool { return len(a.Models) == 0 && a.Aborts == 0 })
	slices.SortStableFunc(agents, func(a, b fleet.AgentSpending) int { return rollup.Dearer(*sums[a.Agent], *sums[b.Agent]) })
	return agents, costOf(total)
}

// seriesOf sums up the agents that are not plotted under the name "".
func seriesOf(rows []rollup.Row, step time.Duration, plotted []fleet.AgentSpending) []fleet.SpendingStep {
	steps := rollup.Sheet{Stretch: step}
	for _, row := range rows {
		if !slices.ContainsFunc(plotted, func(a fleet.AgentSpending) bool { return a.Agent == row.Agent }) {
			row.Agent = ""
		}
		steps.Add(row)
	}
	series := []fleet.SpendingStep{}
	for _, row := range steps.Rows() {
		series = append(series, fleet.SpendingStep{At: row.At.Truncate(step), Agent: row.Agent, Cost: costOf(row.Counts)})
	}
	return series
}

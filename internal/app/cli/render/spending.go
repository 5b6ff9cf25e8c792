package render

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Dollars writes a cost for a table, or nothing if there is none.
func Dollars(usd float64) string {
	if usd == 0 {
		return ""
	}
	return spend.Dollars(usd).String()
}

func cost(c fleet.Cost) string {
	switch priced := spend.Dollars(c.CostUSD).String(); {
	case c.UnpricedTokens == 0:
		return priced
	case c.CostUSD == 0:
		return "unpriced"
	default:
		return priced + " + unpriced"
	}
}

// Spending returns the sum, the agents, their models and dearest tasks, and the budgets.
func Spending(s fleet.Spending) string {
	var models, tasks [][]any
	var unpriced []string
	for _, a := range s.Agents {
		for _, m := range a.Models {
			name := cmp.Or(m.Model, "(not named)")
			models = append(models, []any{a.Agent, name, cost(m.Cost), m.Input, m.Cached, m.CacheWrite, m.Output})
			if m.UnpricedTokens > 0 {
				unpriced = append(unpriced, name)
			}
		}
		for _, t := range a.Tasks {
			tasks = append(tasks, []any{a.Agent, t.Task, Dollars(t.CostUSD), t.Tokens})
		}
	}
	text := Linef("%s and %s since %s", spend.Dollars(s.CostUSD), spend.Tokens(s.Tokens), cell(s.From)) +
		topSection(s.Agents, []string{"AGENT", "COST", "TOKENS", "TURNS", "ABORTS"}, func(a fleet.AgentSpending) []any {
			return []any{a.Agent, cost(a.Cost), a.Tokens, a.Turns, a.Aborts}
		}) +
		topSection(models, []string{"AGENT", "MODEL", "COST", "INPUT", "CACHED", "CACHE WRITE", "OUTPUT"}, asIs) +
		topSection(tasks, []string{"AGENT", "DEAREST TASKS", "COST", "TOKENS"}, asIs) +
		topSection(s.Budgets, []string{"BUDGET OF", "FOR THIS", "LIMIT", "SPENT", "FILL", "UNTIL"}, budgetRow)
	if len(unpriced) > 0 {
		slices.Sort(unpriced)
		text += "\n" + Linef("The cost leaves out %s of models with no price: %s. Add them to `prices` in the fleet file.",
			spend.Tokens(s.UnpricedTokens), strings.Join(slices.Compact(unpriced), ", "))
		if slices.ContainsFunc(s.Budgets, func(b fleet.Budget) bool { return b.Unit != "tokens" }) {
			text += "Until then, budgets in dollars count them at a high rate.\n"
		}
	}
	return text
}

func budgetRow(b fleet.Budget) []any {
	amount := func(n float64) string {
		if b.Unit == "tokens" {
			return spend.Tokens(int64(n))
		}
		return spend.Dollars(n).String()
	}
	fill := fmt.Sprint(int(100*b.Fill), "%")
	return []any{cmp.Or(b.Agent, "the fleet"), b.Period, amount(b.Limit), amount(b.Spent), fill, b.Until}
}

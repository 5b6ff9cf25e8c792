package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// spending has the totals that budgets go by, so each falls to zero when its period ends.
func (p page) spending(t views.Totals, agents []failover.AgentReport) {
	inMonth := func(agent string) spend.Money { return t.Agents[agent].In(spend.Month, t.Now).Charged() }
	names := slices.SortedFunc(maps.Keys(t.Agents), func(a, b string) int {
		return cmp.Or(cmp.Compare(inMonth(b), inMonth(a)), cmp.Compare(a, b))
	})
	for _, period := range []spend.Period{spend.Hour, spend.Day, spend.Month} {
		spent := t.Fleet.In(period, t.Now)
		p.gauge("spent_dollars", "The fleet's cost in this UTC hour, day or month.", spent.Cost.USD(), "period", string(period))
		p.gauge("spent_tokens", "The fleet's tokens in that period.", float64(spent.Tokens), "period", string(period))
		for _, name := range names[:min(len(names), maxNames)] {
			spent, labels := t.Agents[name].In(period, t.Now), []string{"agent", name, "period", string(period)}
			p.gauge("agent_spent_dollars", "An agent's cost in this UTC hour, day or month.", spent.Cost.USD(), labels...)
			p.gauge("agent_spent_tokens", "An agent's tokens in that period.", float64(spent.Tokens), labels...)
		}
	}
	seen := map[[2]string]bool{}
	for _, b := range t.Budgets { // fullest first
		if key := [2]string{b.Agent, b.Period}; !seen[key] && len(seen) < maxNames {
			seen[key] = true
			p.gauge("budget_fill_ratio", "The share of a budget that is spent. The fleet's has no agent.", b.Fill,
				"agent", b.Agent, "period", b.Period)
		}
	}
	braked := 0.0
	for _, a := range agents {
		braked += flag(a.Brake != "")
	}
	p.gauge("agents_braked", "Agents that a stop, a budget or their loops have braked.", braked)
}

package plan

import "github.com/lubdub-go/lubdub/internal/rules/records"

// planSpending tells of budgets that are spent or nearly so. Hosts enforce them, with or without a monitor.
// A paused agent is told of too, since its turns go on.
func (p *planner) planSpending() {
	tell := func(f records.Finding, found bool) {
		if found {
			p.step(func(tx *records.Tx) { p.problems.raise(tx, f) })
		}
	}
	tell(p.FleetOverspending(p.Spent.Total(p.Now)))
	extra := records.BudgetsOf(p.Instances)
	for i := range p.Agents {
		if agent := &p.Agents[i]; !agent.Spent.At.IsZero() {
			tell(p.Overspending(agent, extra[agent.Name]))
		}
	}
}

package doctor

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const reportUsage = "Give its sidecar or `lubdub work` the flag --proxy, or use --stream or an integration. " +
	"docs/guides/budgets.md says which."

// budgeted returns the limits of each agent that any applies to.
func (f *facts) budgeted() map[*records.Agent][]spend.Limit {
	all, extra := map[*records.Agent][]spend.Limit{}, records.BudgetsOf(f.instances)
	for _, a := range f.members {
		if limits := slices.Concat(f.Policy.Limits(a.Name), f.Policy.FleetLimits(), extra[a.Name]); len(limits) > 0 {
			all[a] = limits
		}
	}
	return all
}

// budgets names those that nothing can enforce, since only reported usage counts against one.
func (f *facts) budgets(s *section) {
	var blind, untried, unpriced []string
	for a, limits := range f.budgeted() {
		inDollars := slices.ContainsFunc(limits, func(l spend.Limit) bool { return l.Money > 0 })
		switch {
		case a.Mode() == fleet.Paused:
		case f.unmetered[a.Name]:
			blind = append(blind, a.Name)
		case a.Spent.At.IsZero():
			untried = append(untried, a.Name)
		case inDollars && a.Spent.In(spend.Day, f.Now).Unpriced > 0:
			unpriced = append(unpriced, a.Name)
		}
	}
	s.list(Problem, "nothing can enforce their budgets, since they work and report no usage", blind, reportUsage)
	s.list(Advice, "no usage has been reported yet, and without it nothing can enforce their budgets", untried, reportUsage)
	s.list(Advice, "they call models with no price, which count against their budgets at a high rate", unpriced,
		"`lubdub spend` names the models. Add them to `prices` in the fleet file.")
}

package page

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// groups are what the agents are counted and filtered by, worst first. Each agent is in one.
var groups = []string{"dead", "stuck", "unknown", "braked", "degraded", "quiet", "paused", "healthy"}

func groupOf(a *failover.AgentReport) string {
	switch {
	case a.Mode == fleet.Paused:
		return "paused"
	case a.State != failover.Healthy && a.State != failover.Quiet:
	case a.Brake != "":
		return "braked"
	case a.Degraded:
		return "degraded"
	}
	return string(a.State)
}

func countGroups(agents []failover.AgentReport) map[string]int {
	counts := map[string]int{}
	for _, group := range groups {
		counts[group] = 0
	}
	for i := range agents {
		counts[groupOf(&agents[i])]++
	}
	return counts
}

func worstFirst(a, b failover.AgentReport) int {
	unusual := func(a *failover.AgentReport) bool {
		return a.Severity != fleet.OK || a.Mode != fleet.Active || a.ServedBy != a.Name || len(a.Cooldowns) > 0
	}
	// worker-2 comes before worker-10.
	stem := func(a *failover.AgentReport) string { return strings.TrimRight(a.Name, "0123456789") }
	return cmp.Or(slices.Index(groups, groupOf(&a))-slices.Index(groups, groupOf(&b)), first(unusual(&a), unusual(&b)),
		cmp.Compare(stem(&a), stem(&b)), len(a.Name)-len(b.Name))
}

// AgentFilter chooses the agents of an overview. Empty fields choose all.
type AgentFilter struct {
	Group  string
	Search string // words that the name, state, mode, group or activity has to hold
	Limit  int
	Keep   string // an agent to have whatever the rest says
}

// Narrow returns the overview with only some of its agents, and only the worst of each one's turns and instances.
func (o Overview) Narrow(f AgentFilter) (Overview, error) {
	if f.Group != "" && !slices.Contains(groups, f.Group) {
		return Overview{}, errs.Invalidf("%.64q is not a group of agents; use one of %s", f.Group, human.Join(groups))
	}
	words := strings.Fields(strings.ToLower(f.Search))
	chosen := []failover.AgentReport{}
	for _, a := range o.Report.Agents {
		matches := (f.Group == "" || f.Group == groupOf(&a)) && mentions(&a, words)
		switch {
		case matches && len(chosen) < f.Limit, a.Name == f.Keep:
			chosen = append(chosen, abridged(a))
		case matches:
			o.Omitted.Agents++
		}
	}
	o.Report.Agents = chosen
	return o, nil
}

func mentions(a *failover.AgentReport, words []string) bool {
	if len(words) == 0 {
		return true
	}
	about := strings.ToLower(strings.Join([]string{a.Name, string(a.State), string(a.Mode), groupOf(a), string(a.Activity)}, " "))
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(about, word) })
}

func abridged(a failover.AgentReport) failover.AgentReport {
	const most = 10
	a.Turns = foremost(a.Turns, most, func(t failover.TurnReport) bool {
		return t.Activity == failover.Hung || t.Activity == failover.Looping
	})
	a.Instances = foremost(a.Instances, most, func(i failover.InstanceReport) bool { return i.State != failover.Healthy })
	return a
}

func foremost[T any](all []T, limit int, bad func(T) bool) []T {
	if len(all) <= limit {
		return all
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b T) int { return first(bad(a), bad(b)) })[:limit]
}

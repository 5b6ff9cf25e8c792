package health

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Fleet is every agent by name, and the members of the fleet in order.
type Fleet struct {
	ByName  map[string]*Member
	Members []*Member

	view records.View
}

// Gather collects each agent's evidence. The members are the agents that have ever
// had a heartbeat, that a sidecar waits for, or that the policy names, less the retired.
func Gather(s *Snapshot) *Fleet {
	f := &Fleet{ByName: make(map[string]*Member, len(s.Agents)), view: s.View}
	for i := range s.Agents {
		f.add(&s.Agents[i])
	}
	for name := range s.Policy.Agents {
		f.named(name).InFleet = true
	}
	for i := range s.Instances {
		f.noteInstance(&s.Instances[i])
	}
	for i := range s.Roles {
		if m := f.ByName[s.Roles[i].Primary]; m != nil {
			m.Role = &s.Roles[i]
		}
	}
	for i := range s.Held {
		if m := f.ByName[s.Held[i].ClaimedBy]; m != nil {
			m.held = append(m.held, &s.Held[i])
		}
	}
	f.noteWaiting(s)

	fleetSpent, budgets := s.Spent.Total(s.Now), records.BudgetsOf(s.Instances)
	for name, m := range f.ByName {
		m.Brake = s.Braked(m.Agent, fleetSpent, budgets[name])
		if m.InFleet = m.InFleet && m.Agent.Mode() != fleet.Retired; m.InFleet {
			f.Members = append(f.Members, m)
		}
	}
	slices.SortFunc(f.Members, func(a, b *Member) int { return cmp.Compare(a.Agent.Name, b.Agent.Name) })
	return f
}

func (f *Fleet) add(agent *records.Agent) *Member {
	m := &Member{Agent: agent, Settings: f.view.Policy.Agent(agent.Name), InFleet: agent.HasBeaten()}
	f.ByName[agent.Name] = m
	return m
}

func (f *Fleet) named(name string) *Member {
	if m := f.ByName[name]; m != nil {
		return m
	}
	return f.add(&records.Agent{Name: name})
}

func (f *Fleet) noteInstance(instance *records.Instance) {
	if !instance.Open {
		return
	}
	for _, name := range instance.Agents {
		if instance.Withheld != "" {
			f.named(name).InFleet = true
		}
		if m := f.ByName[name]; m != nil {
			m.Instances = append(m.Instances, Instance{Instance: instance})
		}
	}
}

// noteWaiting charges a waiting task to its queue's agent, and to a standby from when it took the role.
func (f *Fleet) noteWaiting(s *Snapshot) {
	roles := make(map[string]*records.Role, len(s.Roles))
	for i := range s.Roles {
		roles[s.Roles[i].Primary] = &s.Roles[i]
	}
	for i := range s.Heads {
		queue, since := s.Heads[i].QueueName(), s.Heads[i].WaitingSince()
		if since.IsZero() {
			continue
		}
		f.ByName[queue].waits(since)
		if role := roles[queue]; role != nil && role.Away() {
			f.ByName[role.Holder].waits(records.Latest(since, role.Since))
		}
	}
}

// Judge sets every agent's verdicts.
func (f *Fleet) Judge(c Clock) *Fleet {
	for _, m := range f.ByName {
		m.Judge(c)
	}
	return f
}

// Choose returns the members or, given names, those agents whether they exist or not.
func (f *Fleet) Choose(names []string) []*Member {
	if len(names) == 0 {
		return f.Members
	}
	var chosen []*Member
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if m := f.named(name); m.Agent.Mode() != fleet.Retired {
			chosen = append(chosen, m)
		}
	}
	return chosen
}

// Names lists the members.
func (f *Fleet) Names() []string {
	names := make([]string, len(f.Members))
	for i, m := range f.Members {
		names[i] = m.Agent.Name
	}
	return names
}

// Standbys lists an agent's standbys. The default one counts only in a fleet that has it.
func (f *Fleet) Standbys(m *Member) []string {
	if len(m.Settings.Standby) > 0 && f.view.Policy.Agents[m.Agent.Name].Standby == nil {
		if standby := f.ByName[policy.OpsAgent]; standby == nil || !standby.InFleet {
			return nil
		}
	}
	return m.Settings.Standby
}

// FirstStandby returns the first standby that can take an agent's role from its holder, or why none can.
func (f *Fleet) FirstStandby(m *Member, holder string) (name, whyNone string) {
	var reasons []string
	for _, standby := range f.Standbys(m) {
		why := f.ByName[standby].Unavailable()
		if why == "" && standby == holder {
			why = "holds it now"
		}
		if why == "" {
			return standby, ""
		}
		reasons = append(reasons, standby+" "+why)
	}
	return "", cmp.Or(strings.Join(reasons, "; "), "it has none")
}

package failover

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// roster is every agent by name, and the fleet in order.
type roster struct {
	byName  map[string]*member
	members []*member
}

// roster gathers each agent's evidence. The fleet is every agent that has ever
// had a heartbeat, and those that the policy names, less the retired.
func (s *snapshot) roster() roster {
	r := roster{byName: make(map[string]*member, len(s.agents))}
	for i := range s.agents {
		r.add(s, &s.agents[i])
	}
	for name := range s.Policy.Agents {
		if r.byName[name] == nil {
			r.add(s, &records.Agent{Name: name})
		}
	}
	slices.SortFunc(r.members, func(a, b *member) int { return cmp.Compare(a.agent.Name, b.agent.Name) })

	for i := range s.roles {
		if m := r.byName[s.roles[i].Primary]; m != nil {
			m.role = &s.roles[i]
		}
	}
	for i := range s.held {
		if m := r.byName[s.held[i].ClaimedBy]; m != nil && !s.held[i].IsRun {
			m.held = append(m.held, &s.held[i])
		}
	}
	for i := range s.instances {
		for _, name := range s.instances[i].Agents {
			if m := r.byName[name]; m != nil && s.instances[i].Open {
				m.instances = append(m.instances, &s.instances[i])
			}
		}
	}
	r.noteWaiting(s)
	return r
}

func (r *roster) add(s *snapshot, agent *records.Agent) *member {
	_, declared := s.Policy.Agents[agent.Name]
	m := &member{evidence: evidence{agent: agent, settings: s.Policy.Agent(agent.Name)}}
	m.inFleet = (declared || agent.HasBeaten()) && agent.Mode() != fleet.Retired
	m.degraded = agent.Degraded(m.settings, s.Now)
	if r.byName[agent.Name] = m; m.inFleet {
		r.members = append(r.members, m)
	}
	return m
}

// noteWaiting charges a waiting task to its queue's agent, and to a standby from when it took the role.
func (r *roster) noteWaiting(s *snapshot) {
	roles := make(map[string]*records.Role, len(s.roles))
	for i := range s.roles {
		roles[s.roles[i].Primary] = &s.roles[i]
	}
	for i := range s.heads {
		queue, since := s.heads[i].QueueName(), s.heads[i].WaitingSince()
		if since.IsZero() {
			continue
		}
		r.byName[queue].waits(since)
		if role := roles[queue]; role != nil && role.Away() {
			r.byName[role.Holder].waits(records.Latest(since, role.Since))
		}
	}
}

func (r *roster) judge(c clock) {
	for _, m := range r.byName {
		m.judge(c)
	}
}

func (r *roster) names() []string {
	names := make([]string, len(r.members))
	for i, m := range r.members {
		names[i] = m.agent.Name
	}
	return names
}

// standbys lists an agent's standbys. The default one counts only in a fleet that has it.
func (r *roster) standbys(p *policy.Policy, m *member) []string {
	if len(m.settings.Standby) > 0 && p.Agents[m.agent.Name].Standby == nil {
		if standby := r.byName[m.settings.Standby[0]]; standby == nil || !standby.inFleet {
			return nil
		}
	}
	return m.settings.Standby
}

// firstAvailable returns the first standby that can take a role, or why none can.
func (r *roster) firstAvailable(standbys []string) (name, whyNone string) {
	reasons := make([]string, len(standbys))
	for i, standby := range standbys {
		why := r.byName[standby].unavailable()
		if why == "" {
			return standby, ""
		}
		reasons[i] = standby + " " + why
	}
	if len(reasons) == 0 {
		return "", "it has none"
	}
	return "", strings.Join(reasons, "; ")
}

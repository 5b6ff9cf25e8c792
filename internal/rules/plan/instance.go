package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// thresholdsOf returns the range of the infra thresholds of an instance's agents.
func (p *planner) thresholdsOf(instance *records.Instance) (shortest, longest time.Duration) {
	if len(p.Policy.Agents) == 0 || len(instance.Agents) == 0 {
		return p.Policy.InfraThreshold, p.Policy.InfraThreshold
	}
	shortest = human.MaxDuration
	for _, name := range instance.Agents {
		threshold := p.Policy.Agent(name).InfraThreshold
		shortest, longest = min(shortest, threshold), max(longest, threshold)
	}
	return shortest, longest
}

// planInstance closes an instance whose sidecar is gone, so that it is no longer
// counted, and remembers a hang for as long as the instance shows no life.
func (p *planner) planInstance(tx *records.Tx, instance records.Instance) {
	if err := instance.Unreadable(); err != nil {
		p.problems.unreadable(tx, "instance", instance.ID, err)
		return
	}
	_, longest := p.thresholdsOf(&instance)
	switch {
	case !instance.Open:
	case p.clock.Lost(&instance, longest) && !p.clock.Withholding(&instance, longest):
		instance.Open, instance.ClosedAt = false, p.Now
		tx.Save(&instance, &instance.LastSeen, &instance.WithheldAt)
		p.noteLoss(tx, &instance)
	case p.lostWork[instance.ID]:
		instance.HungAt = p.Now
		tx.Save(&instance)
	case !instance.HungAt.IsZero() && p.worksSince(instance.ID, instance.HungAt):
		instance.HungAt = time.Time{}
		tx.Save(&instance)
	}
}

// noteLoss names a silent instance. It updates the pass's agents, so that a later loss in the pass adds to this one.
func (p *planner) noteLoss(tx *records.Tx, instance *records.Instance) {
	var agents []records.Agent
	for _, name := range instance.Agents {
		m := p.fleet.ByName[name]
		// AGENT_DEAD tells of an only instance.
		if m != nil && m.InFleet && m.Agent.Exists() && (len(m.Instances) > 1 || m.Infra.State != health.Dead) {
			agents = append(agents, *m.Agent)
		}
	}
	silence := human.Rough(p.Now.Sub(records.Latest(instance.LastSeen, instance.StartedAt)))
	tx.NoteLoss(instance, agents, fmt.Sprintf("%s fell silent, and was given up after %s", instance.Label(), silence))
	for i := range agents {
		p.fleet.ByName[agents[i].Name].Agent.LostInstances = agents[i].LostInstances
	}
}

func (p *planner) worksSince(instance string, since time.Time) bool {
	return slices.ContainsFunc(p.Held, func(t records.Task) bool { return t.Instance == instance && t.ActiveAt.After(since) })
}

// planReplicas tells of an agent's instances that are bad or missing, while the agent itself is well.
func (p *planner) planReplicas(tx *records.Tx, m *health.Member) {
	name := m.Agent.Name
	switch {
	case m.Agent.Mode() == fleet.Paused:
		return
	case p.clock.Holding, m.Proven().State == health.Unknown:
		p.problems.keep(name, fleet.CodeInstanceStuck, fleet.CodeInstancesLow)
		return
	}
	var ids, troubles, cures []string
	for _, instance := range m.BadInstances() {
		if instance.Overdue {
			ids, cures = append(ids, instance.ID), append(cures, instance.Cure)
			troubles = append(troubles, fmt.Sprintf("%s: %s", instance.Label(), instance.Reason))
		}
	}
	if len(ids) > 0 {
		slices.Sort(ids)
		facet, remedy := strings.Join(ids, ","), "Restart it, or run it under `heartbeat-writer --restart-hung`"
		if !slices.Contains(cures, "") { // so it is news when the cure has failed
			facet, remedy = facet+" curable", "Nothing needs doing yet: "+cures[0]
		}
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeInstanceStuck, Severity: fleet.Warning, Subject: name, Facet: facet,
			Detail: strings.Join(troubles, "; ") + ". " + remedy,
		})
	}

	starting := m.Replacing(p.Now) || p.Now.Sub(m.Agent.DeclaredAt) <= m.Settings.InfraThreshold
	lack := m.Shortfall(p.clock)
	if lack != "" && !m.Proven().Failed() && (!starting || p.problems.isOpen(fleet.CodeInstancesLow, name)) {
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeInstancesLow, Severity: fleet.Warning, Subject: name,
			Detail: lack + ". Start more, or lower its `min_instances`",
		})
	}
}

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
	case p.lostWork[instance.ID]:
		instance.HungAt = p.Now
		tx.Save(&instance)
	case !instance.HungAt.IsZero() && p.worksSince(instance.ID, instance.HungAt):
		instance.HungAt = time.Time{}
		tx.Save(&instance)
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
	var ids, troubles []string
	for _, instance := range m.BadInstances() {
		if instance.Overdue {
			ids, troubles = append(ids, instance.ID), append(troubles, fmt.Sprintf("%s: %s", instance.Label(), instance.Reason))
		}
	}
	if len(ids) > 0 {
		slices.Sort(ids)
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeInstanceStuck, Severity: fleet.Warning, Subject: name, Facet: strings.Join(ids, ","),
			Detail: strings.Join(troubles, "; ") + ". Restart it, or run it under `heartbeat-writer --restart-hung`",
		})
	}

	starting := m.Replacing(p.Now) || p.Now.Sub(m.Agent.DeclaredAt) <= m.Settings.InfraThreshold
	lack := m.Shortfall()
	if lack != "" && !m.Proven().Failed() && (!starting || p.problems.isOpen(fleet.CodeInstancesLow, name)) {
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeInstancesLow, Severity: fleet.Warning, Subject: name,
			Detail: lack + ". Start more, or lower its `min_instances`",
		})
	}
}

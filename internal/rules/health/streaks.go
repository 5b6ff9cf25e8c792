package health

import (
	"cmp"
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// TurnsFailing says that the agent's turns keep going wrong, or is "". That is no verdict, so it moves no role.
func (m *Member) TurnsFailing(c Clock) string {
	failed := m.Agent.FailedTurns
	lasted := failed.LastAt.Sub(failed.Since)
	if failed.Count < activity.FailuresInARow || lasted < m.Settings.FunctionalThreshold ||
		c.Since(failed.LastAt) > c.Policy.StuckDead {
		return ""
	}
	return fmt.Sprintf("%d turns in a row have failed over %s. The last: %s",
		failed.Count, human.Rough(lasted), cmp.Or(failed.Last, "it gave no reason"))
}

// Exchange says that the agent's turns bring nothing new, or is "". It completes "it …".
func (m *Member) Exchange(c Clock) string {
	for _, instance := range m.Instances {
		for _, exchange := range instance.Exchanges {
			if exchange.Agent == m.Agent.Name && !c.Lost(instance.Instance, m.Settings.InfraThreshold) {
				return exchange.Describe(c.Now)
			}
		}
	}
	return ""
}

package health

import (
	"cmp"
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// BrakedForLoops says that the agent is halted because its turns kept looping, or is "".
func (m *Member) BrakedForLoops(c Clock) string {
	looped, brake := m.Agent.LoopedTurns, m.Agent.Brake
	if looped.Count < activity.LoopsInARow || !brake.Until.After(c.Now) {
		return ""
	}
	return fmt.Sprintf("%d turns in a row were aborted as loops, so it is braked for %s more. The last: %s",
		looped.Count, human.Rough(brake.Until.Sub(c.Now)), looped.Last)
}

// TurnsFailing says that the agent's turns keep going wrong, or is "". That is no verdict, so it moves no role.
func (m *Member) TurnsFailing(c Clock) string {
	if braked := m.BrakedForLoops(c); braked != "" {
		return braked
	}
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

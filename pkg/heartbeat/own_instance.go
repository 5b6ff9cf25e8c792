package heartbeat

import (
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// candidateInstances reads the instances that the agent's work may belong to.
func (a *Agent) candidateInstances(into *[]records.Instance) []records.Part {
	switch {
	case a.instance != "":
		return []records.Part{records.Some(into, driver.Select{Keys: []string{a.instance}, Omit: []string{"agents"}})}
	case a.instanceSet:
		return nil
	default:
		return []records.Part{records.OpenInstances(into, driver.Is("host", a.host))}
	}
}

// instanceAmong returns the instance that a claim or a run belongs to: the named one, else the only live one on this host.
func (a *Agent) instanceAmong(view records.View, candidates []records.Instance) string {
	if a.instance != "" {
		if len(candidates) > 0 && !candidates[0].ExitedAt.IsZero() {
			return "" // this process has outlived the one that was watched
		}
		return a.instance
	}
	var live []string
	for _, instance := range candidates {
		if instance.Covers(a.name) && view.Now.Sub(instance.LastSeen) <= view.Policy.Agent(a.name).InfraThreshold {
			live = append(live, instance.ID)
		}
	}
	if len(live) != 1 {
		return ""
	}
	return live[0]
}

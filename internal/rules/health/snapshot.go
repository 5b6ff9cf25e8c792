package health

import (
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Snapshot is the fleet as one read found it.
type Snapshot struct {
	records.View
	Watch     records.Watch
	Problems  []records.Problem
	Roles     []records.Role
	Held      []records.Task
	Heads     []records.Task
	Agents    []records.Agent
	Instances []records.Instance
	Spent     records.FleetShares
}

// Parts is the read that fills s. Its order matters, since the read is not isolated:
// what was decided comes before the facts behind it, and a claim before its owner.
func (s *Snapshot) Parts() []records.Part {
	return []records.Part{
		records.One(&s.Watch, records.WatchKey),
		records.Where(&s.Problems),
		records.Where(&s.Roles),
		records.HeldTasks(&s.Held),
		records.Heads(&s.Heads, nil),
		records.AgentsForJudging(&s.Agents, nil),
		records.OpenInstances(&s.Instances),
		s.Spent.Part(),
	}
}

// PartsFor is Parts for a verdict on some agents alone.
func (s *Snapshot) PartsFor(agents []string) []records.Part {
	return []records.Part{
		records.One(&s.Watch, records.WatchKey),
		records.Where(&s.Roles),
		records.HeldTasks(&s.Held, driver.Cond{Field: driver.ClaimedBy, Op: driver.OneOf, Value: agents}),
		records.Heads(&s.Heads, agents),
		records.AgentsForJudging(&s.Agents, agents),
		records.OpenInstances(&s.Instances, driver.Cond{Field: "agents", Op: driver.HasOneOf, Value: agents}),
		s.Spent.Part(),
	}
}

// Clock returns the snapshot's clock, with no hold.
func (s *Snapshot) Clock() Clock {
	return Clock{Now: s.Now, Policy: s.Policy, Gaps: s.Watch.Gaps, Servers: s.Watch.Servers}
}

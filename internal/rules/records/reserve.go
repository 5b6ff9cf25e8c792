package records

import (
	"cmp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// A task keeps its last attempt for somebody who has not tried it, since those who have may be the fault: for another
// instance or else, after errors, for a standby. It waits outside its queue, as a delayed task does, so that it holds
// up nothing behind it. Claims read such tasks beside the queues' heads.

const (
	// reservedFor bounds the wait for somebody else.
	reservedFor = 5 * time.Minute
	maxTriers   = 32
)

// trier names who makes an attempt: the instance, or the agent if it has none.
func trier(agent, instance string) string { return cmp.Or(instance, "agent "+agent) }

func (t *Task) useAttempt() {
	t.Attempts++
	if t.ClaimedHere() {
		t.TriedBy = including(t.TriedBy, trier(t.ClaimedBy, t.Instance))
		t.TriedBy = t.TriedBy[max(len(t.TriedBy)-maxTriers, 0):]
	}
}

// toAvoid returns one of those who should not have the task's next attempt, or "". One that crashed is gone anyway.
func (t *Task) toAvoid(maxAttempts int) string {
	if t.Attempts != maxAttempts-1 || t.Solo || len(t.TriedBy) == 0 {
		return ""
	}
	return t.TriedBy[len(t.TriedBy)-1]
}

// WasTriedBy reports whether an instance, or an agent that has none, has used one of a reserved task's attempts.
// A standby is somebody else also in the same process, since a gateway gives each agent its own model and tools.
func (t *Task) WasTriedBy(agent, instance string, asStandby bool) bool {
	if asStandby && !slices.ContainsFunc(t.Ended, func(a Attempt) bool { return a.Agent == agent && a.Outcome != Returned }) {
		return false
	}
	return t.Avoids == trier(agent, instance) || slices.Contains(t.TriedBy, trier(agent, instance))
}

// Standbys lists the agents that may take a reserved task from outside its queue.
// The default standby is not among them, since nobody has said that it can do this work.
func (t *Task) Standbys(p *policy.Policy) []string {
	for _, attempt := range slices.Backward(t.Ended) {
		if attempt.Outcome == Errored {
			return p.Agents[t.Queue].Standby
		}
		if attempt.Outcome != Returned {
			break
		}
	}
	return nil
}

// StandsByFor lists, in order, the agents for which the fleet file names a standby.
func StandsByFor(p *policy.Policy, standby string) (names []string) {
	for name := range p.Agents {
		if slices.Contains(p.Agents[name].Standby, standby) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// ReservedTasks reads the tasks of some queues whose last attempt is reserved.
func ReservedTasks(into *[]Task, queues []string) Part {
	const enough = 100
	return Some(into, driver.Select{Limit: enough, Omit: BulkyProps(), Where: []driver.Cond{
		driver.Is(driver.Status, driver.Pending), {Field: driver.Avoids, Op: driver.Present},
		{Field: driver.NotBefore, Op: driver.Present}, {Field: driver.QueueName, Op: driver.OneOf, Value: queues},
	}})
}

// Candidate is an agent that has not tried a reserved task on some of its live instances.
type Candidate struct {
	Instances []*Instance
	Standby   bool // it does not take from the task's queue
}

// Candidates returns, by agent, who could have a reserved task. role is that of its queue, which may be the pool.
func (v View) Candidates(t *Task, role *Role, instances []Instance) map[string]Candidate {
	byAgent, standbys := map[string]Candidate{}, t.Standbys(v.Policy)
	for n := range instances {
		i := &instances[n]
		for _, name := range i.Agents {
			settings := v.Policy.Agent(name)
			takes := name == role.Primary || name == role.Holder || role.Primary == limits.Pool && !settings.SkipsPool
			live := i.HungAt.IsZero() && v.Now.Sub(i.LastSeen) <= settings.InfraThreshold
			if live && (takes || slices.Contains(standbys, name)) && !t.WasTriedBy(name, i.ID, !takes) {
				byAgent[name] = Candidate{append(byAgent[name].Instances, i), !takes}
			}
		}
	}
	return byAgent
}

// Claims reports whether an agent has ever worked, and may claim on one of the instances.
func (v View) Claims(a *Agent, instances []*Instance) bool {
	working := !a.Functional.IsZero() && !a.FoundHung() && a.Mode() == fleet.Active
	return working && a.Degraded(v.Policy.Agent(a.Name), v.Now, instances...) == ""
}

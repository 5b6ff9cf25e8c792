package records

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// A task that has failed on one instance alone keeps its last attempt for another, since the instance may be the fault.
// It waits outside its queue, as a delayed task does, so that it holds up nothing behind it. Claims read such tasks
// beside the queues' heads, and the instance itself takes one only if no other could.

// reservedFor bounds the wait for another instance.
const reservedFor = 5 * time.Minute

func (t *Task) useAttempt() {
	switch {
	case !t.ClaimedHere(), t.Attempts > 0 && t.FailedOn != t.Instance:
		t.FailedOn = ""
	default:
		t.FailedOn = t.Instance
	}
	t.Attempts++
}

// toAvoid returns the instance that should not have the task's next attempt, or "". One that crashed is gone anyway.
func (t *Task) toAvoid(maxAttempts int) string {
	if t.Attempts != maxAttempts-1 || t.Solo {
		return ""
	}
	return t.FailedOn
}

// ReservedTasks reads the tasks of some queues whose last attempt is reserved.
func ReservedTasks(into *[]Task, queues []string) Part {
	const enough = 100
	return Some(into, driver.Select{Limit: enough, Omit: BulkyProps(), Where: []driver.Cond{
		driver.Is(driver.Status, driver.Pending), {Field: driver.Avoids, Op: driver.Present},
		{Field: driver.NotBefore, Op: driver.Present}, {Field: driver.QueueName, Op: driver.OneOf, Value: queues},
	}})
}

// Serving returns the live instances of each agent that takes from a role's queue, which may be the pool.
func (v View) Serving(role *Role, instances []Instance) map[string][]*Instance {
	byAgent := map[string][]*Instance{}
	for n := range instances {
		i := &instances[n]
		for _, name := range i.Agents {
			settings := v.Policy.Agent(name)
			takes := name == role.Primary || name == role.Holder || role.Primary == limits.Pool && !settings.SkipsPool
			if takes && i.HungAt.IsZero() && v.Now.Sub(i.LastSeen) <= settings.InfraThreshold {
				byAgent[name] = append(byAgent[name], i)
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

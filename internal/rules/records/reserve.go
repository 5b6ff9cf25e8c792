package records

import (
	"context"
	"slices"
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

// AnotherCanTry reports whether an instance other than the one that a task avoids could claim it, now or when it is free.
func (s Store) AnotherCanTry(ctx context.Context, t *Task) (bool, error) {
	var instances []Instance
	var role Role
	view, err := s.Read(ctx, OpenInstances(&instances), One(&role, t.Queue))
	if err != nil {
		return false, err
	}
	others := view.serving(&role, slices.DeleteFunc(instances, func(i Instance) bool { return i.ID == t.Avoids }))
	if len(others) == 0 {
		return false, nil
	}
	names := make([]string, 0, len(others))
	for name := range others {
		names = append(names, name)
	}
	var agents []Agent
	view, err = s.Read(ctx, Some(&agents, driver.Select{Keys: names}))
	return slices.ContainsFunc(agents, func(a Agent) bool { return view.claims(&a, others[a.Name]) }), err
}

// serving returns the live instances of each agent that takes from a role's queue, which may be the pool.
func (v View) serving(role *Role, instances []Instance) map[string][]*Instance {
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

// claims reports whether an agent has ever worked, and may claim on one of the instances.
func (v View) claims(a *Agent, instances []*Instance) bool {
	working := !a.Functional.IsZero() && !a.FoundHung() && a.Mode() == fleet.Active
	return working && a.Degraded(v.Policy.Agent(a.Name), v.Now, instances...) == ""
}

package failover

import (
	"context"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Stop brakes an agent or, with [All], each one that the fleet has or its file names, until [Operator.Resume].
// Its turns are aborted, also those that it starts later. It claims nothing, and its tasks go back
// with no attempt used. No role moves. Stop returns the agents' names, and is safe to repeat.
func (o *Operator) Stop(ctx context.Context, agent string) ([]string, error) {
	var held []records.Task
	return o.updateAgents(ctx, agent, func(tx *records.Tx, a *records.Agent) bool {
		tx.Stop(a, held)
		return true
	}, records.HeldTasks(&held))
}

// Resume undoes [Operator.Stop], and makes the agent active whatever its mode. With [All] it changes no mode,
// and returns the names of those that were stopped. A spent budget goes on braking.
func (o *Operator) Resume(ctx context.Context, agent string) ([]string, error) {
	if agent != All {
		return []string{agent}, o.SetMode(ctx, agent, fleet.Active)
	}
	return o.updateAgents(ctx, agent, func(tx *records.Tx, a *records.Agent) bool {
		stopped := a.Brake.Stopped
		tx.Resume(a)
		return stopped
	})
}

// updateAgents changes one agent or all, in one write. It returns the names for which decide is true.
func (o *Operator) updateAgents(
	ctx context.Context, name string, decide func(*records.Tx, *records.Agent) bool, more ...records.Part,
) (names []string, err error) {
	if name != All {
		return []string{name}, o.updateAgent(ctx, name, func(tx *records.Tx, a *records.Agent) error {
			decide(tx, a)
			return nil
		}, more...)
	}
	var found []records.Agent
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		all := slices.Collect(maps.Keys(tx.Policy.Agents))
		for i := range found {
			all = append(all, found[i].Name)
		}
		slices.Sort(all)
		names = []string{}
		for _, agent := range records.AgentsNamed(slices.Compact(all), found) {
			if decide(tx, &agent) {
				tx.SaveAgent(&agent)
				names = append(names, agent.Name)
			}
		}
		return o.expected.ofCount("stop", len(names))
	}, append(more, records.Where(&found))...)
	return names, err
}

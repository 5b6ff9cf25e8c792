package host

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Agents returns the agents that the Writer beats for, sorted.
func (w *Writer) Agents() []string { return slices.Clone(w.current().Agents) }

// SetAgents replaces the agents from the next beat on, and retires those that no instance covers any more.
func (w *Writer) SetAgents(agents []string) error {
	agents, err := sortedAgents(agents)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.agents = agents
	select {
	case w.changed <- struct{}{}:
	default:
	}
	return nil
}

func sortedAgents(agents []string) ([]string, error) {
	if len(agents) == 0 {
		return nil, errs.Invalidf("there are no agents to beat for; name at least one")
	}
	for _, name := range agents {
		if err := limits.AgentName(name); err != nil {
			return nil, err
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(agents))), nil
}

// current returns the instance with the agents that it has now.
func (w *Writer) current() records.Instance {
	w.mu.Lock()
	defer w.mu.Unlock()
	spec := w.spec
	spec.Agents = w.agents
	return spec
}

// retireRemoved follows the arrival that stored the new agents. So of two instances
// that lose an agent at once, the later sees that the other no longer covers it.
func (w *Writer) retireRemoved(ctx context.Context, spec *records.Instance, before []string) error {
	names := slices.DeleteFunc(slices.Clone(before), spec.Covers)
	if len(names) == 0 || w.keepsLeavers {
		return nil
	}
	var removed []records.Agent
	var open []records.Instance
	return w.store.Update(ctx, func(tx *records.Tx) error {
		tx.RetireRemoved(spec, removed, open)
		return nil
	}, records.OpenInstances(&open), records.Some(&removed, driver.Select{Keys: names}))
}

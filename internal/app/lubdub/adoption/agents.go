package adoption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// group is the nodes of one name.
type group struct{ agents, legacy []driver.Node }

func (m *migration) readGroups(ctx context.Context, names []string) (map[string]group, error) {
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	groups := map[string]group{}
	agents, err := m.graph.Nodes(ctx, driver.Agent, names)
	for _, n := range agents {
		groups[n.Key] = group{agents: append(groups[n.Key].agents, n)}
	}
	if err != nil || m.KeepLegacy {
		return groups, err
	}
	legacy, err := m.graph.Nodes(ctx, driver.LegacyBeat, names)
	for _, n := range legacy {
		groups[n.Key] = group{groups[n.Key].agents, append(groups[n.Key].legacy, n)}
	}
	return groups, err
}

// mergeAgents leaves one node for each name. A profile under another name is not a duplicate.
func (m *migration) mergeAgents(ctx context.Context) error {
	view, err := m.store.Read(ctx)
	if err != nil {
		return err
	}
	groups, err := m.readGroups(ctx, nil)
	if err != nil {
		return err
	}
	for _, n := range groups[""].legacy {
		m.report.leave("AgentHeartbeat "+n.ID, "it names no agent")
	}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		if g := groups[name]; name == "" || len(g.agents) < 2 && len(g.legacy) == 0 {
			continue
		}
		var p plan
		err := m.store.UntilSettled(ctx, func() (err error) {
			p, err = m.mergeAgent(ctx, name)
			return err
		})
		switch {
		case errors.Is(err, driver.ErrConstraint):
			m.report.leave("agent "+name, "its nodes are not merged, because "+err.Error())
		case err != nil:
			return err
		default:
			m.noteMerge(p, view)
		}
	}
	return nil
}

// mergeAgent reads, plans and merges once. It fails with driver.ErrConflict if it has to start again.
func (m *migration) mergeAgent(ctx context.Context, name string) (plan, error) {
	groups, err := m.readGroups(ctx, []string{name})
	if err != nil {
		return plan{}, err
	}
	g := groups[name]
	missing := len(g.agents) == 0
	if missing {
		g.agents = []driver.Node{{Prints: map[string]string{}}}
	}
	p := planMerge(name, g.agents, g.legacy)
	if m.DryRun || len(p.Nodes) == 1 {
		return p, nil
	}
	if missing {
		var agent records.Agent
		register := func(tx *records.Tx) error { tx.SaveAgent(&agent); return nil }
		return p, cmp.Or(m.store.Update(ctx, register, records.One(&agent, name)), driver.ErrConflict)
	}
	for done := false; !done; {
		call, cancel := context.WithTimeout(ctx, scanTimeout)
		var moved int
		moved, done, err = m.graph.Merge(call, p.Merge)
		if cancel(); err != nil {
			return p, err
		}
		m.moved += moved
		m.Progress("relationships moved", m.moved)
	}
	return p, nil
}

func (m *migration) noteMerge(p plan, view records.View) {
	r, subject := &m.report, "agent "+p.Name
	r.DuplicatesMerged += p.duplicates
	r.HeartbeatsFolded += p.folded
	for _, why := range p.left {
		r.leave(subject, why)
	}
	for _, c := range p.kept {
		r.Kept = append(r.Kept, Note{subject, c.Name + " as " + c.As})
	}
	if age := view.Now.Sub(p.legacyBeat); age <= view.Policy.Agent(p.Name).InfraThreshold {
		warning := fmt.Sprintf("its AgentHeartbeat was written %s ago, so an older monitor may still need it. "+
			"Stop that monitor and start heartbeat-writer; until then, migrate with --keep-legacy", human.Rough(max(age, 0)))
		r.Warnings = append(r.Warnings, Note{subject, warning})
	}
	if m.DryRun {
		maps.Copy(m.survives, p.survives)
	}
}

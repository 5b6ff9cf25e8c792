package doctor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// facts is all that the checks of the fleet read.
type facts struct {
	records.View
	doubt     storeio.Doubt
	watch     records.Watch
	known     map[string]*records.Agent // every agent that is stored, declared or in the roster
	members   []*records.Agent          // those that should be beating
	gateway   []string                  // those that OpenClaw is known to serve
	instances []records.Instance
	roles     []records.Role
	problems  []records.Problem
	depths    map[string]int
	tasks     []records.Task  // held, first in a queue, or not yet adopted
	blank     []records.Task  // pending, with neither a text nor an assignee
	unmetered map[string]bool // the agents that have worked in the last day, and reported no usage
	resting   map[string]bool // those that have no process, and by the check's verdict need none

	// Only a graph has these.
	nodes, legacy []driver.Node
	unusableIDs   int
	sharedIDs     []string
}

const (
	maxUnfiled   = 2000
	maxSharedIDs = 1000
)

func gather(ctx context.Context, db *fleet.DB, roster []string) (f *facts, err error) {
	f = &facts{known: map[string]*records.Agent{}, unmetered: map[string]bool{}, resting: map[string]bool{}}
	var agents []records.Agent
	var held, heads, unfiled []records.Task
	// Several small reads, because a server that has not seen a large one can take long to plan it.
	for _, parts := range [][]records.Part{
		{records.Depths(&f.depths), records.UnfiledTasks(&unfiled, maxUnfiled)},
		{records.BlankTasks(&f.blank, maxUnfiled), records.Where(&f.problems)},
		{records.HeldTasks(&held), records.Heads(&heads, nil), records.Where(&f.roles)},
		{records.One(&f.watch, records.WatchKey), records.AgentsForJudging(&agents, nil), records.OpenInstances(&f.instances)},
	} {
		if f.View, err = storeio.From(db).Read(ctx, parts...); err != nil {
			return nil, err
		}
	}
	f.tasks = slices.Concat(held, heads, unfiled)
	f.enrol(agents, roster)
	if f.doubt, err = storeio.From(db).Doubt(ctx, f.View, slices.Sorted(maps.Keys(f.known))); err != nil {
		return nil, err
	}
	// A check that cannot tell excuses nobody, and the findings say why it cannot.
	report, _ := failover.Check(ctx, db, failover.CheckOptions{Tier: failover.InfraTier})
	for _, a := range report.Agents {
		agent := f.known[a.Name]
		f.resting[a.Name] = a.State == failover.Healthy && agent != nil && f.hasNoProcess(agent)
	}
	if len(f.budgeted()) > 0 {
		stats, err := views.Of(storeio.From(db)).Stats(ctx, 24*time.Hour)
		if err != nil {
			return nil, err
		}
		for _, s := range stats {
			f.unmetered[s.Agent] = s.Tokens == 0 && s.CostUSD == 0 && (s.Completed > 0 || s.Turns > s.TurnErrors)
		}
	}

	graph, ok := storeio.Backend(db).(driver.Graph)
	if !ok {
		return f, nil
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	if f.nodes, err = graph.Nodes(ctx, driver.Agent, nil); err != nil {
		return nil, err
	}
	if f.legacy, err = graph.Nodes(ctx, driver.LegacyBeat, nil); err != nil {
		return nil, err
	}
	f.unusableIDs, f.sharedIDs, err = graph.BadTaskIDs(ctx, maxSharedIDs)
	return f, err
}

func (f *facts) enrol(agents []records.Agent, roster []string) {
	expected := map[string]bool{}
	for _, name := range slices.AppendSeq(slices.Clip(roster), maps.Keys(f.Policy.Agents)) {
		expected[name], f.known[name] = true, &records.Agent{Name: name}
	}
	for i := range agents {
		f.known[agents[i].Name] = &agents[i]
	}
	for name, agent := range f.known {
		if agent.Mode() == fleet.Retired {
			delete(f.known, name)
		} else if expected[name] || agent.HasBeaten() {
			f.members = append(f.members, agent)
		}
	}
}

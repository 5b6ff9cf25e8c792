// Package survey reads the evidence that health judges, for callers that write nothing and must stay quick in a large fleet.
package survey

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
)

// Agents judges some agents, and reads nothing of the others. wanted names them, and is asked again after
// each read, since the policy and the roles that it finds may add to them. Only those are judged rightly.
func Agents(ctx context.Context, store storeio.Store, wanted func(*health.Snapshot) []string) (*health.Fleet, error) {
	s := health.Snapshot{View: records.View{Policy: store.Policy().Policy}}
	names := []string{}
	for {
		all := slices.Concat(names, wanted(&s))
		for _, role := range s.Roles {
			if slices.Contains(all, role.Holder) {
				all = append(all, role.Primary) // its tasks wait for the holder
			}
		}
		slices.Sort(all)
		all = slices.Compact(all)
		if len(all) == len(names) {
			break
		}
		names = all
		view, err := store.Read(ctx, s.PartsFor(names)...)
		if err != nil {
			return nil, err
		}
		s.View = view
	}
	f := health.Gather(&s).Judge(s.Clock())
	idle := slices.DeleteFunc(slices.Clone(f.Members), func(m *health.Member) bool {
		return !slices.Contains(names, m.Agent.Name) || !m.Unattended(s.Clock())
	})
	found, err := AddUnfiled(ctx, store, &s, idle)
	if found {
		f = health.Gather(&s).Judge(s.Clock())
	}
	return f, err
}

// AddUnfiled adds to the heads the tasks of other programs that have waited too long for idle agents: enough of them to
// show which are neglected. It reports whether it found any.
func AddUnfiled(ctx context.Context, store storeio.Store, s *health.Snapshot, idle []*health.Member) (found bool, err error) {
	open := queuesOf(s, idle)
	open.settle(s.Heads, s.Now)
	for limit := 500; len(open) > 0; {
		var unfiled, due []records.Task
		_, err := store.Read(ctx, records.DueTasks(&due), records.UnfiledTasks(&unfiled, limit,
			driver.Cond{Field: driver.AssignedTo, Op: driver.OneOf, Value: slices.Collect(maps.Keys(open))},
			driver.Cond{Field: driver.CreatedAt, Op: driver.AtMost, Value: s.Now.Add(-open.shortest())}))
		if err != nil {
			return false, err
		}
		s.Heads, found = slices.Concat(s.Heads, unfiled, due), found || len(unfiled)+len(due) > 0
		if len(unfiled) < limit {
			break
		}
		if !open.settle(unfiled, s.Now) { // one agent's backlog must not hide another's
			limit *= 10
		}
	}
	return found, nil
}

// patience has, for each queue in question, how long a task may wait for each of the agents that serve it.
type patience map[string][]time.Duration

func queuesOf(s *health.Snapshot, idle []*health.Member) patience {
	own, queues := make(map[string]time.Duration, len(idle)), make(patience, len(idle))
	for _, m := range idle {
		own[m.Agent.Name], queues[m.Agent.Name] = m.Settings.FunctionalThreshold, []time.Duration{m.Settings.FunctionalThreshold}
	}
	for _, role := range s.Roles {
		if limit, isIdle := own[role.Holder]; isIdle {
			queues[role.Primary] = append(queues[role.Primary], limit)
		}
	}
	return queues
}

// settle drops the queues in which one of the tasks has waited too long, and reports whether there were any.
func (p patience) settle(tasks []records.Task, now time.Time) bool {
	before := len(p)
	for i := range tasks {
		limits, since := p[tasks[i].QueueName()], tasks[i].WaitingSince()
		if limits != nil && !since.IsZero() && now.Sub(since) > slices.Max(limits) {
			delete(p, tasks[i].QueueName())
		}
	}
	return len(p) < before
}

func (p patience) shortest() time.Duration {
	return slices.Min(slices.Concat(slices.Collect(maps.Values(p))...))
}

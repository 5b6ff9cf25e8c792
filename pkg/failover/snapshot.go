package failover

import (
	"cmp"
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// snapshot is the fleet as one read found it.
type snapshot struct {
	records.View
	watch     records.Watch
	problems  []records.Problem
	roles     []records.Role
	held      []records.Task
	heads     []records.Task
	agents    []records.Agent
	instances []records.Instance

	// Only a pass reads these.
	hold    records.Hold
	queues  []records.Queue
	due     []records.Task
	metrics []records.Metric
}

// parts is in an order that matters, since the read is not isolated: what was
// decided comes before the facts behind it, and a claim before its owner.
func (s *snapshot) parts() []records.Part {
	return []records.Part{
		records.One(&s.watch, records.WatchKey),
		records.Where(&s.problems),
		records.Where(&s.roles),
		records.HeldTasks(&s.held),
		records.Heads(&s.heads, nil),
		records.AgentsForJudging(&s.agents, nil),
		records.OpenInstances(&s.instances),
	}
}

func (s *snapshot) load(ctx context.Context, store records.Store) (err error) {
	s.View, err = store.Read(ctx, s.parts()...)
	return err
}

func (s *snapshot) loadForPass(ctx context.Context, store records.Store) (err error) {
	parts := append([]records.Part{records.One(&s.hold, records.HoldKey)}, s.parts()...)
	parts = append(parts, records.Where(&s.queues), records.DueTasks(&s.due), records.Where(&s.metrics))
	if s.View, err = store.Read(ctx, parts...); err != nil {
		return err
	}
	// A claim can name an instance that has been closed, which the read above leaves out.
	known := map[string]bool{"": true}
	for i := range s.instances {
		known[s.instances[i].ID] = true
	}
	var closed []string
	for i := range s.held {
		if id := s.held[i].Instance; !known[id] {
			known[id], closed = true, append(closed, id)
		}
	}
	if len(closed) > 0 {
		var found []records.Instance
		_, err = store.Read(ctx, records.Some(&found, seam.Select{Keys: closed}))
		s.instances = append(s.instances, found...)
	}
	return err
}

// loadUnfiled adds other programs' waiting tasks, for a caller that may not adopt them. It scans every pending task.
func (s *snapshot) loadUnfiled(ctx context.Context, store records.Store) error {
	var unfiled, due []records.Task
	_, err := store.Read(ctx, records.UnfiledTasks(&unfiled, 0), records.DueTasks(&due))
	s.heads = slices.Concat(s.heads, unfiled, due)
	return err
}

func (s *snapshot) clock() clock { return clock{now: s.Now, policy: s.Policy, gaps: s.watch.Gaps} }

// member is an agent with its evidence, and its verdicts once judged.
type member struct {
	evidence
	inFleet           bool
	infra, functional verdict
	degraded          fleet.Reason
	role              *records.Role // nil if it has never moved
}

// roster is every agent by name, and the fleet in order.
type roster struct {
	byName  map[string]*member
	members []*member
}

// roster gathers each agent's evidence. The fleet is every agent that has ever
// had a heartbeat, and those that the policy names, less the retired.
func (s *snapshot) roster() roster {
	r := roster{byName: make(map[string]*member, len(s.agents))}
	for i := range s.agents {
		r.add(s, &s.agents[i])
	}
	for name := range s.Policy.Agents {
		if r.byName[name] == nil {
			r.add(s, &records.Agent{Name: name})
		}
	}
	slices.SortFunc(r.members, func(a, b *member) int { return cmp.Compare(a.agent.Name, b.agent.Name) })

	for i := range s.roles {
		if m := r.byName[s.roles[i].Primary]; m != nil {
			m.role = &s.roles[i]
		}
	}
	for i := range s.held {
		if m := r.byName[s.held[i].ClaimedBy]; m != nil && !s.held[i].IsRun {
			m.held = append(m.held, &s.held[i])
		}
	}
	for i := range s.instances {
		for _, name := range s.instances[i].Agents {
			if m := r.byName[name]; m != nil && s.instances[i].Open {
				m.instances = append(m.instances, &s.instances[i])
			}
		}
	}
	r.noteWaiting(s)
	return r
}

func (r *roster) add(s *snapshot, agent *records.Agent) *member {
	_, declared := s.Policy.Agents[agent.Name]
	m := &member{evidence: evidence{agent: agent, settings: s.Policy.Agent(agent.Name)}}
	m.inFleet = (declared || agent.HasBeaten()) && agent.Mode() != fleet.Retired
	m.degraded = agent.Degraded(m.settings, s.Now)
	if r.byName[agent.Name] = m; m.inFleet {
		r.members = append(r.members, m)
	}
	return m
}

// noteWaiting charges a waiting task to its queue's agent, and to a standby from when it took the role.
func (r *roster) noteWaiting(s *snapshot) {
	roles := make(map[string]*records.Role, len(s.roles))
	for i := range s.roles {
		roles[s.roles[i].Primary] = &s.roles[i]
	}
	for i := range s.heads {
		queue, since := s.heads[i].QueueName(), s.heads[i].WaitingSince()
		if since.IsZero() {
			continue
		}
		r.byName[queue].waits(since)
		if role := roles[queue]; role != nil && role.Away() {
			r.byName[role.Holder].waits(records.Latest(since, role.Since))
		}
	}
}

func (r *roster) judge(c clock) {
	for _, m := range r.byName {
		m.judge(c)
	}
}

func (r *roster) names() []string {
	names := make([]string, len(r.members))
	for i, m := range r.members {
		names[i] = m.agent.Name
	}
	return names
}

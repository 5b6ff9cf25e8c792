package failover

import (
	"context"
	"slices"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/records"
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
		_, err = store.Read(ctx, records.Some(&found, driver.Select{Keys: closed}))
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

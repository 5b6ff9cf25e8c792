package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// planQueues looks at each queue that has ready tasks.
func (p *planner) planQueues() {
	heads := map[string][]*records.Task{}
	for i := range p.Heads {
		name := p.Heads[i].QueueName()
		heads[name] = append(heads[name], &p.Heads[i])
	}
	stored := make(map[string]records.Queue, len(heads))
	for _, queue := range p.Queues {
		if heads[queue.Name] != nil {
			stored[queue.Name] = queue
		}
	}
	for _, name := range slices.Sorted(maps.Keys(heads)) {
		queue := stored[name]
		queue.Name = name
		p.step(func(tx *records.Tx) { p.planQueue(tx, queue, heads[name]) })
	}
}

// planQueue warns of ready tasks that nobody takes.
func (p *planner) planQueue(tx *records.Tx, queue records.Queue, heads []*records.Task) {
	limit := p.Policy.QueueStalled
	waiting, ids := p.Now, make([]string, len(heads))
	for i, head := range heads {
		if ids[i] = head.ID; cmp.Or(head.WaitingSince(), p.Now).Before(waiting) {
			waiting = head.WaitingSince()
		}
	}
	slices.Sort(ids)

	// Other programs take tasks without stamping the queue, so watch the heads of one that seems slow.
	const notesPerLimit = 15
	open := p.problems.isOpen(fleet.CodeQueueStalled, queue.Name)
	if slow := p.Now.Sub(records.Latest(waiting, queue.TakenAt)) > limit/notesPerLimit; queue.Exists() && (open || slow) {
		watched := !queue.NotedAt.Before(queue.TakenAt)
		if watched && slices.ContainsFunc(queue.Heads, func(id string) bool { return !slices.Contains(ids, id) }) {
			queue.TakenAt = p.Now
		}
		if !watched || !slices.Equal(queue.Heads, ids) {
			queue.Heads, queue.NotedAt = ids, p.Now
			tx.Save(&queue)
		}
	}

	since := records.Latest(waiting, queue.TakenAt)
	owner := p.fleet.ByName[queue.Name]
	if owner != nil && (owner.Agent.Mode() == fleet.Paused || owner.Brake != "" || owner.BetweenRuns()) {
		return
	}
	if p.clock.Past(since, limit) || open && p.clock.Since(since) > limit {
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeQueueStalled, Severity: fleet.Warning, Subject: queue.Name,
			Detail: fmt.Sprintf("%s has ready tasks, and none has been taken for %s. See `lubdub status`",
				queueLabel(queue.Name), human.Rough(p.Now.Sub(since))),
		})
	}
}

func queueLabel(name string) string {
	if name == limits.Pool {
		return "the pool"
	}
	return "the queue of " + name
}

// UnusedQueues lists the queues that have been empty and untouched for the retention. Filing a task makes its queue again.
func UnusedQueues(s *Snapshot) (unused []records.Queue) {
	busy := make(map[string]bool, len(s.Heads))
	for i := range s.Heads {
		busy[s.Heads[i].Queue] = true
	}
	for _, queue := range s.Queues {
		untouched := s.Now.Sub(records.Latest(queue.TakenAt, queue.FiledAt))
		if !busy[queue.Name] && untouched > s.Policy.Retention && len(unused) < Batch {
			unused = append(unused, queue)
		}
	}
	return unused
}

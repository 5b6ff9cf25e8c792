package failover

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// tidyBatch bounds each kind of chore in one pass. A full batch is followed up by the next.
	tidyBatch = 500
	// exhaustedShownFor is how long a failed task stays among the open problems if nobody acts.
	exhaustedShownFor = 24 * time.Hour
)

// tidy does the chores that need reads of their own.
func (m *Monitor) tidy(ctx context.Context, s *snapshot, report *PassReport) error {
	if s.Policy.ReassignOnFailover {
		if err := m.reassign(ctx, report); err != nil {
			return err
		}
	}
	if s.Now.Sub(m.tidiedAt).Abs() < min(time.Minute, s.Policy.Retention) {
		return nil
	}
	var c chores
	view, err := m.store.Read(ctx, c.parts(s)...)
	if err != nil {
		return err
	}
	steps, more := c.plan(view)
	if !more {
		m.tidiedAt = s.Now
	}
	return m.commitAll(ctx, steps, report)
}

// chores is what has outlived the retention, and the tasks that open problems are about.
type chores struct {
	tasks         []records.Task
	events        []records.Event
	notifications []records.Notification
	failovers     []records.Failover
	instances     []records.Instance
	mutes         []records.Mute

	problems []records.Problem
	subjects []records.Task
}

func (c *chores) parts(s *snapshot) []records.Part {
	expired := func(field string, more ...driver.Cond) driver.Select {
		return driver.Select{Where: append(more, driver.Cond{Field: field, Op: driver.AtMost, Value: s.Now.Add(-s.Policy.Retention)}), Limit: tidyBatch}
	}
	ended := []string{string(fleet.Completed), string(fleet.Failed), string(fleet.Cancelled), string(fleet.ResetAfterTimeout)}
	tasks := expired(driver.EndedAt, driver.Is(driver.Own, true), driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: ended})
	tasks.Omit = records.BulkyProps()

	var subjects []string
	for _, problem := range s.problems {
		if problem.Code == fleet.CodeTaskExhausted || problem.Code == fleet.CodeTaskTimeout {
			c.problems, subjects = append(c.problems, problem), append(subjects, problem.Subject)
		}
	}
	return []records.Part{
		records.Some(&c.tasks, tasks),
		records.Some(&c.events, expired(driver.At)),
		records.Some(&c.notifications, expired(driver.EndedAt)),
		records.Some(&c.failovers, expired(driver.EndedAt)),
		records.Some(&c.instances, expired(driver.ClosedAt)),
		records.Some(&c.mutes, expired("until")),
		records.Some(&c.subjects, driver.Select{Keys: records.Keys(subjects), Omit: records.BulkyProps()}),
	}
}

// plan returns the changes, and whether there is more to prune than they cover.
func (c *chores) plan(view records.View) (steps []*records.Tx, more bool) {
	steps = []*records.Tx{
		deleteAll(view, c.tasks, func(t *records.Task) []records.Field { return []records.Field{&t.Status, &t.EndedAt} }),
		deleteAll(view, c.instances, func(i *records.Instance) []records.Field { return []records.Field{&i.ClosedAt} }),
		deleteAll(view, c.mutes, func(m *records.Mute) []records.Field { return []records.Field{&m.Until} }),
		deleteAll(view, c.events, nil), deleteAll(view, c.notifications, nil), deleteAll(view, c.failovers, nil),
	}
	tasks := make(map[string]records.Task, len(c.subjects))
	for _, task := range c.subjects {
		tasks[task.ID] = task
	}
	for _, problem := range c.problems {
		tx, task := records.NewTx(view), tasks[problem.Subject]
		switch {
		case task.Status != fleet.Failed && task.Status != fleet.Frozen:
			tx.Resolve(&problem, "the task has been changed or removed")
		case task.Status == fleet.Frozen && view.Policy.AutoResetFrozen:
			tx.ResetRun(&task, &problem)
		case task.Status == fleet.Failed && view.Now.Sub(problem.Since) > exhaustedShownFor:
			tx.Resolve(&problem, "nobody retried it within a day; it stays failed")
		}
		steps = append(steps, tx)
	}
	return steps, max(len(c.tasks), len(c.events), len(c.notifications), len(c.failovers), len(c.instances)) == tidyBatch
}

func deleteAll[T any, P interface {
	*T
	records.Record
}](view records.View, all []T, factsOf func(P) []records.Field) *records.Tx {
	tx := records.NewTx(view)
	for i := range all {
		var facts []records.Field
		if factsOf != nil {
			facts = factsOf(&all[i])
		}
		tx.Delete(P(&all[i]), facts...)
	}
	return tx
}

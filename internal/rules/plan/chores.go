package plan

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// Batch bounds each kind of chore in one pass. A full batch is followed up by the next.
	Batch = 500
	// exhaustedShownFor is how long a failed task stays among the open problems if nobody acts.
	exhaustedShownFor = 24 * time.Hour
)

// Chores is what has outlived the retention, and the tasks that open problems are about.
type Chores struct {
	tasks         []records.Task
	events        []records.Event
	notifications []records.Notification
	failovers     []records.Failover
	instances     []records.Instance
	mutes         []records.Mute
	rollups       []records.Rollup
	summaries     []records.Summary

	problems []records.Problem
	subjects []records.Task
}

// Parts is the read that fills c, after the pass that read s.
func (c *Chores) Parts(s *Snapshot) []records.Part {
	expired := func(field string, more ...driver.Cond) driver.Select {
		old := driver.Cond{Field: field, Op: driver.AtMost, Value: s.Now.Add(-s.Policy.Retention)}
		return driver.Select{Where: append(more, old), Limit: Batch}
	}
	ended := []string{string(fleet.Completed), string(fleet.Failed), string(fleet.Cancelled), string(fleet.ResetAfterTimeout)}
	tasks := expired(driver.EndedAt, driver.Is(driver.Own, true),
		driver.Cond{Field: driver.Status, Op: driver.OneOf, Value: ended})
	tasks.Omit = records.BulkyProps()

	var subjects []string
	for _, problem := range s.Problems {
		if slices.Contains([]fleet.Code{fleet.CodeTaskExhausted, fleet.CodeTaskTimeout, fleet.CodeTaskBouncing}, problem.Code) {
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
		s.ExpiredRollups(&c.rollups, Batch),
		records.Summaries(&c.summaries, Batch),
		records.Some(&c.subjects, driver.Select{Keys: records.Keys(subjects), Omit: records.BulkyProps()}),
	}
}

// Plan returns the changes, and whether there is more to prune than they cover.
func (c *Chores) Plan(view records.View) (steps []*records.Tx, more bool) {
	pruning := records.NewTx(view)
	pruning.Prune(c.tasks)
	steps = []*records.Tx{
		pruning,
		deleteAll(view, c.instances, func(i *records.Instance) []records.Field { return []records.Field{&i.ClosedAt} }),
		deleteAll(view, c.mutes, func(m *records.Mute) []records.Field { return []records.Field{&m.Until} }),
		deleteAll(view, c.events, nil), deleteAll(view, c.notifications, nil), deleteAll(view, c.failovers, nil),
		deleteAll(view, c.rollups, func(r *records.Rollup) []records.Field { return []records.Field{&r.From} }),
		deleteAll(view, c.summaries, nil),
	}
	tasks := make(map[string]records.Task, len(c.subjects))
	for _, task := range c.subjects {
		tasks[task.ID] = task
	}
	for _, problem := range c.problems {
		tx, task := records.NewTx(view), tasks[problem.Subject]
		switch {
		case problem.Code == fleet.CodeTaskBouncing:
			if !task.Bouncing() {
				tx.Resolve(&problem, "the task has ended or got further")
			}
		case task.Status != fleet.Failed && task.Status != fleet.Frozen:
			tx.Resolve(&problem, "the task has been changed or removed")
		case task.Status == fleet.Frozen && view.Policy.AutoResetFrozen:
			tx.ResetRun(&task, &problem)
		case task.Status == fleet.Failed && view.Now.Sub(problem.Since) > exhaustedShownFor:
			tx.Resolve(&problem, "nobody retried it within a day; it stays failed")
		}
		steps = append(steps, tx)
	}
	return steps, max(len(c.tasks), len(c.events), len(c.notifications), len(c.failovers), len(c.instances)) == Batch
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

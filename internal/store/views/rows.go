package views

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// counted is one read of all the places that have rows of a period.
type counted struct {
	records.View
	rolled             records.Rolled
	hours, days, loose []records.Rollup
	agents             []records.Agent
}

// countedSince reads the rows from the full hour of start on. Whole days come as such, unless byHour.
func (r Reader) countedSince(ctx context.Context, start time.Time, byHour bool, agents []string) (*counted, error) {
	const day = 24 * time.Hour
	start = start.Truncate(time.Hour)
	c, end := &counted{}, start.Add(2*human.MaxDuration)
	midnight := start.Add(day - time.Hour).Truncate(day)
	if byHour {
		midnight = end
	}
	a := &records.Agent{}
	needed := records.Names(a, &a.Recent, &a.CountLog)
	return c, r.store.UntilSettled(ctx, func() (err error) {
		var after records.Rolled
		c.View, err = r.store.Read(ctx, records.One(&c.rolled, records.RolledKey),
			records.RollupsOf(&c.hours, records.Hourly, start, midnight),
			records.RollupsOf(&c.days, records.Daily, midnight, end),
			records.LooseRollups(&c.loose, 0), records.Some(&c.agents, driver.Select{Keys: agents, Only: needed}),
			records.One(&after, records.RolledKey))
		if err == nil && after.Revision != c.rolled.Revision {
			return driver.ErrConflict
		}
		return err
	})
}

// rows leaves out those to which nothing has been added since start.
func (c *counted) rows(start time.Time) iter.Seq[rollup.Row] {
	var sources []iter.Seq[rollup.Row]
	for _, rollups := range [][]records.Rollup{c.hours, c.days, c.loose} {
		for i := range rollups {
			sources = append(sources, rollups[i].Rows.Rows())
		}
	}
	for i := range c.agents {
		sources = append(sources, c.agents[i].Counted())
	}
	start = start.Truncate(time.Second)
	return func(yield func(rollup.Row) bool) {
		for _, source := range sources {
			for row := range source {
				if !row.At.Before(start) && !yield(row) {
					return
				}
			}
		}
	}
}

// Attempts returns a row for each attempt that ended from a time on, as its task shows it.
func (r Reader) Attempts(ctx context.Context, start time.Time) (rows []rollup.Row, err error) {
	for _, own := range []bool{true, false} {
		err := r.eachTaskEndedSince(ctx, own, start, func(task *records.Task) {
			for _, attempt := range task.Attempted() {
				if row, counts := attempt.Row(); counts && !row.At.Before(start) {
					rows = append(rows, row)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// eachTaskEndedSince reads in pages, so that no one call is large. A page is also short when tasks change
// under it, so it is the last only if it is short and has nothing from before the walk began.
func (r Reader) eachTaskEndedSince(ctx context.Context, own bool, start time.Time, visit func(*records.Task)) error {
	t := &records.Task{}
	needed := records.Names(t, &t.Status, &t.ClaimedBy, &t.ClaimedAt, &t.CompletedAt, &t.EndedAt, &t.Ended, &t.IsRun, &t.FrozenAt)
	seen := map[string]bool{}
	var began time.Time
	for size := batch; ; {
		var page []records.Task
		view, err := r.store.Read(ctx, records.Some(&page, driver.Select{
			Where:   []driver.Cond{driver.Is(driver.Own, own), atLeast(driver.EndedAt, start)},
			OrderBy: driver.EndedAt, Limit: size, Only: needed,
		}))
		began = cmp.Or(began, view.Now)
		behind := false
		for i := range page {
			if !seen[page[i].ID] {
				seen[page[i].ID], behind = true, behind || !page[i].EndedAt.After(began)
				visit(&page[i])
			}
		}
		if err != nil || len(page) < size && !behind {
			return err
		}
		if last := page[len(page)-1].EndedAt; last.After(start) {
			start = last
		} else {
			size *= 2 // a whole page ended at one instant
		}
	}
}

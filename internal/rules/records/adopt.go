package records

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// scanEvery keeps another program's task claimable within 5 s. The whole fleet shares one schedule.
const scanEvery = 4 * time.Second

// A sweep is a scan of every pending task. No index of Neo4j's finds what a node lacks, so with
// a long backlog the sweeps are spaced out, and the scans between them read only what is new.
const (
	sweptEachScan = 10_000 // pending tasks
	restPerSweep  = 200    // times what it took
	longestRest   = 5 * time.Minute
	clockSlack    = time.Minute // how far behind another program's clock may be
)

const (
	refileBatch = 500
	// These keep a huge backlog from holding up one claim or pass. The next scan goes on.
	adoptAtOnce = 10 * refileBatch
	adoptFor    = CallTimeout / 5
)

// DueTasks reads the tasks whose retry delay is over.
func DueTasks(into *[]Task) Part {
	return Some(into, driver.Select{
		Where: []driver.Cond{driver.Is(driver.Status, driver.Pending), {Field: driver.NotBefore, Op: driver.Due}},
		Limit: refileBatch, Omit: BulkyProps(),
	})
}

// UnfiledTasks reads up to limit pending tasks that another program wrote or changed; 0 is all.
func UnfiledTasks(into *[]Task, limit int, conds ...driver.Cond) Part {
	return Some(into, driver.Select{View: driver.Unfiled, Where: conds, Limit: limit, Omit: BulkyProps()})
}

// BlankTasks reads some of the pending tasks that have neither a text nor an assignee. No scan adopts those.
func BlankTasks(into *[]Task, limit int) Part {
	blank := func(field string) []driver.Cond {
		return []driver.Cond{{Field: field, Op: driver.Absent}, driver.Is(field, "")}
	}
	var selects []driver.Select
	for _, text := range blank(driver.Description) {
		for _, assignee := range blank(driver.AssignedTo) {
			where := []driver.Cond{driver.Is(driver.Status, driver.Pending), text, assignee}
			selects = append(selects, driver.Select{Kind: driver.Task, Where: where, Limit: limit, Omit: BulkyProps()})
		}
	}
	return Part{selects, func(found [][]driver.Record) { *into = decodeAll[Task](slices.Concat(found...)) }}
}

// ScanDue reports whether it is time to look for other programs' tasks.
func (v View) ScanDue() bool { return v.scanIn() <= 0 }

func (v View) scanIn() time.Duration {
	switch age := v.Now.Sub(v.Dispatch.ScannedAt); {
	case v.Missing:
		return scanEvery
	case age < -scanEvery:
		return 0
	default:
		return scanEvery - age
	}
}

// Ready files the due tasks and, when a scan is due, other programs' tasks.
// It reports whether the queues may have changed since view was read.
func (s Store) Ready(ctx context.Context, view View, due []Task) (changed bool, err error) {
	if _, err := s.refile(ctx, view, due); err != nil || !view.ScanDue() {
		return len(due) > 0, err
	}
	// Winning the schedule first means that one process scans, however many poll.
	tx := NewTx(view)
	tx.Dispatch.ScannedAt = view.Now
	tx.Save(&tx.Dispatch)
	if err := s.Commit(ctx, tx); errors.Is(err, driver.ErrConflict) {
		return len(due) > 0, nil
	} else if err != nil {
		return false, err
	}
	adopted, err := s.scan(ctx, view)
	return len(due)+adopted > 0, err
}

func (s Store) scan(ctx context.Context, view View) (adopted int, err error) {
	start := time.Now()
	more := func(adopted int) bool { return adopted < adoptAtOnce && time.Since(start) < adoptFor }
	if rest := view.Dispatch.SweepAt.Sub(view.Now); rest > 0 && rest <= longestRest {
		return s.Adopt(ctx, more, driver.Cond{Field: driver.CreatedAt, Op: driver.AtLeast, Value: view.Now.Add(-clockSlack)})
	}
	adopted, err = s.Adopt(ctx, more)
	rest := min(restPerSweep*time.Since(start), longestRest)
	if err != nil || adopted >= refileBatch || rest <= scanEvery {
		return adopted, err
	}
	var depths map[string]int
	if view, err = s.Read(ctx, Depths(&depths)); err != nil {
		return adopted, err
	}
	pending := 0
	for _, depth := range depths {
		pending += depth
	}
	if pending <= sweptEachScan { // the store was only slow
		return adopted, nil
	}
	tx := NewTx(view)
	tx.Dispatch.SweepAt = view.Now.Add(min(rest, scanEvery*time.Duration(pending)/sweptEachScan))
	tx.Put(&tx.Dispatch)
	return adopted, s.Commit(ctx, tx)
}

// Adopt files every pending task that another program wrote or changed, in
// batches, for as long as more says so, given how many so far.
func (s Store) Adopt(ctx context.Context, more func(adopted int) bool, conds ...driver.Cond) (adopted int, err error) {
	for {
		var tasks []Task
		view, err := s.Read(ctx, UnfiledTasks(&tasks, refileBatch, conds...))
		if err != nil {
			return adopted, err
		}
		filed, err := s.refile(ctx, view, tasks)
		if adopted += filed; err != nil || filed == 0 || !more(adopted) || len(tasks) < refileBatch {
			return adopted, err
		}
	}
}

// refile leaves out of a batch that conflicts what somebody else has filed or changed meanwhile.
// If that is nothing, it halves the batch, so that one contested task does not hold back the rest.
func (s Store) refile(ctx context.Context, view View, tasks []Task) (filed int, err error) {
	tx := NewTx(view)
	for _, task := range tasks {
		tx.Refile(&task)
	}
	switch err := s.Commit(ctx, tx); {
	case err == nil:
		return len(tasks), nil
	case !errors.Is(err, driver.ErrConflict):
		return 0, err
	case len(tasks) == 1:
		return 0, nil
	}
	untouched, err := s.untouched(ctx, tasks)
	if err != nil {
		return 0, err
	}
	if len(untouched) < len(tasks) {
		return s.refile(ctx, view, untouched)
	}
	first, err := s.refile(ctx, view, tasks[:len(tasks)/2])
	if err != nil {
		return first, err
	}
	second, err := s.refile(ctx, view, tasks[len(tasks)/2:])
	return first + second, err
}

// untouched returns those of the tasks that are still stored as they were read.
func (s Store) untouched(ctx context.Context, tasks []Task) ([]Task, error) {
	ids := make([]string, len(tasks))
	for i := range tasks {
		ids[i] = tasks[i].ID
	}
	var stored []Task
	if _, err := s.Read(ctx, Some(&stored, driver.Select{Keys: ids, Omit: BulkyProps()})); err != nil {
		return nil, err
	}
	byID := make(map[string][]driver.Props, len(stored)) // another program may have used an id twice
	for i := range stored {
		byID[stored[i].ID] = append(byID[stored[i].ID], stored[i].raw)
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(t Task) bool {
		return !slices.ContainsFunc(byID[t.ID], func(now driver.Props) bool { return reflect.DeepEqual(now, t.raw) })
	}), nil
}

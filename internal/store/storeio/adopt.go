package storeio

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// A sweep is a scan of every pending task. No index of Neo4j's finds what a node lacks, so with
// a long backlog the sweeps are spaced out, and the scans between them read only what is new.
const (
	sweptEachScan = 10_000 // pending tasks
	pausePerSweep = 200    // times what it took
	longestPause  = 5 * time.Minute
	clockSlack    = time.Minute // how far behind another program's clock may be
)

const (
	// These keep a huge backlog from holding up one claim or pass. The next scan goes on.
	adoptAtOnce = 10 * records.RefileBatch
	adoptFor    = driver.CallTimeout / 5
)

// Ready files the due tasks and, when a scan is due, other programs' tasks.
// It reports whether the queues may have changed since view was read.
func (s Store) Ready(ctx context.Context, view records.View, due []records.Task) (changed bool, err error) {
	if _, err := s.refile(ctx, view, due); err != nil || !view.ScanDue() {
		return len(due) > 0, err
	}
	// Winning the schedule first means that one process scans, however many poll.
	tx := records.NewTx(view)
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

func (s Store) scan(ctx context.Context, view records.View) (adopted int, err error) {
	start := time.Now()
	more := func(adopted int) bool { return adopted < adoptAtOnce && time.Since(start) < adoptFor }
	if pause := view.Dispatch.SweepAt.Sub(view.Now); pause > 0 && pause <= longestPause {
		return s.Adopt(ctx, more, driver.Cond{Field: driver.CreatedAt, Op: driver.AtLeast, Value: view.Now.Add(-clockSlack)})
	}
	adopted, err = s.Adopt(ctx, more)
	pause := min(pausePerSweep*time.Since(start), longestPause)
	if err != nil || adopted >= records.RefileBatch || pause <= records.ScanEvery {
		return adopted, err
	}
	var depths map[string]int
	if view, err = s.Read(ctx, records.Depths(&depths)); err != nil {
		return adopted, err
	}
	pending := 0
	for _, depth := range depths {
		pending += depth
	}
	if pending <= sweptEachScan { // the store was only slow
		return adopted, nil
	}
	tx := records.NewTx(view)
	tx.Dispatch.SweepAt = view.Now.Add(min(pause, records.ScanEvery*time.Duration(pending)/sweptEachScan))
	tx.Put(&tx.Dispatch)
	return adopted, s.Commit(ctx, tx)
}

// Adopt files every pending task that another program wrote or changed, in
// batches, for as long as more says so, given how many so far.
func (s Store) Adopt(ctx context.Context, more func(adopted int) bool, conds ...driver.Cond) (adopted int, err error) {
	for {
		var tasks []records.Task
		view, err := s.Read(ctx, records.UnfiledTasks(&tasks, records.RefileBatch, conds...))
		if err != nil {
			return adopted, err
		}
		filed, err := s.refile(ctx, view, tasks)
		if adopted += filed; err != nil || filed == 0 || !more(adopted) || len(tasks) < records.RefileBatch {
			return adopted, err
		}
	}
}

// refile leaves out of a batch that conflicts what somebody else has filed or changed meanwhile.
// If that is nothing, it halves the batch, so that one contested task does not hold back the rest.
func (s Store) refile(ctx context.Context, view records.View, tasks []records.Task) (filed int, err error) {
	tx := records.NewTx(view)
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
func (s Store) untouched(ctx context.Context, tasks []records.Task) ([]records.Task, error) {
	ids := make([]string, len(tasks))
	for i := range tasks {
		ids[i] = tasks[i].ID
	}
	var stored []records.Task
	if _, err := s.Read(ctx, records.Some(&stored, driver.Select{Keys: ids, Omit: records.BulkyProps()})); err != nil {
		return nil, err
	}
	byID := make(map[string][]*records.Task, len(stored)) // another program may have used an id twice
	for i := range stored {
		byID[stored[i].ID] = append(byID[stored[i].ID], &stored[i])
	}
	return slices.DeleteFunc(slices.Clone(tasks), func(t records.Task) bool {
		return !slices.ContainsFunc(byID[t.ID], t.ReadAs)
	}), nil
}

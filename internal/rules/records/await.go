package records

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/wake"
)

// Await returns when it may be worth reading again, after limit at the latest, or when ctx ends.
func (s Store) Await(ctx context.Context, want wake.Want, limit time.Duration) {
	s.handle.Watcher().Wait(ctx, lookout{s}, want, limit)
}

// NoteWork says that this process has just ended a claim, so that it looks more often for a while.
func (s Store) NoteWork() { s.handle.Watcher().NoteWork() }

// lookout reads the heads of the queues, and no counter of additions. So it sees the tasks of programs that
// would not raise one, no write queues on it, and a task that is taken at once wakes nobody else.
type lookout struct{ store Store }

func (l lookout) Version(ctx context.Context) (int64, bool) {
	if versioned, ok := l.store.handle.Store().(driver.Versioned); ok {
		return versioned.Version(ctx)
	}
	return 0, false
}

func (l lookout) Look(ctx context.Context, q wake.Question) (wake.Sighting, error) {
	var dispatch Dispatch
	var heads, delayed []Task
	parts := []Part{One(&dispatch, driver.DispatchKey)}
	if q.Claims {
		parts = append(parts,
			Some(&heads, driver.Select{View: driver.Heads, Keys: Keys(q.Queues), Only: []string{driver.QueueName}}),
			Some(&delayed, driver.Select{
				Where:   []driver.Cond{driver.Is(driver.Status, driver.Pending), {Field: driver.NotBefore, Op: driver.Present}},
				OrderBy: driver.NotBefore, Limit: 1, Only: []string{driver.NotBefore},
			}))
	}
	snapshot, err := l.store.load(ctx, parts)
	if err != nil {
		return wake.Sighting{}, err
	}
	view := View{Now: snapshot.Now, Dispatch: dispatch, Missing: snapshot.Missing}
	seen := wake.Sighting{Revision: dispatch.Revision, FilingIn: view.scanIn(), Crowd: dispatch.crowd(view.Now)}
	seen.Ready = make(map[string]bool, len(heads))
	for i := range heads {
		seen.Ready[heads[i].Queue] = true
	}
	if len(delayed) > 0 {
		seen.FilingIn = min(seen.FilingIn, delayed[0].NotBefore.Sub(view.Now))
	}
	if q.Enrol && len(heads) == 0 && !view.Missing { // work comes first
		tx := NewTx(view)
		tx.enrol()
		seen.Enrolled = l.store.Commit(ctx, tx) == nil // or else the next look tries
	}
	return seen, nil
}

// crowd is about how many processes wait for work.
func (d *Dispatch) crowd(now time.Time) int {
	if now.Sub(d.CensusAt).Abs() >= 2*wake.CensusWindow {
		return 0
	}
	return max(d.Counted, d.CountedBefore)
}

// enrol counts one more waiting process. Each does so once in a window, so the last full window has them all.
func (tx *Tx) enrol() {
	d := &tx.Dispatch
	switch age := tx.Now.Sub(d.CensusAt).Abs(); {
	case age >= 2*wake.CensusWindow:
		d.CensusAt, d.Counted, d.CountedBefore = tx.Now, 0, 0
	case age >= wake.CensusWindow:
		d.CensusAt, d.Counted, d.CountedBefore = tx.Now, 0, d.Counted
	}
	d.Counted++
	tx.Save(d, &d.CensusAt, &d.Counted)
}

package storeio

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Await returns when it may be worth reading again, after limit at the latest, or when ctx ends.
func (s Store) Await(ctx context.Context, want wake.Want, limit time.Duration) {
	s.handle.Watcher().Wait(ctx, lookout{s}, want, limit)
}

// NoteWork says that this process has just ended a claim, so that it looks more often for a while.
func (s Store) NoteWork() { s.handle.Watcher().NoteWork() }

// StateOf returns what the watcher compares of a task.
func StateOf(task *fleet.Task) wake.TaskState {
	return wake.TaskState{Status: string(task.Status), Token: task.Token, ClaimedAt: task.ClaimedAt.UnixMicro()}
}

// lookout reads the heads of the queues, and no counter of additions. So it sees the tasks of programs that
// would not raise one, no write queues on it, and a task that is taken at once wakes nobody else.
type lookout struct{ store Store }

func (l lookout) Version(ctx context.Context) (int64, bool) {
	if versioned, ok := l.store.handle.Store().(driver.Versioned); ok {
		return versioned.Version(ctx)
	}
	return 0, false
}

func (l lookout) Look(ctx context.Context, q wake.Question) (wake.Result, error) {
	var dispatch records.Dispatch
	var heads, delayed, watched []records.Task
	parts := []records.Part{records.One(&dispatch, driver.DispatchKey)}
	if q.Claims {
		parts = append(parts,
			records.Some(&heads, driver.Select{
				View: driver.Heads, Keys: records.Keys(q.Queues), Only: []string{driver.QueueName},
			}),
			records.Some(&delayed, driver.Select{
				Where:   []driver.Cond{driver.Is(driver.Status, driver.Pending), {Field: driver.NotBefore, Op: driver.Present}},
				OrderBy: driver.NotBefore, Limit: 1, Only: []string{driver.NotBefore},
			}))
	}
	if len(q.Tasks) > 0 {
		t := &records.Task{}
		only := records.Names(t, &t.Status, &t.Token, &t.ClaimedAt)
		parts = append(parts, records.Some(&watched, driver.Select{Keys: q.Tasks, Only: only}))
	}
	snapshot, err := l.store.load(ctx, parts)
	if err != nil {
		return wake.Result{}, err
	}
	view := records.View{Now: snapshot.Now, Dispatch: dispatch, Missing: snapshot.Missing}
	seen := wake.Result{Revision: dispatch.Revision, FilingIn: view.ScanIn(), Crowd: dispatch.Crowd(view.Now)}
	seen.Ready = make(map[string]bool, len(heads))
	for i := range heads {
		seen.Ready[heads[i].Queue] = true
	}
	seen.Tasks = make(map[string]wake.TaskState, len(watched))
	for i := range watched {
		seen.Tasks[watched[i].ID] = StateOf(&watched[i].Task)
	}
	if len(delayed) > 0 {
		seen.FilingIn = min(seen.FilingIn, delayed[0].NotBefore.Sub(view.Now))
	}
	if q.Enrol && len(heads) == 0 && !view.Missing { // work comes first
		tx := records.NewTx(view)
		tx.Enrol()
		seen.Enrolled = l.store.Commit(ctx, tx) == nil // or else the next look tries
	}
	return seen, nil
}

package sim

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// isLook tells the watcher's read, which alone starts with the dispatch record by itself.
func isLook(selects []driver.Select) bool {
	return selects[0].Kind == driver.Meta && slices.Equal(selects[0].Keys, []string{driver.DispatchKey})
}

// isFullRead tells the read of a claim or a pass.
func isFullRead(selects []driver.Select) bool {
	return !isLook(selects) && slices.ContainsFunc(selects, readsHeads)
}

func readsHeads(s driver.Select) bool { return s.View == driver.Heads }

func (l *link) noteRevision(snapshot driver.Snapshot) {
	for _, record := range snapshot.Records[0] {
		if record.Key == driver.DispatchKey {
			l.revision = record.Props[driver.Revision]
		}
	}
}

// nothingNew is the answer to a look whose wake-up is lost.
func (l *link) nothingNew(selects []driver.Select) driver.Snapshot {
	snapshot := driver.Snapshot{Now: l.now(), Records: make([][]driver.Record, len(selects))}
	props := driver.Props{driver.Revision: l.revision, "scanned_at": snapshot.Now}
	snapshot.Records[0] = []driver.Record{{Key: driver.DispatchKey, Props: props}}
	return snapshot
}

// Version spares a monitor most of its looks, which would be most of a run's cost. It waits only for a new revision.
func (l *link) Version(context.Context) (int64, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.redispatches, l.owner != nil && l.owner.kind == monitor
}

func redispatches(c driver.Change) bool {
	return c.Key == driver.DispatchKey && c.Set[driver.Revision] != nil
}

// sawLook holds a worker to the rule that a wake-up is only a hint: whatever is lost, it claims again within a beat.
func (w *world) sawLook(l *link) {
	if l.looksSince.IsZero() {
		l.looksSince = time.Now()
	}
	if waited := time.Since(l.looksSince); waited > w.policy.BeatInterval {
		w.broke(5, "%s has waited for a wake-up for %s, and has not claimed again", l.name, waited)
	}
}

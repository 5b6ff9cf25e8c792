package sqlitestore

import (
	"context"
	"os"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Versioned = (*store)(nil)

// lastVersion is a version that was read when the journal had been at rest since a time.
type lastVersion struct {
	version   int64
	journal   string
	writtenAt time.Time
}

// commitTime is how long after its last write to the journal a commit may still be waiting for the disk.
const commitTime = 150 * time.Millisecond

// Version asks SQLite only if the journal has been written to, since that takes locks and costs three times as much.
func (s *store) Version(ctx context.Context) (version int64, known bool) {
	if last := s.lastVersion.Load(); last != nil && modified(last.journal).Equal(last.writtenAt) {
		return last.version, true
	}
	s.lastVersion.Store(nil)
	p, err := s.poolIn(&s.watcher, forReading, 1)
	if err != nil {
		return 0, false
	}
	writtenAt := modified(p.path + wal)
	atRest := !writtenAt.IsZero() && time.Since(writtenAt) > commitTime
	version, err = p.dataVersion(ctx)
	if isDenied(err) {
		s.discard(p)
	}
	if err == nil && atRest {
		s.lastVersion.Store(&lastVersion{version, p.path + wal, writtenAt})
	}
	return version, err == nil
}

func modified(path string) time.Time {
	file, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}
	return file.ModTime()
}

// dataVersion needs a pool of one connection, since each counts the commits of the others in its own way.
func (p *pool) dataVersion(ctx context.Context) (version int64, err error) {
	// It waits no longer than the busy timeout, and a context that can end would cost two goroutines.
	ctx = context.WithoutCancel(ctx)
	statement, err := p.prepared(ctx, "PRAGMA data_version")
	if err == nil {
		err = statement.QueryRowContext(ctx).Scan(&version)
	}
	return version, err
}

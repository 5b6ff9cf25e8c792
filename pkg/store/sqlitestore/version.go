package sqlitestore

import (
	"context"

	"github.com/lubdub-go/lubdub/internal/driver"
)

var _ driver.Versioned = (*store)(nil)

// Version has a connection to itself, since each counts the commits of the others in its own way.
func (s *store) Version(ctx context.Context) (version int64, known bool) {
	p, err := s.poolIn(&s.watcher, forReading, 1)
	if err != nil {
		return 0, false
	}
	// It waits no longer than the busy timeout, and a context that can end would cost two goroutines.
	ctx = context.WithoutCancel(ctx)
	statement, err := p.prepared(ctx, "PRAGMA data_version")
	if err == nil {
		err = statement.QueryRowContext(ctx).Scan(&version)
	}
	if isDenied(err) {
		s.discard(p)
	}
	return version, err == nil
}

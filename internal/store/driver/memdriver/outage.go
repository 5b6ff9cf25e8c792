package memdriver

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Prober = (*Store)(nil)

// RefuseWrites starts or ends a time in which the store answers only reads, as on a full disk.
func (s *Store) RefuseWrites(refuse bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refusal = nil
	if refuse {
		s.refusal = errs.New(driver.ErrUnavailable, "%s takes no writes", s).WithHint("Wait for it.")
	}
}

// beginWrite is begin, unless writes are refused. Like the embedded store, it remembers when it last refused one.
func (s *Store) beginWrite(ctx context.Context) (time.Time, error) {
	now, err := s.begin(ctx)
	if err != nil || s.refusal == nil {
		return now, err
	}
	defer s.mu.Unlock()
	s.refusedAt = now
	return time.Time{}, s.refusal
}

// LastOutage implements [driver.Prober].
func (s *Store) LastOutage(ctx context.Context, _ []string) (driver.Outage, error) {
	if _, err := s.begin(ctx); err != nil {
		return driver.Outage{}, err
	}
	defer s.mu.Unlock()
	return driver.Outage{Refusal: s.refusal, Event: "refused a write", Ended: s.refusedAt}, nil
}

package sqlitestore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Prober = (*store)(nil)

// A mark is an empty file beside the store, whose time is that of the last such event.
// It needs neither the lock nor room on the disk.
const refusedMark, restoredMark = "-refused", "-restored"

func (s *store) leaveMark(mark string) {
	path := s.resolved() + mark
	_ = os.Remove(path) // another user's, perhaps
	_ = create(path)
}

// noteRefusal leaves the mark if a write failed through the store's fault, and not its caller's haste.
func (s *store) noteRefusal(ctx context.Context, err error, waited time.Duration) {
	const fairWait = 500 * time.Millisecond
	lockedOut := errors.Is(ctx.Err(), context.DeadlineExceeded) && waited >= fairWait
	if err != nil && (lockedOut || isDiskFault(err)) {
		s.leaveMark(refusedMark)
	}
}

func (s *store) LastOutage(ctx context.Context, _ []string) (driver.Outage, error) {
	p, err := locate(s.path)
	if errors.Is(err, os.ErrNotExist) {
		return driver.Outage{}, nil
	}
	if err != nil {
		return driver.Outage{}, s.explain(ctx, err)
	}
	if diskFull(filepath.Dir(p.path)) {
		return driver.Outage{Refusal: s.explain(ctx, syscall.ENOSPC)}, nil
	}
	switch held, err := s.lockIsHeld(ctx); {
	case err != nil:
		return driver.Outage{}, s.explain(ctx, err)
	case held:
		refusal := errs.New(driver.ErrUnavailable, "cannot write to %s: a process holds its write lock", s).
			WithHint("Look for a stopped process, or an open transaction, among those that have the file open.")
		return driver.Outage{Refusal: refusal}, nil
	}
	var last driver.Outage
	for mark, event := range map[string]string{refusedMark: "refused a write", restoredMark: "was restored"} {
		if file, err := os.Lstat(p.path + mark); err == nil && file.ModTime().After(last.Ended) {
			last = driver.Outage{Event: event, Ended: file.ModTime().UTC()}
		}
	}
	return last, nil
}

// lockIsHeld takes the write lock, and gives it back. A user who may not write cannot ask, and has only the mark.
func (s *store) lockIsHeld(ctx context.Context) (bool, error) {
	p, err := s.pool(true)
	if errors.Is(err, errOnlooker) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	patience, cancel := context.WithTimeout(ctx, driver.LockPatience)
	defer cancel()
	err = p.transact(patience, func(*tx) error { return nil })
	if err != nil && patience.Err() != nil && ctx.Err() == nil {
		return true, nil
	}
	return false, err
}

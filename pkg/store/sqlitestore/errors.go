package sqlitestore

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var (
	errClosed  = errors.New("the handle is closed")
	errFolder  = errors.New("it is a folder")
	errForeign = errors.New("it is another program's database")
	errEmpty   = errors.New("no fleet is stored in it")
	errCorrupt = errors.New("the file is corrupt, or not a database")
)

func resultCode(err error) int {
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & 0xff // the upper bits only refine it
	}
	return sqlite3.SQLITE_OK
}

func isBusy(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_BUSY || code == sqlite3.SQLITE_PROTOCOL
}

func isDenied(err error) bool {
	code := resultCode(err)
	return code == sqlite3.SQLITE_READONLY || code == sqlite3.SQLITE_CANTOPEN || code == sqlite3.SQLITE_PERM
}

func isFull(err error) bool {
	return resultCode(err) == sqlite3.SQLITE_FULL || errors.Is(err, syscall.ENOSPC)
}

func isDiskFault(err error) bool { return isFull(err) || resultCode(err) == sqlite3.SQLITE_IOERR }

// explain turns an error into one that names the file, the cause and the next step.
func (s *store) explain(ctx context.Context, err error) error {
	const elsewhere = "choose another file with LUBDUB_DB."
	_, onPath := errors.AsType[*fs.PathError](err)
	switch code := resultCode(err); {
	case err == nil, errors.Is(err, driver.ErrConflict), driver.StoreFailed(err):
		return err
	case errors.Is(ctx.Err(), context.Canceled):
		return errs.New(driver.ErrUnavailable, "stopped waiting for %s: %w", s, ctx.Err())
	case ctx.Err() != nil:
		return errs.New(driver.ErrUnavailable, "%s did not answer in time: %w", s, ctx.Err()).
			WithHint("Look for a stopped process that holds the file's lock.")
	case errors.Is(err, errClosed):
		return errs.New(driver.ErrMisconfigured, "cannot use %s: %w", s, err)
	case errors.Is(err, errFolder), errors.Is(err, errForeign), errors.Is(err, errEmpty):
		return errs.New(driver.ErrMisconfigured, "cannot use %s: %w", s, err).WithHint("Leave it as it is, and %s", elsewhere)
	case code == sqlite3.SQLITE_NOTADB, code == sqlite3.SQLITE_CORRUPT, errors.Is(err, errCorrupt):
		return errs.New(driver.ErrMisconfigured, "cannot use %s: %w", s, errCorrupt).
			WithHint("Run `lubdub restore` with a backup, and do not copy one over it; or %s", elsewhere)
	case isFull(err), isDiskFault(err) && diskFull(filepath.Dir(s.resolved())):
		return errs.New(driver.ErrUnavailable, "cannot write to %s: the disk is full", s).WithHint("Free some space.")
	case onPath, errors.Is(err, syscall.ENOTDIR), isDenied(err), errors.Is(err, errOnlooker):
		return errs.New(driver.ErrMisconfigured, "cannot open %s: %w", s, err).
			WithHint("Give this user access to the file, its folder, and any -wal and -shm beside it; or %s", elsewhere)
	default:
		return errs.New(driver.ErrUnavailable, "%s failed: %w", s, err).WithHint("Check the disk, or run `lubdub doctor`.")
	}
}

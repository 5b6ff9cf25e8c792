// Package sqlitestore keeps a fleet in one SQLite file, with no server and no cgo.
//
// Any number of processes on one machine can share the file, if they share its
// folder. A file on a shared file system, with several hard links, or mounted by
// itself is refused. The first write creates it. A write is on disk before it is
// acknowledged. The machine's clock is the store's time.
package sqlitestore

import (
	"path/filepath"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Open returns a handle on the file at path. It does not touch the file yet.
func Open(path string) (*fleet.DB, error) {
	if path == "" {
		return nil, errs.New(driver.ErrMisconfigured, "the embedded store's path is empty").WithHint("Name a file.")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, errs.New(driver.ErrMisconfigured, "cannot place the embedded store %s: %w", path, err).
			WithHint("Use an absolute path.")
	}
	return driver.Seal(new(fleet.DB), newStore(absolute)), nil
}

package sqlitestore

import (
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// mount is what bears a file.
type mount struct {
	onFile  bool   // the file itself is the mount point
	network string // the type of file system, if other machines can mount it too
}

// checkPlace refuses a file that two programs could open without sharing its journal and its locks.
// Each would then commit on its own, and both could complete one task.
func (s *store) checkPlace(p *pool) error {
	refuse := func(cause string, args ...any) *errs.Error {
		return errs.New(driver.ErrMisconfigured, "cannot use %s: "+cause, append([]any{s}, args...)...)
	}
	switch on, names := mountOf(p.path), links(p.file); {
	case on.onFile:
		return refuse("the file is mounted without its folder, so each side would keep a journal of its own").
			WithHint("Mount the folder that holds it.")
	case on.network != "":
		return refuse("it is on a file system that machines share (%s), and they cannot share its journal", on.network).
			WithHint("Move it to a local disk, or with Docker Desktop to a named volume. Use Neo4j for several machines.")
	case names > 1:
		return refuse("the file has %d hard links, and each name would keep a journal of its own", names).
			WithHint("Delete the others, which `find / -xdev -samefile FILE` lists. A symbolic link is safe.")
	}
	return nil
}

//go:build !linux && !darwin

package succession

import (
	"errors"
	"os"
)

func lock(*os.File) error       { return errors.ErrUnsupported }
func inode(*os.File) uint64     { return 0 }
func checkPrivate(string) error { return errors.ErrUnsupported }

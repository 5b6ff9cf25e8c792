//go:build unix

package neo4jtest

import (
	"errors"
	"os"
	"syscall"
)

// lockFile waits for an exclusive lock, which also ends if the process dies.
func lockFile(path string) (release func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o644)
	if err != nil {
		return nil, err
	}
	release = func() { _ = file.Close() }
	for {
		switch err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); {
		case err == nil:
			return release, nil
		case !errors.Is(err, syscall.EINTR):
			release()
			return nil, err
		}
	}
}

package neo4jtest

import (
	"errors"
	"syscall"
	"time"
)

const errSharingViolation = syscall.Errno(32)

// lockFile waits until it can open the file unshared, which also ends if the process dies.
func lockFile(path string) (release func(), err error) {
	name, err := syscall.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	for {
		handle, err := syscall.CreateFile(name, syscall.GENERIC_WRITE, 0, nil, syscall.OPEN_ALWAYS,
			syscall.FILE_ATTRIBUTE_NORMAL, 0)
		if err == nil {
			return func() { _ = syscall.CloseHandle(handle) }, nil
		}
		if !errors.Is(err, errSharingViolation) {
			return nil, err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

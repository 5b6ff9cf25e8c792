//go:build !linux

package ps

import "errors"

// Received fails: only Linux says what another process's connections have had.
func Received([]Process) (int64, error) { return 0, errors.ErrUnsupported }

//go:build !linux && !darwin

package ps

import (
	"fmt"
	"runtime"
	"time"
)

func find(int) (Process, error) {
	return Process{}, fmt.Errorf("watching a pid is not supported on %s", runtime.GOOS)
}

// All lists nothing here.
func All() []Process { return nil }

// CPUTime is unknown here.
func CPUTime([]Process) time.Duration { return 0 }

// Boot is unknown here.
func Boot() string { return "" }

// Namespace is unknown here.
func Namespace() string { return "" }

// Package faketime is the one way in which tests get a clock of their own.
package faketime

import (
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is [synctest.Test], made safe for the race detector.
//
// Go runs all timers of a bubble in one context of the detector. Two threads that find a timer due at once both enter it, and the
// detector crashes (https://go.dev/issue/78156). So the process keeps to one thread meanwhile. The detector still finds races,
// since it looks for accesses that nothing orders, whether or not they overlap.
func Test(t *testing.T, test func(t *testing.T)) {
	t.Helper()
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		defer keepToOneThread()()
	}
	synctest.Test(t, test) //nolint:forbidigo // the one call
}

var (
	mu      sync.Mutex
	bubbles int // that are open
	threads int // that the process had before the first of them
)

func keepToOneThread() (release func()) {
	mu.Lock()
	defer mu.Unlock()
	if bubbles++; bubbles == 1 {
		threads = runtime.GOMAXPROCS(1)
	}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if bubbles--; bubbles == 0 {
			runtime.GOMAXPROCS(threads)
		}
	}
}

//go:build linux || darwin

package proc

import (
	"os"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

// tree is a child of this process, which leads a group, with all that it has started. On Linux this
// process adopts the orphans, so none gets away. On macOS an orphan is found by its group, or if it was seen before.
type tree struct {
	leader int
	seen   map[int]string // start times, by pid
}

func (t *tree) members() []ps.Process {
	self := os.Getpid()
	family := ps.Family(ps.All(), func(p ps.Process) bool {
		adopted := p.Parent == self && adoptsOrphans() && !isOwned(p.PID)
		return adopted || p.PID == t.leader && p.Parent == self || p.Group == t.leader || t.seen[p.PID] == p.Started
	})
	family = slices.DeleteFunc(family, func(p ps.Process) bool { return p.Zombie })
	t.seen = make(map[int]string, len(family))
	for _, p := range family {
		t.seen[p.PID] = p.Started
	}
	return family
}

// signal sends each signal to each process once, and reports whether there were any.
func (t *tree) signal(signals ...syscall.Signal) (found bool) {
	members := t.members()
	for _, sig := range signals {
		found = unix.Kill(-t.leader, sig) == nil // at one stroke, so that it misses no fork
		for _, p := range members {
			if p.Group != t.leader {
				_ = unix.Kill(p.PID, sig)
			}
		}
	}
	return found || len(members) > 0
}

// end sends SIGTERM and, to what is left after the grace, SIGKILL. It returns when nothing is left.
func (t *tree) end(grace time.Duration) {
	const probe = syscall.Signal(0)
	t.signal(unix.SIGTERM, unix.SIGCONT) // a stopped process cannot act on SIGTERM
	if !t.repeat(probe, grace) {
		t.repeat(unix.SIGKILL, killPatience)
	}
}

// repeat sends a signal until the tree is gone, or patience has passed.
func (t *tree) repeat(sig syscall.Signal, patience time.Duration) (gone bool) {
	const longestPause = 100 * time.Millisecond
	var clock timing.AwakeClock
	giveUp := clock.Now().Add(patience)
	// A process that forks and exits can slip through one reading of the table.
	emptyTwice := func() bool {
		for range 2 {
			if t.signal(sig) {
				return false
			}
		}
		return true
	}
	for pause := time.Millisecond; !emptyTwice(); pause = min(2*pause, longestPause) {
		if clock.Now().After(giveUp) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

package proc

import (
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	reapRetry = 50 * time.Millisecond
	// execGrace is how long plain os/exec has to collect a status before it is taken.
	execGrace = 5 * time.Second
)

// reaper is global because a process has one set of children.
var reaper struct {
	once  sync.Once
	mu    sync.Mutex
	owned map[int]bool // children whose status this package is waiting for
}

// startOwned starts cmd and shields its status from the reaper until disown.
func startOwned(cmd *exec.Cmd) error {
	if os.Getpid() != 1 && !adoptsOrphans() {
		return cmd.Start()
	}
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	reaper.once.Do(func() {
		reaper.owned = map[int]bool{}
		go reapForever()
	})
	if err := cmd.Start(); err != nil {
		return err
	}
	reaper.owned[cmd.Process.Pid] = true
	return nil
}

func isOwned(pid int) bool {
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	return reaper.owned[pid]
}

func disown(pid int) {
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	delete(reaper.owned, pid)
}

func reapForever() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	var (
		previous int
		since    time.Time
	)
	for {
		pid := peekZombie()
		if pid != previous {
			previous, since = pid, time.Now()
		}
		if pid == 0 {
			<-ended
		} else if !reapIfOrphan(pid, time.Since(since)) {
			time.Sleep(reapRetry) // it hides the zombies behind it until its owner collects it
		}
	}
}

// reapIfOrphan leaves alone what this package started. Whatever that spawns is in
// another process group, so a zombie in this program's own group is probably from
// plain os/exec, and is taken only when nobody has come for it.
func reapIfOrphan(pid int, unclaimedFor time.Duration) bool {
	reaper.mu.Lock()
	defer reaper.mu.Unlock()
	group, err := unix.Getpgid(pid)
	if err != nil || reaper.owned[pid] || group == unix.Getpgrp() && unclaimedFor < execGrace {
		return false
	}
	reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil)
	return reaped == pid
}

// peekZombie returns a child that has ended, without reaping it, or 0.
func peekZombie() int {
	var info unix.Siginfo
	if unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	// Siginfo hides the union that follows its three ints; the pid comes first in it.
	type childInfo struct {
		_   [3]int32
		_   [0]uintptr
		pid int32
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid)
}

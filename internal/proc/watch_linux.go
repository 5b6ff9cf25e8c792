package proc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// startTime returns when a live process started, in clock ticks since boot.
func startTime(pid int) (string, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		// /proc may be missing, or may hide other users' processes.
		if errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			return "", errNoProcess
		}
		return "", err
	}
	return parseStat(stat)
}

func parseStat(stat []byte) (started string, err error) {
	// Positions after the command's name, which may itself hold spaces and brackets.
	const state, threads, startTicks = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTicks {
		return "", fmt.Errorf("unexpected process status %q", stat)
	}
	// A process whose first thread has ended shows as a zombie while its others run.
	if fields[state] == "X" || fields[state] == "Z" && (fields[threads] == "1" || fields[threads] == "0") {
		return "", errZombie
	}
	return fields[startTicks], nil
}

// pidScope names the boot and the namespace in which pids and start times have meaning.
func pidScope() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil { // some sandboxes have none
		host, _ := os.Hostname()
		boot = []byte(host)
	}
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return string(boot) + namespace
}

// waitNotified sleeps on a pidfd until the process ends. It returns false if ctx
// ends first, or if pidfds are missing (before Linux 5.3, and in some sandboxes).
func (w *Watched) waitNotified(ctx context.Context) (ended bool) {
	fd, err := unix.PidfdOpen(w.pid, 0)
	if err != nil {
		return false
	}
	_ = unix.SetNonblock(fd, true) // if this fails, so does Read below
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	if w.hasEnded() { // checked after opening, in case the pidfd is a successor's
		return true
	}

	conn, err := pidfd.SyscallConn()
	if err != nil {
		return false
	}
	defer context.AfterFunc(ctx, func() { _ = pidfd.SetReadDeadline(time.Now()) })()
	return conn.Read(func(fd uintptr) bool {
		for {
			ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return ready > 0
			}
		}
	}) == nil
}

package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func platformSignals() []os.Signal { return []os.Signal{unix.SIGINFO} }

// macOS has no parent-death signal, and always has a shell for the guardian.
func killWithParent(*syscall.SysProcAttr) {}

// Only launchd is ever PID 1, so there is no reaper to hide children from.
func startOwned(cmd *exec.Cmd) error { return cmd.Start() }
func disown(int)                     {}

// awaitExit blocks until the child has ended, and leaves it unreaped.
func awaitExit(pid int) {
	if err := awaitExitEvent(pid); err == nil || errors.Is(err, unix.ESRCH) {
		return
	}
	for {
		if _, err := startTime(pid); errors.Is(err, errZombie) || errors.Is(err, errNoProcess) {
			return
		}
		time.Sleep(pollInterval)
	}
}

func awaitExitEvent(pid int) error {
	queue, err := unix.Kqueue()
	if err != nil {
		return err
	}
	defer unix.Close(queue)
	events := []unix.Kevent_t{{Ident: uint64(pid), Filter: unix.EVFILT_PROC, Flags: unix.EV_ADD, Fflags: unix.NOTE_EXIT}}
	if _, err := unix.Kevent(queue, events, nil, nil); err != nil {
		return err
	}
	for {
		if _, err := unix.Kevent(queue, nil, events, nil); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// startTime returns when a live process started, to the microsecond.
func startTime(pid int) (string, error) {
	const zombie = 5 // SZOMB in <sys/proc.h>
	found, err := unix.SysctlKinfoProcSlice("kern.proc.pid", pid)
	switch {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", errNoProcess
	case found[0].Proc.P_stat == zombie:
		return "", errZombie
	}
	return fmt.Sprint(found[0].Proc.P_starttime.Nano()), nil
}

// pidScope names the boot in which pids have meaning.
func pidScope() string {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	return boot
}

// waitNotified leaves the waiting to polling, which costs one sysctl a turn.
func (*Watched) waitNotified(context.Context) bool { return false }

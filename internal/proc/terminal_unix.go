//go:build linux || darwin

package proc

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"
)

// terminal is this program's controlling terminal. Nil means that it has none.
type terminal struct{ fd int }

func openTerminal() *terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	return &terminal{fd: fd}
}

func (t *terminal) close() {
	if t != nil {
		_ = unix.Close(t.fd)
	}
}

// is reports whether the stream is this terminal.
func (t *terminal) is(stream any) bool {
	file, ok := stream.(*os.File)
	if t == nil || !ok {
		return false
	}
	_, err := foregroundGroup(int(file.Fd())) // answered only for the controlling terminal
	return err == nil
}

// heldBy reports whether the process group is in the foreground.
func (t *terminal) heldBy(group int) bool {
	if t == nil {
		return false
	}
	foreground, err := foregroundGroup(t.fd)
	return err == nil && foreground == group
}

// giveTo puts the group in the foreground. It fails only if the group or the terminal is gone.
func (t *terminal) giveTo(group int) {
	t.allowBackgroundUse()
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group)
}

// allowBackgroundUse lets this program log to the terminal and take it back while a
// child holds it. Children inherit the setting, so it comes after the child's start.
func (t *terminal) allowBackgroundUse() {
	if t != nil {
		signal.Ignore(unix.SIGTTOU)
	}
}

func foregroundGroup(fd int) (int, error) {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return int(int32(group)), err
}

// underJobControl reports whether a shell could resume this program: shells put
// each job in a group other than the session leader's.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != unix.Getpgrp() && os.Getpid() != 1
}

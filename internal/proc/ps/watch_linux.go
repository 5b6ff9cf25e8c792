package ps

import (
	"context"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// waitNotified sleeps on a pidfd until the process ends. It returns false if ctx
// ends first, or if pidfds are missing (before Linux 5.3, and in some sandboxes).
func (w *Watched) waitNotified(ctx context.Context) (ended bool) {
	fd, err := unix.PidfdOpen(w.process.PID, 0)
	if err != nil {
		return false
	}
	_ = unix.SetNonblock(fd, true) // if this fails, so does Read below
	pidfd := os.NewFile(uintptr(fd), "pidfd")
	defer pidfd.Close()
	if w.process.HasEnded() { // checked after opening, in case the pidfd is a successor's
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

package proc

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// platformSignals returns SIGPWR and the real-time signals that C libraries leave free.
func platformSignals() []os.Signal {
	signals := []os.Signal{unix.SIGPWR}
	for sig := syscall.Signal(35); sig <= 64; sig++ {
		signals = append(signals, sig)
	}
	return signals
}

// ownPath works even if the program's file has been replaced.
func ownPath() (string, error) { return "/proc/self/exe", nil }

// signalOnParentsDeath fires when the thread that starts the child ends.
// Linux clears it when the child changes its user. In a container, that child ends with the wrapper anyway.
func signalOnParentsDeath(attr *syscall.SysProcAttr, sig syscall.Signal) { attr.Pdeathsig = sig }

// guardChild has nothing to add to the parent-death signal.
func guardChild(int) (dismiss func()) { return func() {} }

// adoptOrphans makes this process the parent of any descendant that loses its own.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func adoptsOrphans() bool {
	var subreaper int32
	_, _, _ = unix.Syscall(unix.SYS_PRCTL, unix.PR_GET_CHILD_SUBREAPER, uintptr(unsafe.Pointer(&subreaper)), 0)
	return subreaper != 0
}

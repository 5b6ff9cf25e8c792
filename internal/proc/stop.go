package proc

import (
	"syscall"
	"time"
)

// stopLag is how long to wait, after a child has ended with a status, for this program to be asked to stop too.
// A service manager signals all processes of a service, in no fixed order.
func stopLag(status int) time.Duration {
	switch sig := syscall.Signal(status - statusSignalBase); {
	case sig == syscall.SIGTERM || sig == syscall.SIGINT:
		return 2 * time.Second
	case sig == syscall.SIGHUP || signalName(int(sig)) == "": // it may have caught the signal, and exited
		return 250 * time.Millisecond
	default:
		return 0
	}
}

// StopFollows reports whether stopping is closed, or closes so soon after a process
// ended with status that both belong to one orderly stop.
func StopFollows(status int, stopping <-chan struct{}) bool {
	select {
	case <-stopping:
		return true
	case <-time.After(stopLag(status)):
	}
	select {
	case <-stopping:
		return true
	default:
		return false
	}
}

package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"syscall"
)

// StatusUnknown is the status of a process whose end was seen from outside.
const StatusUnknown = -1

// The statuses that shells use.
const (
	statusNotRunnable = 126
	statusNotFound    = 127
	statusSignalBase  = 128
)

var errNoCommand = &exec.Error{Name: "", Err: exec.ErrNotFound}

// Exit is how a process ended.
type Exit struct {
	// Status is the exit status, 128 plus the signal that killed it, or StatusUnknown.
	Status int
	// Asked means that SIGTERM or SIGINT had asked for an end.
	Asked bool

	// interrupted means that SIGINT killed it, and byKeyboard that this came from a terminal which it held alone.
	interrupted, byKeyboard bool
}

// String completes a sentence that starts with the process's name. Like a shell,
// it cannot tell a death by signal from an exit with that status.
func (e Exit) String() string {
	if e.Status == StatusUnknown {
		return "ended"
	}
	if name := signalName(e.Status - statusSignalBase); name != "" {
		return "was killed by " + name
	}
	return fmt.Sprintf("exited with status %d", e.Status)
}

// StartFailureStatus returns what a shell would for a command that did not
// start: 127 if it was not found, otherwise 126.
func StartFailureStatus(err error) int {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound
	}
	return statusNotRunnable
}

// StatusOf returns the shell's status for the result of running a command,
// or StatusUnknown for an error that has none, such as a context's.
func StatusOf(err error) int {
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if status, ok := exit.Sys().(syscall.WaitStatus); ok {
			return shellStatus(status)
		}
		return exit.ExitCode()
	}
	_, failedLookup := errors.AsType[*exec.Error](err)
	if path, ok := errors.AsType[*fs.PathError](err); failedLookup || ok && path.Op == "fork/exec" {
		return StartFailureStatus(err)
	}
	return StatusUnknown
}

func shellStatus(status syscall.WaitStatus) int {
	if status.Signaled() {
		return statusSignalBase + int(status.Signal())
	}
	return status.ExitStatus()
}

package proc

import (
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

func platformSignals() []os.Signal { return []os.Signal{unix.SIGINFO} }

func ownPath() (string, error) { return os.Executable() }

// macOS has no parent-death signal.
func signalOnParentsDeath(*syscall.SysProcAttr, syscall.Signal) {}

// guardChild starts a shell that tells a child to end if this program dies: the kernel then closes the pipe between them.
func guardChild(pid int) (dismiss func()) {
	const script = `trap '' HUP INT QUIT TERM; read -r _; kill -s TERM "$1"`
	shell := exec.Command("/bin/sh", "-c", script, "lubdub-guardian", strconv.Itoa(pid))
	shell.Env, shell.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	if _, err := shell.StdinPipe(); err != nil || shell.Start() != nil {
		return func() {}
	}
	return func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
	}
}

// Only launchd adopts orphans, so there is no reaper to hide children from.
func adoptOrphans()                  {}
func adoptsOrphans() bool            { return false }
func startOwned(cmd *exec.Cmd) error { return cmd.Start() }
func isOwned(int) bool               { return false }
func disown(int)                     {}

//go:build linux || darwin

package proc

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"syscall"
)

// guardianScript reads a group's id, and kills the group when its input ends.
const guardianScript = `trap '' HUP INT QUIT TERM; read -r group || exit; read -r _; kill -s KILL -- "-$group"`

// guardian is a shell that kills a process group if this program dies: the kernel
// then closes the pipe between them. Nil stands for a system without a shell, where
// only Linux's parent-death signal is left, which reaches just the command itself.
type guardian struct {
	shell *exec.Cmd
	pipe  io.Writer
}

func startGuardian(shellPath string) (*guardian, error) {
	shell := exec.Command(shellPath, "-c", guardianScript, "lubdub-guardian")
	shell.Env = []string{}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // to survive a kill of this program's group
	pipe, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	switch err := startOwned(shell); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &guardian{shell: shell, pipe: pipe}, nil
}

func (g *guardian) protect(group int) {
	if g != nil {
		fmt.Fprintln(g.pipe, group)
	}
}

// dismiss ends the guardian before it can act.
func (g *guardian) dismiss() {
	if g != nil {
		_ = g.shell.Process.Kill()
		_ = g.shell.Wait()
		disown(g.shell.Process.Pid)
	}
}

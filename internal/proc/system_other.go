//go:build !linux && !darwin

package proc

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"time"
)

// supervise runs a plain process. The console sends Ctrl-C to it too.
func (c *Child) supervise(cmd *exec.Cmd, _ ChildOptions, started chan<- error) {
	err := cmd.Start()
	if err != nil {
		started <- err
		return
	}
	c.pid = cmd.Process.Pid
	started <- nil
	c.exit.Status = StatusOf(cmd.Wait())
}

func (c *Child) endTree(time.Duration) {
	if process, err := os.FindProcess(c.pid); err == nil {
		_ = process.Kill()
	}
}

// start has no tree to offer: the end of the context kills the command alone.
func (c *Cmd) start() (wait func() (interrupted bool, err error), err error) {
	if err := c.Cmd.Start(); err != nil {
		return nil, err
	}
	spare := context.AfterFunc(c.ctx, func() { _ = c.Process.Kill() })
	return func() (bool, error) {
		err := c.Cmd.Wait()
		return !spare(), err
	}, nil
}

// KeepOpen is not supported here.
func KeepOpen(*os.File, int) error { return errors.ErrUnsupported }

// PassOnInterrupt has nothing to do, since the console sends Ctrl-C to every process.
func (Exit) PassOnInterrupt() {}

func signalName(int) string { return "" }

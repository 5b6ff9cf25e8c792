//go:build linux || darwin

package proc

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// startGroup starts cmd as the leader of a new process group. The leader is reaped
// only after the last signal, which keeps the group's id from being reused.
func startGroup(ctx context.Context, cmd *exec.Cmd) (wait func() (interrupted bool, err error), err error) {
	guard, err := startGuardian("/bin/sh")
	if err != nil {
		return nil, fmt.Errorf("starting the guardian of %s: %w", cmd.Path, err)
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	killWithParent(cmd.SysProcAttr)

	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal fires when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := startOwned(cmd)
		started <- err
		if err == nil {
			awaitExit(cmd.Process.Pid)
			close(exited)
		}
	}()
	if err := <-started; err != nil {
		guard.dismiss()
		return nil, err
	}
	group := cmd.Process.Pid
	guard.protect(group)

	var (
		ending      sync.WaitGroup
		interrupted bool
	)
	ending.Go(func() {
		interrupted = endGroup(ctx, group, exited)
		guard.dismiss()
	})
	return func() (bool, error) {
		ending.Wait()
		defer disown(group)
		return interrupted, cmd.Wait()
	}, nil
}

// endGroup kills the group once its leader has exited or, after a warning, ctx has ended.
func endGroup(ctx context.Context, group int, exited <-chan struct{}) (interrupted bool) {
	select {
	case <-exited:
	case <-ctx.Done():
		interrupted = true
		_ = unix.Kill(-group, unix.SIGTERM)
		_ = unix.Kill(-group, unix.SIGCONT) // a stopped process cannot act on SIGTERM
		select {
		case <-exited:
		case <-time.After(termGrace):
		}
	}
	_ = unix.Kill(-group, unix.SIGKILL)
	_ = unix.Kill(group, unix.SIGKILL) // in case the leader has joined another group
	<-exited
	return interrupted
}

//go:build !linux && !darwin

package proc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
)

func startSupervised(cmd *exec.Cmd) (supervise func() Exit, err error) {
	// The console sends Ctrl-C to the child too; this program only has to outlast it.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	if err := cmd.Start(); err != nil {
		signal.Stop(interrupts)
		return nil, err
	}
	return func() Exit {
		defer signal.Stop(interrupts)
		status := StatusOf(cmd.Wait())
		return Exit{Status: status, Planned: status == 0 || len(interrupts) > 0}
	}, nil
}

// startGroup has no group to offer: the end of ctx kills the command alone.
func startGroup(ctx context.Context, cmd *exec.Cmd) (wait func() (interrupted bool, err error), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
	return func() (bool, error) {
		err := cmd.Wait()
		return !stop(), err
	}, nil
}

func startTime(int) (string, error) {
	return "", fmt.Errorf("watching a pid is not supported on %s", runtime.GOOS)
}

func (*Watched) waitNotified(context.Context) bool { return false }

func pidScope() string      { return "" }
func signalName(int) string { return "" }

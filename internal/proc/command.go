package proc

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"time"
)

const (
	// termGrace is the time between SIGTERM and SIGKILL.
	termGrace = 2 * time.Second
	// pipeGrace is how long output is still copied after the command has ended.
	pipeGrace = 2 * time.Second
)

// Cmd is an [exec.Cmd] whose processes cannot be left behind. They form a process
// group, which is killed when the command exits, and when this program dies, even
// by SIGKILL. Only a descendant that makes a group of its own gets away.
//
// Stdout and Stderr should not block: what is still unread 2 s after the exit is lost.
type Cmd struct {
	*exec.Cmd
	ctx context.Context
	// wait returns when the group is gone, and says whether ctx ended it.
	wait func() (interrupted bool, err error)
}

// Command prepares argv. When ctx ends, its group gets SIGTERM and, 2 s later, SIGKILL.
func Command(ctx context.Context, argv []string) *Cmd {
	cmd := &exec.Cmd{Err: errNoCommand}
	if len(argv) > 0 {
		cmd = exec.Command(argv[0], argv[1:]...)
	}
	cmd.WaitDelay = pipeGrace
	return &Cmd{Cmd: cmd, ctx: ctx}
}

// Start starts the command. If it succeeds, Wait must be called.
func (c *Cmd) Start() error {
	if c.Process != nil {
		return errors.New("the command was already started")
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	var err error
	c.wait, err = startGroup(c.ctx, c.Cmd)
	return err
}

// Wait waits for the command. Its error is as [exec.Cmd.Wait]'s, and is the
// context's if the command was told to stop and then exited with 0.
func (c *Cmd) Wait() error {
	if c.wait == nil {
		return errors.New("the command is not running")
	}
	interrupted, err := c.wait()
	c.wait = nil
	switch {
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // a daemon that kept a pipe is no failure
		return err
	case interrupted:
		return c.ctx.Err()
	default:
		return nil
	}
}

// Run starts the command and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its stdout.
func (c *Cmd) Output() ([]byte, error) {
	var output bytes.Buffer
	c.Stdout = &output
	err := c.Run()
	return output.Bytes(), err
}

// CombinedOutput runs the command and returns its stdout and stderr, interleaved.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

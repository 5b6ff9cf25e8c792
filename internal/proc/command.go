package proc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os/exec"
	"time"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

const (
	// termGrace is the time between SIGTERM and SIGKILL.
	termGrace = 2 * time.Second
	// killPatience is how long a process may take to die of SIGKILL.
	killPatience = 5 * time.Second
	// pipeGrace is how long output is still copied after the command has ended.
	pipeGrace = 2 * time.Second
)

// Cmd is an [exec.Cmd] whose processes cannot be left behind. When the command exits, when its context
// ends, and when this program dies, even by SIGKILL, all that it has started gets SIGTERM and, 2 s later, SIGKILL.
//
// Process is the command's parent, a keeper that exits last and with a shell's status: see [StatusOf].
// ExtraFiles and SysProcAttr are not for callers. Stdout and Stderr should not block: what is unread 2 s after the exit is lost.
type Cmd struct {
	*exec.Cmd
	ctx           context.Context
	lockFile, key string
	interrupted   bool
	// wait returns when the whole tree is gone, and says whether the command was told to stop.
	wait func() (interrupted bool, err error)
}

// Command prepares argv.
func Command(ctx context.Context, argv []string) *Cmd {
	cmd := &exec.Cmd{Err: errNoCommand}
	if len(argv) > 0 {
		cmd = exec.Command(argv[0], argv[1:]...)
	}
	cmd.WaitDelay = pipeGrace
	return &Cmd{Cmd: cmd, ctx: ctx}
}

// Supersede makes Start first end any command that was given the same file and key, whichever program started it.
func (c *Cmd) Supersede(lockFile, key string) { c.lockFile, c.key = lockFile, key }

// Start starts the command. If it succeeds, Wait must be called.
func (c *Cmd) Start() error {
	if c.Process != nil {
		return errors.New("the command was already started")
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	var err error
	c.wait, err = c.start()
	return err
}

// Wait waits for the command. Its error is as [exec.Cmd.Wait]'s. A command that was
// told to stop has not succeeded: if it exits with 0, the error is the context's, or says that it was superseded.
func (c *Cmd) Wait() error {
	if c.wait == nil {
		return errors.New("the command is not running")
	}
	interrupted, err := c.wait()
	c.wait, c.interrupted = nil, interrupted
	switch {
	case err != nil && !errors.Is(err, exec.ErrWaitDelay): // a stranger that was handed a pipe is no failure
		return err
	case interrupted:
		return cmp.Or(c.ctx.Err(), errors.New("a later command has taken its place"))
	default:
		return nil
	}
}

// Interrupted reports, after Wait, whether the command was told to stop before it had exited by itself.
func (c *Cmd) Interrupted() bool { return c.interrupted }

// CPUTime returns what the command's whole tree has used so far. Any goroutine may
// call it once Start has returned. It falls to 0 when the command has ended.
func (c *Cmd) CPUTime() time.Duration {
	return ps.CPUTime(c.tree())
}

// Received is like CPUTime, for the bytes that the tree's open connections have had. It is 0 where the system does not say.
func (c *Cmd) Received() int64 {
	bytes, _ := ps.Received(c.tree())
	return bytes
}

func (c *Cmd) tree() []ps.Process {
	return ps.Family(ps.All(), func(p ps.Process) bool { return p.PID == c.Process.Pid })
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

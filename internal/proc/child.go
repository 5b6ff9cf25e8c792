package proc

import (
	"os"
	"os/exec"
	"runtime"
	"time"
)

// Child is a running program to which this one acts as init.
type Child struct {
	pid   int
	ended chan struct{}
	exit  Exit
}

// ChildOptions says how to start a [Child].
type ChildOptions struct {
	Env                   []string // nil is this program's
	Stdin, Stdout, Stderr *os.File // nil is the null device
	// Hold, unless nil, stays open in the child, under a number that is out of its way.
	Hold *os.File
	// Whole makes this program adopt the child's orphans, so that [Child.End] finds them.
	Whole bool
}

// StartChild starts argv.
//
// Until the child ends, the signals that this program gets are passed to it and
// do not end this program. The child has its own process group, and the terminal
// when it needs it, so Ctrl-C reaches it once and Ctrl-Z suspends both.
// If this program dies, the child gets SIGTERM.
func StartChild(argv []string, options ChildOptions) (*Child, error) {
	if len(argv) == 0 {
		return nil, errNoCommand
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = options.Env
	// A nil *os.File in an interface would leave the descriptor closed.
	if options.Stdin != nil {
		cmd.Stdin = options.Stdin
	}
	if options.Stdout != nil {
		cmd.Stdout = options.Stdout
	}
	if options.Stderr != nil {
		cmd.Stderr = options.Stderr
	}

	c, started := &Child{ended: make(chan struct{})}, make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends, so hold on to it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(c.ended)
		c.supervise(cmd, options, started)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

// PID returns the child's process id.
func (c *Child) PID() int { return c.pid }

// Wait blocks until the child ends, however long it takes. Any number of callers may wait.
func (c *Child) Wait() Exit {
	<-c.ended
	return c.exit
}

// End sends SIGTERM to the child and all that it has started, and after the grace SIGKILL. It returns when they are gone.
func (c *Child) End(grace time.Duration) { c.endTree(grace) }

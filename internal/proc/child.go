package proc

import (
	"os"
	"os/exec"
)

// Child is a running program to which this one acts as init.
type Child struct {
	pid   int
	ended chan struct{}
	exit  Exit
}

// StartChild starts argv on the given streams; a nil stream is the null device,
// and a nil env is this program's environment.
//
// Until the child ends, the signals that this program gets are passed to it and
// do not end this program. The child has its own process group, and the terminal
// when it needs it, so Ctrl-C reaches it once and Ctrl-Z suspends both.
func StartChild(argv, env []string, stdin, stdout, stderr *os.File) (*Child, error) {
	if len(argv) == 0 {
		return nil, errNoCommand
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = env
	// A nil *os.File in an interface would leave the descriptor closed.
	if stdin != nil {
		cmd.Stdin = stdin
	}
	if stdout != nil {
		cmd.Stdout = stdout
	}
	if stderr != nil {
		cmd.Stderr = stderr
	}

	supervise, err := startSupervised(cmd)
	if err != nil {
		return nil, err
	}
	c := &Child{pid: cmd.Process.Pid, ended: make(chan struct{})}
	go func() {
		defer close(c.ended)
		c.exit = supervise()
	}()
	return c, nil
}

// PID returns the child's process id.
func (c *Child) PID() int { return c.pid }

// Wait blocks until the child ends, however long it takes. Any number of callers may wait.
func (c *Child) Wait() Exit {
	<-c.ended
	return c.exit
}

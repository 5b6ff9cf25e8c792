package programtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

// Process is a running command.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr Buffer
	done           chan struct{}
	family         []ps.Process // it and all that it has started, as last seen
}

// Start starts a command. If it still runs when the test ends, it gets SIGTERM and then SIGKILL.
// What it leaves behind is killed too, or that would still write to the Shell's folder while it is removed.
func (s *Shell) Start(argv ...string) *Process {
	s.t.Helper()
	name := argv[0]
	if built := filepath.Join(Bin(s.t), name); !strings.Contains(name, "/") {
		if _, err := os.Stat(built); err == nil {
			name = built
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{t: s.t, cmd: exec.CommandContext(ctx, name, argv[1:]...), done: make(chan struct{})}
	p.cmd.Dir, p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = s.Dir, s.Env, &p.stdout, &p.stderr
	p.cmd.Cancel, p.cmd.WaitDelay = func() error { return p.cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	s.t.Cleanup(cancel)
	require.NoError(s.t, p.cmd.Start())
	if self, err := ps.Live(p.PID()); err == nil {
		p.family = []ps.Process{self}
	}
	go func() {
		_ = p.cmd.Wait() // its status is in ProcessState
		close(p.done)
	}()
	s.t.Cleanup(func() {
		running := p.Running()
		p.findFamily()
		cancel()
		<-p.done
		p.killFamily()
		if running && s.t.Failed() {
			s.t.Logf("%q:\n%s%s", argv, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// findFamily has to come before a signal, since an orphan no longer shows whose it was.
func (p *Process) findFamily() {
	if p.family = slices.DeleteFunc(p.family, ps.Process.HasEnded); len(p.family) == 0 {
		return
	}
	p.family = ps.Family(ps.All(), func(found ps.Process) bool {
		return slices.ContainsFunc(p.family, func(known ps.Process) bool {
			return known.PID == found.PID && known.Started == found.Started
		})
	})
}

func (p *Process) killFamily() {
	Until(p.t, "the end of what "+p.cmd.Path+" has started", func() bool {
		p.findFamily()
		for _, member := range p.family {
			_ = syscall.Kill(member.PID, syscall.SIGKILL) // it may just have ended
		}
		return len(p.family) == 0
	})
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	p.findFamily()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Running reports whether the process has not ended yet.
func (p *Process) Running() bool {
	select {
	case <-p.done:
		return false
	default:
		return true
	}
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Await waits until the process has written text to either stream.
func (p *Process) Await(text string) {
	p.t.Helper()
	Until(p.t, "the output "+text, func() bool {
		running := p.Running()
		found := strings.Contains(p.Stdout()+p.Stderr(), text)
		require.True(p.t, found || running, "%q ended without printing %q:\n%s%s", p.cmd.Args, text, p.Stdout(), p.Stderr())
		return found
	})
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(2 * Patience):
		require.FailNow(p.t, "the command did not end", "%q", p.cmd.Args)
	}
	status := p.cmd.ProcessState.ExitCode()
	if wait, ok := p.cmd.ProcessState.Sys().(syscall.WaitStatus); ok && wait.Signaled() {
		status = 128 + int(wait.Signal())
	}
	return Result{status, p.Stdout(), p.Stderr()}
}

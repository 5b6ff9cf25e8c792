// Package programtest builds the three programs and runs them as real processes.
package programtest

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long a test waits for something that has to happen, on the busiest machine.
const Patience = 90 * time.Second

// Root returns the top folder of the checkout.
func Root() string { return root }

// root is found before any test changes its folder.
var root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "heartbeat-writer")); err == nil {
			break
		}
	}
	return dir
}()

// build puts the programs in the checkout's bin/test. The go command replaces
// them only when they are out of date, so every test package shares one build.
// scripts/test.sh has built them already.
var build = sync.OnceValues(func() (string, error) {
	if bin := os.Getenv("LUBDUB_TEST_BIN"); bin != "" {
		return bin, nil
	}
	bin := filepath.Join(Root(), "bin", "test")
	if err := os.MkdirAll(bin, 0o755); err != nil {
		return "", err
	}
	lock, err := os.Create(filepath.Join(bin, ".lock"))
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", err
	}
	cmd := exec.Command("go", "install", "-buildvcs=false", "./cmd/...")
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), "GOBIN="+bin)
	if output, err := cmd.CombinedOutput(); err != nil {
		return string(output), err
	}
	return bin, nil
})

// Bin returns the folder that has the built programs. Under -short it skips the test.
func Bin(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs the programs")
	}
	bin, err := build()
	require.NoError(t, err, bin)
	return bin
}

// Shell runs commands in a folder of its own, with the programs on PATH, and
// with no setting of lubdub's but those given. Its default store is in that folder.
type Shell struct {
	t   testing.TB
	Dir string
	Env []string
}

// New returns a Shell with extra variables, such as a store's.
func New(t testing.TB, env ...string) *Shell {
	t.Helper()
	dir := t.TempDir()
	clean := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc([]string{"NEO4J_", "LUBDUB_", "GITHUB_", "OPENCLAW_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
	})
	own := []string{"PATH=" + Bin(t) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"XDG_STATE_HOME=" + filepath.Join(dir, "state")}
	own = append(own, "LUBDUB_LOCK_DIR="+t.TempDir())
	return &Shell{t, dir, slices.Concat(clean, own, env)}
}

// With returns a copy of the Shell with more variables.
func (s *Shell) With(env ...string) *Shell { return &Shell{s.t, s.Dir, slices.Concat(s.Env, env)} }

// Write makes an executable file in the Shell's folder, and returns its path.
func (s *Shell) Write(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.Dir, name)
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o700))
	return path
}

// Result is how a command ended. Status is 128 plus the signal if it was killed.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// Run runs a command to its end.
func (s *Shell) Run(argv ...string) Result {
	s.t.Helper()
	return s.Start(argv...).Wait()
}

// OK runs a command that has to succeed, and returns its stdout.
func (s *Shell) OK(argv ...string) string {
	s.t.Helper()
	result := s.Run(argv...)
	require.Zero(s.t, result.Status, "%q\n%s%s", argv, result.Stdout, result.Stderr)
	return result.Stdout
}

// JSON runs a command with --json that has to succeed, and decodes its output.
func JSON[T any](s *Shell, argv ...string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.OK(append(argv, "--json")...)), &value))
	return value
}

// Until polls done, and fails the test if it has not held within Patience.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	// A poll often starts a program, so a long wait polls less often.
	for start := time.Now(); !done(); time.Sleep(min(20*time.Millisecond+time.Since(start)/8, 250*time.Millisecond)) {
		require.Less(t, time.Since(start), Patience, "gave up waiting for %s", what)
	}
}

// Process is a running command.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr buffer
	done           chan struct{}
}

// Start starts a command. If it still runs when the test ends, it gets SIGTERM and then SIGKILL.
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
	go func() {
		_ = p.cmd.Wait() // its status is in ProcessState
		close(p.done)
	}()
	s.t.Cleanup(func() {
		running := p.Running()
		cancel()
		<-p.done
		if running && s.t.Failed() {
			s.t.Logf("%q:\n%s%s", argv, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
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

type buffer struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.Write(data)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.data.String()
}

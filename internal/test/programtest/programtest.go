// Package programtest builds the three programs and runs them as real processes.
package programtest

import (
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

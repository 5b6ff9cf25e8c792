//go:build linux || darwin

package proc

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lubdub-go/lubdub/internal/test/faketime"
)

// startScript starts a script that prints "ready", and returns once it has.
func startScript(t *testing.T, script string) (*Cmd, *lines, context.CancelFunc) {
	ctx, cancel := context.WithCancel(t.Context())
	output, stdout := pipe(t)
	defer stdout.Close()
	cmd := Command(ctx, shell(script))
	cmd.Stdout = stdout
	require.NoError(t, cmd.Start())
	output.expect("ready")
	return cmd, output, cancel
}

func TestCommandReportsOutputAndStatus(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	cmd := Command(t.Context(), shell("cat; echo warning >&2; exit 75"))
	cmd.Stdin = strings.NewReader("task\n")

	output, err := cmd.CombinedOutput()

	assert.Equal(t, "task\nwarning\n", string(output))
	assert.Equal(t, 75, StatusOf(err))
	assert.Error(t, cmd.Start())
	assert.Error(t, cmd.Wait())
}

func TestCommandDoesNotStartAfterItsContextEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	cmd := Command(ctx, []string{"true"})
	err := cmd.Run()
	assert.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, StatusUnknown, StatusOf(err))
	assert.Nil(t, cmd.Process)
}

func TestCancellingTerminatesTheWholeGroup(t *testing.T) {
	cmd, output, cancel := startScript(t, `trap : TERM
		(trap 'echo grandchild warned; exit' TERM; echo ready; while :; do sleep 0.05; done)
		exit 0`)
	cancel()
	assert.ErrorIs(t, cmd.Wait(), context.Canceled, "an interrupted command has not succeeded")
	assert.Equal(t, "grandchild warned\n", output.rest())
}

func TestCancellingKillsWhatIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	cmd, output, cancel := startScript(t, `trap '' TERM; sleep 600 & echo ready; wait`)
	cancel()
	assert.Equal(t, 137, StatusOf(cmd.Wait()))
	assert.Empty(t, output.rest())
}

func TestLeftoversDieWithTheCommand(t *testing.T) {
	cmd, output, _ := startScript(t, `sleep 600 & echo ready`)
	assert.Empty(t, output.rest())
	assert.NoError(t, cmd.Wait())
}

func TestACommandThatHasSucceededIsNotInterruptedInItsLeftoversGrace(t *testing.T) {
	cmd, _, cancel := startScript(t, `trap 'exit 0' USR1
		(trap 'echo ready; sleep 0.5; exit' TERM; kill -USR1 $$; while :; do sleep 0.05; done) & wait`)
	cancel()
	assert.NoError(t, cmd.Wait())
}

func TestToolsBehindAShellGetTheirGrace(t *testing.T) {
	cmd, output, cancel := startScript(t, `(trap 'sleep 0.3; echo tidied; exit' TERM
		echo ready; while :; do sleep 0.05; done); echo late`)
	cancel()
	assert.Equal(t, 143, StatusOf(cmd.Wait()))
	assert.Equal(t, "tidied\n", output.rest())
}

func TestALaterCommandWithTheSameKeyEndsTheEarlierFirst(t *testing.T) {
	lockFile := filepath.Join(t.TempDir(), "lock")
	output, stdout := pipe(t)
	start := func(key, name string) *Cmd {
		cmd := Command(t.Context(), shell(`trap "sleep 0.2; echo $NAME ends; exit 9" TERM
			echo $NAME runs; while :; do sleep 0.05; done`))
		cmd.Stdout, cmd.Env = stdout, append(os.Environ(), "NAME="+name)
		cmd.Supersede(lockFile, key)
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		return cmd
	}
	first := start("task", "first")
	output.expect("first runs")
	start("another task", "other")
	output.expect("other runs")

	start("task", "second")
	output.expect("first ends")
	output.expect("second runs")
	assert.Equal(t, 9, StatusOf(first.Wait()))
}

func TestASupersededCommandHasNotSucceeded(t *testing.T) {
	lockFile := filepath.Join(t.TempDir(), "lock")
	output, stdout := pipe(t)
	first := Command(t.Context(), shell(`trap 'exit 0' TERM; echo ready; while :; do sleep 0.05; done`))
	second := Command(t.Context(), shell(":"))
	first.Stdout = stdout
	first.Supersede(lockFile, "task")
	second.Supersede(lockFile, "task")
	require.NoError(t, first.Start())
	output.expect("ready")
	require.NoError(t, second.Run())
	assert.ErrorContains(t, first.Wait(), "a later command")
	assert.Equal(t, []bool{true, false}, []bool{first.Interrupted(), second.Interrupted()})
}

func TestAKilledKeeperTakesItsGroupWithIt(t *testing.T) {
	cmd, output, _ := startScript(t, `sleep 600 & echo ready; wait`)
	require.NoError(t, cmd.Process.Kill())
	assert.Equal(t, 137, StatusOf(cmd.Wait()))
	assert.Empty(t, output.rest())
}

func TestCPUTimeCountsTheWholeTree(t *testing.T) {
	cmd, _, cancel := startScript(t, `(while :; do :; done) & echo ready; wait`)
	assert.Eventually(t, func() bool { return cmd.CPUTime() > 100*time.Millisecond }, patience, 50*time.Millisecond)
	cancel()
	assert.Error(t, cmd.Wait())
}

func TestAStopThatFollowsAnExitBelongsToIt(t *testing.T) {
	for _, c := range []struct {
		status int
		after  time.Duration
		want   bool
	}{
		{143, time.Second, true}, {130, time.Second, true}, {143, 3 * time.Second, false},
		{1, 100 * time.Millisecond, true}, {0, 100 * time.Millisecond, true}, {1, time.Second, false},
		{137, time.Millisecond, false},
	} {
		faketime.Test(t, func(t *testing.T) {
			stopping, cancel := context.WithTimeout(t.Context(), c.after)
			defer cancel()
			assert.Equal(t, c.want, StopFollows(c.status, stopping.Done()), "%+v", c)
		})
	}
}

func TestDescendantsDieWhenThisProgramIsKilled(t *testing.T) {
	for name, sign := range map[string]int{"alone": 1, "with its group": -1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := launch(t, append(self(t, "worker"), shell(`trap '' TERM HUP; sleep 600 & echo started; wait`)...))
			p.expect("started") // once from the worker, once from the script
			p.expect("started")
			require.NoError(t, syscall.Kill(sign*p.Process.Pid, syscall.SIGKILL))
			assert.Empty(t, p.rest())
		})
	}
}

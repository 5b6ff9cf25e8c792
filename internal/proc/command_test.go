//go:build linux || darwin

package proc

import (
	"context"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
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

func TestWaitDoesNotHangOnADaemonThatHoldsItsPipe(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("SKIPPED: bash is needed to start a process in another group")
	}
	output, err := Command(t.Context(), []string{"bash", "-c", "set -m; sleep 600 & echo $!"}).Output()
	require.NoError(t, err)
	daemon, err := strconv.Atoi(strings.TrimSpace(string(output)))
	require.NoError(t, err)
	assert.NoError(t, syscall.Kill(daemon, syscall.SIGKILL))
}

func TestDescendantsDieWhenThisProgramIsKilled(t *testing.T) {
	for name, sign := range map[string]int{"alone": 1, "with its group": -1} {
		t.Run(name, func(t *testing.T) {
			p := launch(t, append(self(t, "worker"), shell(`trap '' TERM HUP; sleep 600 & echo started; wait`)...))
			p.expect("started") // once from the worker, once from the script
			p.expect("started")
			require.NoError(t, syscall.Kill(sign*p.Process.Pid, syscall.SIGKILL))
			assert.Empty(t, p.rest())
		})
	}
}

func TestAMissingShellMeansNoGuardian(t *testing.T) {
	guard, err := startGuardian(filepath.Join(t.TempDir(), "sh"))
	require.NoError(t, err)
	assert.Nil(t, guard)
	assert.NotPanics(t, guard.dismiss)
}

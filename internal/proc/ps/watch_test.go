//go:build linux || darwin

package ps

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const patience = time.Minute

func patientContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// launched is a child that runs until its input is closed.
type launched struct {
	*exec.Cmd
	input io.Closer
}

func launch(t *testing.T, argv []string) launched {
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return launched{cmd, input}
}

func watch(t *testing.T, pid int) *Watched {
	watched, err := Watch(pid)
	require.NoError(t, err)
	return watched
}

func TestWaitEndsWithTheProcessAndNotBefore(t *testing.T) {
	for name, wait := range map[string]func(*Watched, context.Context) error{
		"notified": (*Watched).Wait,
		"polling":  (*Watched).poll,
	} {
		t.Run(name, func(t *testing.T) {
			p := launch(t, []string{"cat"})
			watched := watch(t, p.Process.Pid)
			ended := make(chan error, 1)
			patient := patientContext(t)
			go func() { ended <- wait(watched, patient) }()

			brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			assert.ErrorIs(t, wait(watched, brief), context.DeadlineExceeded)
			require.Empty(t, ended)

			p.input.Close()
			assert.NoError(t, <-ended, "as a zombie")
			assert.NoError(t, patient.Err())
			require.NoError(t, p.Wait())
			assert.NoError(t, wait(watched, patient), "once reaped")
		})
	}
}

func TestAReusedPIDIsAnExit(t *testing.T) {
	predecessor := watch(t, os.Getpid())
	predecessor.process.Started = "1"
	assert.NoError(t, predecessor.Wait(patientContext(t)))
}

func TestWatchRefusesWhatIsNotRunning(t *testing.T) {
	for _, pid := range []int{-1, 0, math.MaxInt32, math.MaxInt} {
		_, err := Watch(pid)
		assert.EqualError(t, err, fmt.Sprintf("cannot watch pid %d: there is no such process", pid))
	}

	p := launch(t, []string{"true"})
	assert.Eventually(t, func() bool {
		_, err := Watch(p.Process.Pid)
		return err != nil
	}, patience, time.Millisecond)
	_, err := Watch(p.Process.Pid)
	assert.ErrorContains(t, err, "zombie")
}

func TestIdentityNamesOneRun(t *testing.T) {
	first, second := launch(t, []string{"cat"}).Process.Pid, launch(t, []string{"cat"}).Process.Pid
	assert.Regexp(t, "^[0-9a-f]{24}$", watch(t, first).Identity())
	assert.Equal(t, watch(t, first).Identity(), watch(t, first).Identity())
	assert.NotEqual(t, watch(t, first).Identity(), watch(t, second).Identity())
}

func TestWatchIsNotMisledByAProgramsName(t *testing.T) {
	sh, err := exec.LookPath("sh")
	require.NoError(t, err)
	odd := filepath.Join(t.TempDir(), "a) Z 1 (b")
	require.NoError(t, os.Symlink(sh, odd))
	p := launch(t, []string{odd, "-c", "read -r _"})

	assert.Regexp(t, "^[1-9][0-9]+$", watch(t, p.Process.Pid).process.Started)
}

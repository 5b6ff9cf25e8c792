//go:build linux || darwin

package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func sidecarOf(t *testing.T, argv []string) []string { return append(self(t, "sidecar"), argv...) }

func TestChildExit(t *testing.T) {
	for _, c := range []struct {
		script string
		exit   Exit
		text   string
	}{
		{"exit 0", Exit{}, "exited with status 0"},
		{"exit 3", Exit{Status: 3}, "exited with status 3"},
		{"exit 255", Exit{Status: 255}, "exited with status 255"},
		{"kill -KILL $$", Exit{Status: 137}, "was killed by SIGKILL"},
		{"kill -TERM $$", Exit{Status: 143}, "was killed by SIGTERM"},
	} {
		t.Run(c.script, func(t *testing.T) {
			child, err := StartChild(shell(c.script), ChildOptions{})
			require.NoError(t, err)
			assert.Equal(t, c.exit, child.Wait())
			assert.Equal(t, c.text, child.Wait().String())
		})
	}
	assert.Equal(t, "ended", Exit{Status: StatusUnknown}.String())
}

func TestChildGetsItsStreamsAndEnvironment(t *testing.T) {
	stdin, typed, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	defer typed.Close()
	output, stdout := pipe(t)
	complaints, stderr := pipe(t)

	child, err := StartChild(shell(`echo $$; read -r name; echo "$GREETING $name" >&2`),
		ChildOptions{Env: []string{"GREETING=hello"}, Stdin: stdin, Stdout: stdout, Stderr: stderr})
	require.NoError(t, err)
	fmt.Fprintln(typed, "ops")

	assert.Equal(t, child.PID(), output.nextPID())
	complaints.expect("hello ops")
	assert.Zero(t, child.Wait().Status)
}

func TestStartFailuresHaveAShellsStatus(t *testing.T) {
	dir := t.TempDir()
	plain := filepath.Join(dir, "plain")
	require.NoError(t, os.WriteFile(plain, []byte("text"), 0o600))

	for _, c := range []struct {
		argv   []string
		status int
	}{
		{nil, 127},
		{[]string{"lubdub-no-such-program"}, 127},
		{[]string{filepath.Join(dir, "absent")}, 127},
		{[]string{plain}, 126},
		{[]string{dir}, 126},
	} {
		_, err := StartChild(c.argv, ChildOptions{})
		require.Error(t, err, c.argv)
		assert.Equal(t, c.status, StartFailureStatus(err), c.argv)
		assert.Equal(t, c.status, StatusOf(Command(t.Context(), c.argv).Run()), c.argv)
	}
}

func TestSignalsAreForwarded(t *testing.T) {
	p := launch(t, sidecarOf(t, self(t, "listener")))
	p.expect("ready")
	for _, sig := range []syscall.Signal{syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH, syscall.SIGTERM} {
		require.NoError(t, p.Process.Signal(sig))
		p.expect("got " + signalName(int(sig)))
	}
	p.expect("child exited with status 7, asked=true")
	assert.Equal(t, 7, StatusOf(p.Wait()))
}

func TestOnlyARequestToEndCountsAsAsking(t *testing.T) {
	for sig, want := range map[syscall.Signal]string{
		syscall.SIGTERM: "child was killed by SIGTERM, asked=true",
		syscall.SIGINT:  "child was killed by SIGINT, asked=true",
		syscall.SIGUSR1: "child was killed by SIGUSR1, asked=false",
	} {
		p := launch(t, sidecarOf(t, shell("echo ready; exec cat")))
		p.expect("ready")
		fmt.Fprintln(p.input, "cat is running")
		p.expect("cat is running")
		require.NoError(t, p.Process.Signal(sig))
		p.expect(want)
	}
}

func TestASignalToTheSidecarsGroupArrivesOnce(t *testing.T) {
	p := launch(t, sidecarOf(t, self(t, "listener")))
	p.expect("ready")
	require.NoError(t, syscall.Kill(-p.Process.Pid, syscall.SIGINT))
	p.expect("got SIGINT")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.expect("got SIGTERM")
}

func TestChildFinishesInItsOwnTime(t *testing.T) {
	p := launch(t, sidecarOf(t, shell(`trap 'echo draining; read -r last; echo "$last"; exit 0' TERM
		echo ready; while sleep 0.05; do :; done`)))
	p.expect("ready")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.expect("draining")
	fmt.Fprintln(p.input, "drained")
	p.expect("drained")
	p.expect("child exited with status 0, asked=true")
}

func TestChildInheritsNohup(t *testing.T) {
	p := launch(t, append([]string{"nohup"}, sidecarOf(t, shell("kill -HUP $$; echo survived"))...))
	p.expect("survived")
}

func TestAStoppedChildHasNotEnded(t *testing.T) {
	output, stdout := pipe(t)
	child, err := StartChild(shell("echo ready; exec sleep 600"), ChildOptions{Stdout: stdout})
	require.NoError(t, err)
	output.expect("ready")
	for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGCONT, syscall.SIGSTOP, syscall.SIGKILL} {
		require.NoError(t, syscall.Kill(child.PID(), sig))
	}
	assert.Equal(t, Exit{Status: 137}, child.Wait())
}

func TestTheChildIsToldToEndWhenTheSidecarIsKilled(t *testing.T) {
	p := launch(t, sidecarOf(t, self(t, "listener")))
	p.expect("ready")
	require.NoError(t, p.Process.Kill())
	assert.Contains(t, p.rest(), "got SIGTERM\n")
}

func TestWhatAChildLeavesBehindIsLeftAlone(t *testing.T) {
	p := launch(t, sidecarOf(t, shell(`exec 3<&0; (read -r line <&3; echo "$line") &`)))
	p.expect("child exited with status 0, asked=false")
	fmt.Fprintln(p.input, "still here")
	p.expect("still here")
}

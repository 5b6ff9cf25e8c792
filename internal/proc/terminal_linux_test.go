package proc

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// console is a pseudo-terminal with a program at its other end.
type console struct {
	*lines
	keyboard *os.File
	process  *os.Process
}

func onConsole(t *testing.T, argv []string) *console {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Skipf("SKIPPED, NO PSEUDO-TERMINALS: %v", err)
	}
	master := os.NewFile(uintptr(fd), "ptmx")
	output := readLines(t, master)
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	settings, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	require.NoError(t, err)
	settings.Lflag = settings.Lflag&^unix.ECHO | unix.NOFLSH // or Ctrl-C may discard the answer to it
	require.NoError(t, unix.IoctlSetTermios(fd, unix.TCSETS, settings))
	tty, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer tty.Close()

	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &console{lines: output, keyboard: master, process: cmd.Process}
}

func (c *console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	require.NoError(c.t, err)
}

// skipTo passes over a shell's reports about its jobs.
func (c *console) skipTo(want string) {
	for c.next() != want {
	}
}

// wrapped runs argv as "$@" of a shell script.
func wrapped(script string, argv []string) []string {
	return append(append(shell(script), "sh"), argv...)
}

const parrot = `echo ready; while read -r line; do echo "heard $line"; done`

func TestCtrlCArrivesOnce(t *testing.T) {
	for name, script := range map[string]string{
		"child has the terminal":   `exec "$@"`,
		"sidecar has the terminal": `exec "$@" </dev/null`,
	} {
		t.Run(name, func(t *testing.T) {
			c := onConsole(t, wrapped(script, sidecarOf(t, self(t, "listener"))))
			c.expect("ready")
			c.press(ctrlC)
			c.expect("got SIGINT")
			require.NoError(t, c.process.Signal(syscall.SIGINT))
			c.expect("got SIGINT")
			require.NoError(t, c.process.Signal(syscall.SIGTERM))
			c.expect("got SIGTERM")
		})
	}
}

func TestDeathByCtrlCIsPlannedAndReturnsTheTerminal(t *testing.T) {
	c := onConsole(t, wrapped(`"$@"; read -r line; echo "shell heard $line"`, sidecarOf(t, []string{"cat"})))
	c.press("one\n")
	c.expect("one")
	c.press(ctrlC)
	c.expect("child was killed by SIGINT, asked=true")
	c.press("two\n")
	c.expect("shell heard two")
}

func TestAFailedStartReturnsTheTerminal(t *testing.T) {
	c := onConsole(t, wrapped(`"$@"; read -r line; echo "shell heard $line"`, sidecarOf(t, []string{t.TempDir() + "/absent"})))
	c.press("one\n")
	c.expect("shell heard one")
}

func TestChildInAPipelineGetsTheTerminalWhenItReads(t *testing.T) {
	c := onConsole(t, wrapped(`"$@" | cat`, sidecarOf(t, shell(parrot))))
	c.expect("ready")
	c.press("one\n")
	c.expect("heard one")
}

func TestCtrlZSuspendsTheJobAndFgResumesIt(t *testing.T) {
	for name, redirect := range map[string]string{"child has the terminal": "", "sidecar has the terminal": "</dev/null"} {
		t.Run(name, func(t *testing.T) {
			script := `set -m; "$@" ` + redirect + `; echo suspended; fg >/dev/null; echo "status $?"`
			c := onConsole(t, wrapped(script, sidecarOf(t, shell(`trap 'echo resumed; exit 5' CONT
				echo ready; while :; do :; done`))))
			c.expect("ready")
			c.press(ctrlZ)
			c.skipTo("suspended")
			c.skipTo("resumed")
			c.skipTo("status 5")
		})
	}
}

func TestCtrlZWithoutAShellDoesNotFreezeTheChild(t *testing.T) {
	c := onConsole(t, sidecarOf(t, shell(parrot)))
	c.expect("ready")
	c.press(ctrlZ + "one\n")
	c.expect("heard one")
}

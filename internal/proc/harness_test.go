//go:build linux || darwin

package proc

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience only turns a hang into a failure.
const patience = 60 * time.Second

// roles are programs that the test binary can play, chosen by its first argument.
var roles = map[string]func(args []string) int{
	"sidecar":  playSidecar,
	"worker":   playWorker,
	"listener": playListener,
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		syscall.Exit(roles[os.Args[1]](os.Args[2:])) // os.Exit pauses for a second under -race
	}
	os.Exit(m.Run())
}

func playSidecar(argv []string) int {
	child, err := StartChild(argv, ownStreams())
	if err != nil {
		return StartFailureStatus(err)
	}
	exit := child.Wait()
	fmt.Printf("child %s, asked=%t\n", exit, exit.Asked)
	return exit.Status
}

func ownStreams() ChildOptions {
	return ChildOptions{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

func playWorker(argv []string) int {
	cmd := Command(context.Background(), argv)
	cmd.Stdout = os.Stdout
	if err := cmd.Start(); err != nil {
		return StatusOf(err)
	}
	fmt.Println("started")
	return StatusOf(cmd.Wait())
}

// playListener names each signal that it gets, and ends on SIGTERM.
func playListener([]string) int {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGWINCH, syscall.SIGTERM)
	fmt.Println("ready")
	for {
		select {
		case sig := <-signals:
			fmt.Println("got", signalName(int(sig.(syscall.Signal))))
			if sig == syscall.SIGTERM {
				return 7
			}
		case <-time.After(patience):
			return 1
		}
	}
}

func self(t *testing.T, args ...string) []string {
	path, err := os.Executable()
	require.NoError(t, err)
	return append([]string{path}, args...)
}

func shell(script string) []string { return []string{"sh", "-c", script} }

// program is a process under test, and both ends of a conversation with it.
type program struct {
	*exec.Cmd
	*lines
	input io.WriteCloser
}

// launch runs argv in a session of its own, away from the terminal of whoever runs the tests.
func launch(t *testing.T, argv []string) *program {
	p, err := tryLaunch(t, argv, &syscall.SysProcAttr{Setsid: true})
	require.NoError(t, err)
	return p
}

func tryLaunch(t *testing.T, argv []string, attr *syscall.SysProcAttr) (*program, error) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.SysProcAttr = attr
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, writer := pipe(t)
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &program{Cmd: cmd, lines: output, input: input}, nil
}

// lines reads what processes print.
type lines struct {
	t      *testing.T
	reader *bufio.Reader
}

func pipe(t *testing.T) (*lines, *os.File) {
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { writer.Close() })
	return readLines(t, reader), writer
}

func readLines(t *testing.T, file *os.File) *lines {
	t.Cleanup(func() { file.Close() })
	require.NoError(t, file.SetReadDeadline(time.Now().Add(patience)))
	return &lines{t: t, reader: bufio.NewReader(file)}
}

func (l *lines) next() string {
	l.t.Helper()
	line, err := l.reader.ReadString('\n')
	require.NoError(l.t, err)
	return strings.TrimSpace(line)
}

func (l *lines) expect(want string) {
	l.t.Helper()
	require.Equal(l.t, want, l.next())
}

func (l *lines) nextPID() int {
	l.t.Helper()
	pid, err := strconv.Atoi(l.next())
	require.NoError(l.t, err)
	return pid
}

// rest returns the remaining output, and so proves that every writer has ended.
func (l *lines) rest() string {
	l.t.Helper()
	rest, err := io.ReadAll(l.reader)
	require.NoError(l.t, err, "a process still holds the pipe")
	return string(rest)
}

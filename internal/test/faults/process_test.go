//go:build linux

package faults

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// launcher starts processes. Unlike a programtest.Shell it logs to files, which
// an orphan cannot hold up, and any goroutine may use it.
type launcher struct {
	t        *testing.T
	bin, dir string
	env      []string
}

func (l launcher) with(env ...string) launcher {
	l.env = append(l.env[:len(l.env):len(l.env)], env...)
	return l
}

type process struct {
	*exec.Cmd
	ended chan struct{}
}

// start runs one of the built programs, or one named by its full path, and appends its output to a log.
func (l launcher) start(log string, argv ...string) *process {
	program := argv[0]
	if !filepath.IsAbs(program) {
		program = filepath.Join(l.bin, program)
	}
	p := &process{exec.Command(program, argv[1:]...), make(chan struct{})}
	output, err := os.OpenFile(filepath.Join(l.dir, log+".log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil {
		defer output.Close()
		p.Dir, p.Env, p.Stdout, p.Stderr = l.dir, l.env, output, output
		p.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		err = p.Start()
	}
	if !assert.NoError(l.t, err) {
		close(p.ended)
		return p
	}
	go func() {
		_ = p.Wait() // its status is in ProcessState
		close(p.ended)
	}()
	return p
}

func (p *process) running() bool {
	select {
	case <-p.ended:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	send(p.Process, syscall.SIGKILL)
	<-p.ended
}

func send(p *os.Process, signal syscall.Signal) {
	if p != nil {
		_ = p.Signal(signal) // mustBeUp finds a process that had ended
	}
}

// within polls done for up to a limit, and reports whether it held.
func within(limit time.Duration, done func() bool) bool {
	for giveUp := time.Now().Add(limit); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}

// member is a worker or a monitor, with its sidecar if it has one.
type member struct {
	launcher
	name    string
	argv    []string
	wrapped bool

	probe      string // its sidecar's, if it has one
	probeFails atomic.Bool

	top  *process    // the sidecar, or else the program
	self *os.Process // the program, as last seen
}

func (m *member) start() {
	if !m.wrapped {
		m.top = m.launcher.start(m.name, m.argv...)
		m.self = m.top.Process
		return
	}
	_ = os.Remove(m.pidFile())
	m.self = nil
	sidecar := []string{"heartbeat-writer", "--agents", m.name, "--restart-hung"}
	if m.probe != "" {
		sidecar = append(sidecar, "--probe", m.probe)
	}
	sidecar = append(sidecar, "--", "/bin/sh", "-c", `echo $$ >"$0" && exec "$@"`, m.pidFile())
	m.top = m.launcher.start(m.name, append(sidecar, m.argv...)...)
	found := within(programtest.Patience, func() bool { return m.program() != nil })
	assert.True(m.t, found, "the sidecar of %s did not start its command", m.name)
}

func (m *member) pidFile() string { return filepath.Join(m.dir, m.name+".pid") }

// program returns the program's latest process, which its sidecar may have started anew.
func (m *member) program() *os.Process {
	text, _ := os.ReadFile(m.pidFile())
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err == nil && (m.self == nil || m.self.Pid != pid) {
		m.self, _ = os.FindProcess(pid)
	}
	return m.self
}

// kill ends the sidecar first, so that it reports nothing.
func (m *member) kill() {
	if m.top != nil {
		m.top.kill()
		send(m.program(), syscall.SIGKILL)
	}
}

// mustBeUp fails the test if the member has ended by itself, and starts it again.
func (m *member) mustBeUp() {
	if !m.top.running() {
		m.t.Errorf("%s ended by itself: %s\n%s", m.name, m.top.ProcessState, m.logTail())
		m.kill()
		m.start()
	}
}

func (m *member) logTail() string {
	log, _ := os.ReadFile(filepath.Join(m.dir, m.name+".log"))
	return string(log[max(0, len(log)-4000):])
}

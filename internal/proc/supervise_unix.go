//go:build linux || darwin

package proc

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// supervisor relays signals and job control between this program and a child.
// One goroutine both signals and reaps, so it can never signal a reused pid.
type supervisor struct {
	pid           int // also the id of the child's process group
	terminal      *terminal
	needsTerminal bool
	askedToEnd    bool
}

// supervise starts cmd, says how that went, and returns when cmd has ended.
func (c *Child) supervise(cmd *exec.Cmd, options ChildOptions, started chan<- error) {
	s := &supervisor{terminal: openTerminal()}
	defer s.terminal.close()
	signals, changes := make(chan os.Signal, 64), make(chan os.Signal, 1)
	defer signal.Stop(signals)
	defer signal.Stop(changes)
	// Catching SIGPIPE keeps a closed log stream from ending this program.
	signal.Notify(changes, unix.SIGCHLD, unix.SIGPIPE)
	signal.Notify(signals, forwardedSignals()...)
	if !signal.Ignored(unix.SIGHUP) { // under nohup, the child must inherit the ignoring
		signal.Notify(signals, unix.SIGHUP)
	}
	if err := s.start(cmd, options); err != nil {
		started <- err
		return
	}
	defer guardChild(s.pid)()
	defer disown(s.pid)
	defer func() { _ = cmd.Process.Release() }()
	signal.Notify(signals, unix.SIGHUP)
	s.terminal.allowBackgroundUse()
	c.pid = s.pid
	started <- nil

	for {
		select {
		case sig := <-signals:
			s.forward(sig.(syscall.Signal))
		case <-changes:
			if exit, ended := s.collect(); ended {
				c.exit = s.finish(exit)
				return
			}
		}
	}
}

func (s *supervisor) start(cmd *exec.Cmd, options ChildOptions) error {
	// In a pipeline another program may want the keyboard, so there the child must ask for it.
	s.needsTerminal = s.terminal.is(cmd.Stdin) && s.terminal.is(cmd.Stdout)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	signalOnParentsDeath(cmd.SysProcAttr, unix.SIGTERM)
	if s.needsTerminal && s.terminal.heldBy(unix.Getpgrp()) {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, s.terminal.fd
	}
	if options.Whole {
		adoptOrphans()
	}
	if options.Hold != nil {
		// Low numbers are for scripts' redirections and inherited sockets. The copy is not closed on exec.
		const outOfTheWay = 63
		if copied, err := unix.FcntlInt(options.Hold.Fd(), unix.F_DUPFD, outOfTheWay); err == nil {
			defer func() { _ = unix.Close(copied) }()
		}
	}
	if err := startOwned(cmd); err != nil {
		if cmd.SysProcAttr.Foreground { // the terminal changes hands before exec can fail
			s.terminal.giveTo(unix.Getpgrp())
		}
		return err
	}
	s.pid = cmd.Process.Pid
	return nil
}

func (c *Child) endTree(grace time.Duration) { (&tree{leader: c.pid}).end(grace) }

// forwardedSignals leaves out SIGHUP, and those that concern only this program:
// faults, SIGPIPE, SIGCHLD, terminal access, and the Go runtime's SIGURG and SIGPROF.
func forwardedSignals() []os.Signal {
	return append(platformSignals(),
		unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM,
		unix.SIGTERM, unix.SIGCONT, unix.SIGTSTP, unix.SIGVTALRM, unix.SIGWINCH, unix.SIGIO)
}

func asksToEnd(sig os.Signal) bool { return sig == unix.SIGTERM || sig == unix.SIGINT }

func (s *supervisor) forward(sig syscall.Signal) {
	s.askedToEnd = s.askedToEnd || asksToEnd(sig)
	target := s.pid
	switch sig {
	case unix.SIGCONT:
		s.resume()
		return
	case unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGWINCH:
		if s.terminal.heldBy(unix.Getpgrp()) {
			target = -s.pid // a terminal signals the whole job
		}
	}
	s.send(target, sig)
}

func (s *supervisor) send(target int, sig syscall.Signal) {
	if err := unix.Kill(target, sig); err != nil && target != s.pid {
		_ = unix.Kill(s.pid, sig) // it has left its group
	}
}

// collect reaps the child if it has ended, and follows it if it has stopped.
func (s *supervisor) collect() (_ Exit, ended bool) {
	for {
		var state syscall.WaitStatus
		switch pid, err := syscall.Wait4(s.pid, &state, syscall.WNOHANG|syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return Exit{Status: StatusUnknown}, true
		case pid == 0:
			return Exit{}, false
		case state.Exited() || state.Signaled():
			return Exit{Status: shellStatus(state), interrupted: state.Signal() == unix.SIGINT}, true
		default:
			s.followStop(state.StopSignal())
		}
	}
}

// followStop makes job control work although the shell knows only this program's group.
func (s *supervisor) followStop(cause syscall.Signal) {
	wantsTerminal := cause == unix.SIGTTIN || cause == unix.SIGTTOU
	if s.terminal == nil || !wantsTerminal && cause != unix.SIGTSTP {
		return
	}
	s.needsTerminal = s.needsTerminal || wantsTerminal
	group := unix.Getpgrp()
	switch {
	case wantsTerminal && s.terminal.heldBy(group):
		s.resume()
	case !underJobControl():
		if !wantsTerminal { // nobody could undo a Ctrl-Z
			s.resume()
		}
	case s.terminal.heldBy(s.pid):
		s.terminal.giveTo(group)
		_ = unix.Kill(-group, unix.SIGSTOP) // the rest of the job missed the Ctrl-Z
	default:
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	}
}

func (s *supervisor) resume() {
	if s.needsTerminal && s.terminal.heldBy(unix.Getpgrp()) {
		s.terminal.giveTo(s.pid)
	}
	s.send(-s.pid, unix.SIGCONT)
}

func (s *supervisor) finish(exit Exit) Exit {
	exit.Asked = s.askedToEnd
	if s.terminal.heldBy(s.pid) {
		s.terminal.giveTo(unix.Getpgrp())
		// Ctrl-C went straight to the child.
		exit.byKeyboard = exit.interrupted && !s.askedToEnd
		exit.Asked = s.askedToEnd || exit.Status == statusSignalBase+int(unix.SIGINT)
	}
	return exit
}

// PassOnInterrupt kills this program with SIGINT if that killed the child. A shell leaves its script or loop
// only for that signal, and not for the status 130.
func (e Exit) PassOnInterrupt() {
	target := os.Getpid()
	if !e.interrupted || target == 1 { // init cannot die of a signal
		return
	}
	if e.byKeyboard {
		target = -unix.Getpgrp() // the rest of the job missed the Ctrl-C
	}
	signal.Reset(unix.SIGINT)
	_ = unix.Kill(target, unix.SIGINT)
	time.Sleep(time.Second) // another thread may take the signal
}

func signalName(number int) string {
	if number <= 0 {
		return ""
	}
	return unix.SignalName(syscall.Signal(number))
}

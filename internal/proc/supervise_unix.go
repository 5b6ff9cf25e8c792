//go:build linux || darwin

package proc

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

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

// startSupervised starts cmd. The caller must then run supervise, which returns when cmd ends.
func startSupervised(cmd *exec.Cmd) (supervise func() Exit, err error) {
	s := &supervisor{terminal: openTerminal()}
	// In a pipeline another program may want the keyboard, so there the child must ask for it.
	s.needsTerminal = s.terminal.is(cmd.Stdin) && s.terminal.is(cmd.Stdout)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.needsTerminal && s.terminal.heldBy(unix.Getpgrp()) {
		cmd.SysProcAttr.Foreground, cmd.SysProcAttr.Ctty = true, s.terminal.fd
	}

	signals, changes := make(chan os.Signal, 64), make(chan os.Signal, 1)
	release := func() {
		signal.Stop(signals)
		signal.Stop(changes)
		s.terminal.close()
	}
	// Catching SIGPIPE keeps a closed log stream from ending this program.
	signal.Notify(changes, unix.SIGCHLD, unix.SIGPIPE)
	signal.Notify(signals, forwardedSignals()...)
	if !signal.Ignored(unix.SIGHUP) { // under nohup, the child must inherit the ignoring
		signal.Notify(signals, unix.SIGHUP)
	}
	if err := startOwned(cmd); err != nil {
		if cmd.SysProcAttr.Foreground { // the terminal changes hands before exec can fail
			s.terminal.giveTo(unix.Getpgrp())
		}
		release()
		return nil, err
	}
	signal.Notify(signals, unix.SIGHUP)
	s.terminal.allowBackgroundUse()
	s.pid = cmd.Process.Pid

	return func() Exit {
		defer release()
		defer disown(s.pid)
		defer func() { _ = cmd.Process.Release() }()
		for {
			select {
			case sig := <-signals:
				s.forward(sig.(syscall.Signal))
			case <-changes:
				if status, ended := s.collect(); ended {
					return s.finish(status, signals)
				}
			}
		}
	}, nil
}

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
func (s *supervisor) collect() (status int, ended bool) {
	for {
		var state syscall.WaitStatus
		switch pid, err := syscall.Wait4(s.pid, &state, syscall.WNOHANG|syscall.WUNTRACED, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return StatusUnknown, true
		case pid == 0:
			return 0, false
		case state.Exited() || state.Signaled():
			return shellStatus(state), true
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

func (s *supervisor) finish(status int, unforwarded <-chan os.Signal) Exit {
	// A service manager signals both processes, and the child's end may be seen first.
	for len(unforwarded) > 0 {
		s.askedToEnd = asksToEnd(<-unforwarded) || s.askedToEnd
	}
	if s.terminal.heldBy(s.pid) {
		s.terminal.giveTo(unix.Getpgrp())
		// Ctrl-C went straight to the child.
		s.askedToEnd = s.askedToEnd || status == statusSignalBase+int(unix.SIGINT)
	}
	return Exit{Status: status, Planned: status == 0 || s.askedToEnd}
}

func signalName(number int) string {
	if number <= 0 {
		return ""
	}
	return unix.SignalName(syscall.Signal(number))
}

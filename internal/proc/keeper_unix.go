//go:build linux || darwin

package proc

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A keeper is the parent of one command. It adopts the command's orphans, ends them all when the command exits or
// its lifeline closes, and exits last, with the command's status.
// It is a process of its own to outlive a SIGKILL of its starter.

// A keeper's descriptors, after the command's three streams.
const (
	lifelineFD = 3 // ends when the command has to, or when the starter dies
	reportFD   = 4 // takes the command's pid and the error number of its start, and at last whether it was interrupted
)

// supersededSignal tells a keeper that a later one has its key.
const supersededSignal = unix.SIGUSR1

// start runs the command under a keeper.
func (c *Cmd) start() (wait func() (interrupted bool, err error), err error) {
	lifeline, holdLifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	letGo := func() { _ = holdLifeline.Close() }
	report, err := c.startKeeper(lifeline)
	if err != nil {
		letGo()
		return nil, err
	}
	forgetContext := context.AfterFunc(c.ctx, letGo)
	var leader int
	var failure syscall.Errno
	_, _ = fmt.Fscan(report, &leader, &failure) // if the keeper has ended first, its status says so

	wait = func() (interrupted bool, err error) {
		defer disown(c.Process.Pid)
		defer letGo()
		defer forgetContext()
		err = c.Cmd.Wait()
		if leader > 0 && c.ProcessState != nil && !c.ProcessState.Exited() {
			_ = unix.Kill(-leader, unix.SIGKILL) // all that can be found without the keeper
		}
		_, _ = fmt.Fscan(report, &interrupted)
		_ = report.Close()
		return interrupted, err
	}
	if failure != 0 {
		_, _ = wait()
		return nil, &fs.PathError{Op: "fork/exec", Path: c.Path, Err: failure}
	}
	return wait, nil
}

func (c *Cmd) startKeeper(lifeline *os.File) (report *os.File, err error) {
	defer func() { _ = lifeline.Close() }()
	if c.Err != nil {
		return nil, c.Err
	}
	report, reporting, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reporting.Close() }()

	path, args := c.Path, c.Args
	defer func() { c.Path, c.Args = path, args }()
	keeper := helper(keeperName, append([]string{c.lockFile, c.key, path}, args...)...)
	c.Path, c.Args, c.Err, c.SysProcAttr = keeper.Path, keeper.Args, keeper.Err, keeper.SysProcAttr
	c.ExtraFiles = []*os.File{lifeline, reporting}
	if err := startOwned(c.Cmd); err != nil {
		_ = report.Close()
		return nil, fmt.Errorf("starting the keeper of %s: %w", path, err)
	}
	return report, nil
}

// keep is the keeper's main. It runs on the main thread, whose end the command's parent-death signal waits for.
func keep(args []string) (status int) {
	lockFile, key, path, argv := args[0], args[1], args[2], args[3:]
	syscall.CloseOnExec(lifelineFD)
	syscall.CloseOnExec(reportFD)
	// A stop that signals every process reaches the command by itself. Unlike ignoring, catching is not inherited.
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	ending := make(chan os.Signal, 1)
	signal.Notify(ending, supersededSignal)
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(lifelineFD, "lifeline"))
		ending <- unix.SIGTERM
	}()
	adoptOrphans()
	supersede(lockFile, key)
	report := os.NewFile(reportFD, "report")
	if len(ending) > 0 {
		_, _ = fmt.Fprintln(report, 0, 0, true)
		return statusSignalBase + int(unix.SIGTERM)
	}

	attr := &syscall.SysProcAttr{Setpgid: true}
	signalOnParentsDeath(attr, unix.SIGKILL)
	leader, err := syscall.ForkExec(path, argv, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}, Sys: attr})
	failure, _ := errors.AsType[syscall.Errno](err)
	_, _ = fmt.Fprintln(report, leader, int(failure))
	if err != nil {
		return StartFailureStatus(err)
	}

	exited, childless := make(chan int, 1), make(chan struct{})
	go func() {
		collectAll(leader, exited)
		close(childless)
	}()
	status, interrupted := endWhole(&tree{leader: leader}, ending, exited, childless)
	_, _ = fmt.Fprintln(report, interrupted)
	return status
}

// collectAll reaps children until there are none, and passes on the status of one.
func collectAll(leader int, exited chan<- int) {
	for {
		var state syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &state, 0, nil)
		if pid == leader {
			exited <- shellStatus(state)
			leader = 0 // its pid is free for another now
		}
		if errors.Is(err, syscall.ECHILD) {
			return
		}
	}
}

// endWhole says whether the leader was told to end. What it left behind, having exited by itself, does not count.
func endWhole(t *tree, ending <-chan os.Signal, exited <-chan int, childless <-chan struct{}) (status int, interrupted bool) {
	select {
	case <-ending:
		interrupted = len(exited) == 0
		t.end(termGrace)
		select {
		case status = <-exited:
		case <-time.After(time.Second): // it is stuck in the kernel, or has become another user
			status = statusSignalBase + int(unix.SIGKILL)
		}
		return status, interrupted
	case status = <-exited:
	}
	// Most commands leave nothing, and then there is no need to read the table of processes.
	select {
	case <-childless:
		if adoptsOrphans() {
			return status, false
		}
	case <-time.After(10 * time.Millisecond):
	}
	t.end(termGrace)
	return status, false
}

// supersede takes a key's lock, for the life of this process, from any keeper that has it. The lock is one
// byte's, so one empty file serves all keys, and the kernel says who holds it. If it cannot be had, the work goes ahead.
func supersede(lockFile, key string) {
	fd, err := unix.Open(lockFile, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key))
	wanted := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
	for giveUp := time.Now().Add(termGrace + killPatience); time.Now().Before(giveUp); time.Sleep(20 * time.Millisecond) {
		err := unix.FcntlFlock(uintptr(fd), unix.F_SETLK, &wanted)
		if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EACCES) {
			return
		}
		// A holder in another PID namespace has no pid here.
		holder := wanted
		if unix.FcntlFlock(uintptr(fd), unix.F_GETLK, &holder) == nil && holder.Type != unix.F_UNLCK && holder.Pid > 0 {
			_ = unix.Kill(int(holder.Pid), supersededSignal)
			_ = unix.Kill(int(holder.Pid), unix.SIGCONT)
		}
	}
}

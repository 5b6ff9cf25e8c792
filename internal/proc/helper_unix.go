//go:build linux || darwin

package proc

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

// The names under which this program is run again, as a helper.
const (
	keeperName  = "lubdub-keeper"
	witnessName = "lubdub-witness"
)

// A helper is chosen here, not in main, so that every binary that can start one can also be one, tests included.
func init() {
	if len(os.Args) < 2 {
		return
	}
	switch os.Args[0] {
	case keeperName:
		syscall.Exit(keep(os.Args[1:]))
	case witnessName:
		syscall.Exit(witness(os.Args[1]))
	}
}

// helper prepares to run this program under a helper's name, in a group of its own, so that it survives a kill of this one's.
func helper(name string, args ...string) *exec.Cmd {
	path, err := ownPath()
	return &exec.Cmd{
		Path: path, Err: err, Args: append([]string{name}, args...), Env: []string{},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
}

// KeepOpen holds a file open for as long as a process lives, even if this program ends first.
func KeepOpen(file *os.File, pid int) error {
	cmd := helper(witnessName, strconv.Itoa(pid))
	cmd.ExtraFiles, cmd.Dir = []*os.File{file}, "/"
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

func witness(pidText string) (status int) {
	pid, _ := strconv.Atoi(pidText)
	watched, err := ps.Watch(pid)
	if err != nil || watched.Wait(context.Background()) != nil {
		return 1
	}
	return 0
}

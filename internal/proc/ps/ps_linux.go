package ps

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Positions in /proc/PID/stat, after the command's name.
const (
	stateField   = 0
	parentField  = 1
	groupField   = 2
	cpuFields    = 11 // four: its own user and system time, and those of the children that it has collected
	threadsField = 17
	startField   = 19
)

// tick is USER_HZ, which is the same on every architecture that Go supports.
const tick = 10 * time.Millisecond

func stat(pid int) ([]string, error) {
	line, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		// /proc may be missing, or may hide other users' processes.
		if errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
			return nil, ErrNoProcess
		}
		return nil, err
	}
	// The name may itself hold spaces and brackets.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	if len(fields) <= startField {
		return nil, fmt.Errorf("unexpected process status %q", line)
	}
	return fields, nil
}

func find(pid int) (Process, error) {
	fields, err := stat(pid)
	if err != nil {
		return Process{}, err
	}
	p := Process{PID: pid, Started: fields[startField]}
	p.Parent, _ = strconv.Atoi(fields[parentField])
	p.Group, _ = strconv.Atoi(fields[groupField])
	// A process whose first thread has ended shows as a zombie while its others run.
	threads, _ := strconv.Atoi(fields[threadsField])
	p.Zombie = fields[stateField] == "X" || fields[stateField] == "Z" && threads <= 1
	return p, nil
}

// All lists the processes. It lists none if /proc is missing, or shows the pids of another namespace.
func All() (table []Process) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if p, err := find(pid); err == nil {
			table = append(table, p)
		}
	}
	return table
}

// CPUTime adds up what the processes have used, with the children that they have collected.
func CPUTime(processes []Process) (total time.Duration) {
	for _, p := range processes {
		fields, err := stat(p.PID)
		if err != nil {
			continue
		}
		for _, field := range fields[cpuFields : cpuFields+4] {
			ticks, _ := strconv.ParseInt(field, 10, 64)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}

// Boot names this run of the kernel.
func Boot() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil { // some sandboxes have none
		host, _ := os.Hostname()
		return host
	}
	return string(boot)
}

// Namespace names where, within a boot, this process's pids have meaning.
func Namespace() string {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return namespace
}

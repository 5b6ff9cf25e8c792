package ps

import (
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func read(name string, args ...int) ([]Process, error) {
	const zombie = 5 // SZOMB in <sys/proc.h>
	found, err := unix.SysctlKinfoProcSlice(name, args...)
	table := make([]Process, len(found))
	for i, info := range found {
		table[i] = Process{
			PID: int(info.Proc.P_pid), Parent: int(info.Eproc.Ppid), Group: int(info.Eproc.Pgid),
			Started: strconv.FormatInt(info.Proc.P_starttime.Nano(), 10), Zombie: info.Proc.P_stat == zombie,
		}
	}
	return table, err
}

func find(pid int) (Process, error) {
	switch found, err := read("kern.proc.pid", pid); {
	case err != nil:
		return Process{}, err
	case len(found) == 0:
		return Process{}, ErrNoProcess
	default:
		return found[0], nil
	}
}

// All lists the processes.
func All() []Process {
	table, _ := read("kern.proc.all")
	return table
}

// CPUTime adds up what the processes have used. The kernel's table leaves that out, so it asks ps.
func CPUTime(processes []Process) (total time.Duration) {
	pids := make([]string, len(processes))
	for i, p := range processes {
		pids[i] = strconv.Itoa(p.PID)
	}
	ask := exec.Command("/bin/ps", "-S", "-o", "time=", "-p", strings.Join(pids, ","))
	ask.Env = []string{}
	output, _ := ask.Output()
	for minutesAndSeconds := range strings.FieldsSeq(string(output)) {
		used, _ := time.ParseDuration(strings.Replace(minutesAndSeconds, ":", "m", 1) + "s")
		total += used
	}
	return total
}

// Boot names this run of the kernel.
func Boot() string {
	boot, _ := unix.Sysctl("kern.bootsessionuuid")
	return boot
}

// Namespace is empty, as macOS has only one.
func Namespace() string { return "" }

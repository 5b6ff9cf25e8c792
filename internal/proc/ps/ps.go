// Package ps reads the system's table of processes, on Linux and macOS.
package ps

import "errors"

// Why a pid names no live process.
var (
	ErrNoProcess = errors.New("there is no such process")
	ErrZombie    = errors.New("it has already exited (it is a zombie)")
)

// Process is one run of a process.
type Process struct {
	PID, Parent, Group int
	// Started tells this run from others with the same pid.
	Started string
	Zombie  bool
}

// Live returns the process that has the pid now, unless it has exited.
func Live(pid int) (Process, error) {
	found, err := find(pid)
	if err == nil && found.Zombie {
		return Process{}, ErrZombie
	}
	return found, err
}

// HasEnded needs evidence: failing to look, say for lack of descriptors, is not an exit.
func (p Process) HasEnded() bool {
	now, err := Live(p.PID)
	if err != nil {
		return errors.Is(err, ErrNoProcess) || errors.Is(err, ErrZombie)
	}
	return now.Started != p.Started
}

// Family returns the processes of a table for which isRoot holds, and all their descendants.
func Family(table []Process, isRoot func(Process) bool) (family []Process) {
	children := map[int][]Process{}
	for _, p := range table {
		if isRoot(p) {
			family = append(family, p)
		} else {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(family); i++ {
		family = append(family, children[family[i].PID]...)
		delete(children, family[i].PID)
	}
	return family
}

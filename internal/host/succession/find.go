package succession

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

// goneInstance is an instance whose processes have all ended.
type goneInstance struct {
	id    string
	asked bool // to stop
	path  string
	since time.Time // when its file was last written
}

// find returns the instances that the folder proves to be gone, and counts those that may still go.
func find(folder string) (gone []goneInstance, living int) {
	entries, _ := os.ReadDir(folder)
	boot, namespace := ps.Boot(), ps.Namespace()
	for _, entry := range entries {
		instance, ours := strings.CutSuffix(entry.Name(), suffix)
		info, err := entry.Info()
		if !ours || err != nil || !info.Mode().IsRegular() {
			continue
		}
		g := goneInstance{id: instance, path: filepath.Join(folder, entry.Name()), since: info.ModTime()}
		switch n, state := examine(g.path, boot, namespace); state {
		case alive:
			living++
		case ended:
			g.asked = n.Asked
			gone = append(gone, g)
		case unproven:
			g.forgetIfOld()
		}
	}
	return gone, living
}

type state int

const (
	unproven state = iota
	alive
	ended
)

func examine(path, boot, namespace string) (n note, _ state) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return n, unproven
	}
	defer func() { _ = file.Close() }()
	if json.NewDecoder(file).Decode(&n) != nil || n.Boot != boot || n.Inode != inode(file) {
		return n, unproven
	}
	// A process may have closed the descriptors that it inherited.
	if n.Namespace == namespace && n.Started != "" && !(ps.Process{PID: n.PID, Started: n.Started}).HasEnded() {
		return n, alive
	}
	switch err := lock(file); {
	case errors.Is(err, ErrHeld):
		return n, alive
	case err != nil:
		return n, unproven
	}
	return n, ended
}

// forgetIfOld removes a file that nobody has had a use for, such as one of another store's.
func (g goneInstance) forgetIfOld() {
	const kept = 7 * 24 * time.Hour
	if time.Since(g.since) > kept {
		_ = os.Remove(g.path)
	}
}

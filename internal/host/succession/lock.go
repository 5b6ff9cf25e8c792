package succession

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/textfile"
	"github.com/lubdub-go/lubdub/internal/proc/ps"
)

const suffix = ".instance"

// ErrHeld means that another process holds an instance's lock.
var ErrHeld = errors.New("the lock is held")

// Folder returns this user's own folder for locks, which it makes in LUBDUB_LOCK_DIR or else the temporary folder.
func Folder() (string, error) {
	parent := cmp.Or(textfile.Setting(os.Getenv("LUBDUB_LOCK_DIR")), os.TempDir())
	folder := filepath.Join(parent, fmt.Sprint("lubdub-", os.Geteuid()))
	err := os.MkdirAll(folder, 0o700)
	if err == nil {
		err = checkPrivate(folder)
	}
	if err != nil {
		return "", errs.Errorf("cannot keep locks in %s: %w", folder, err).
			WithHint("Set LUBDUB_LOCK_DIR to a writable folder that outlives a restart.")
	}
	return folder, nil
}

// note is what an instance's file says.
type note struct {
	Boot  string `json:"boot"`
	Inode uint64 `json:"inode"`
	// The process, as its own PID namespace knows it.
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	Started   string `json:"started"`
	Asked     bool   `json:"asked"` // to stop
}

// Lock is a living instance's side of the proof. Its methods do nothing on nil.
type Lock struct {
	instance string
	ownLife  bool // the lock stands for this process's own life, so this process may take it anew

	mu   sync.Mutex
	file *os.File
	note note
}

// Open opens an instance's file, and makes it if it is new.
func Open(instance string) (*Lock, error) {
	folder, err := Folder()
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(folder, instance+suffix), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &Lock{instance: instance, file: file, note: note{Boot: ps.Boot(), Inode: inode(file), Namespace: ps.Namespace()}}, nil
}

// Hold opens and locks the file of a new instance. If it cannot, it says so and returns nil.
func Hold(instance string, log *slog.Logger) *Lock {
	l, err := Open(instance)
	if err == nil {
		err = l.Take()
	}
	if err != nil {
		l.Close(true)
		Warn(log, err)
		return nil
	}
	l.ownLife = true
	return l
}

// KeepFresh keeps cleaners of temporary folders from taking the file for unused, and makes it again if one has.
// It returns when ctx ends.
func (l *Lock) KeepFresh(ctx context.Context) {
	for l != nil && timing.Sleep(ctx, time.Minute) {
		l.mu.Lock()
		if now := time.Now(); errors.Is(os.Chtimes(l.file.Name(), now, now), fs.ErrNotExist) && l.ownLife {
			if again := Hold(l.instance, slog.New(slog.DiscardHandler)); again != nil {
				_ = l.file.Close()
				l.file, l.note.Inode = again.file, again.note.Inode
				l.write()
			}
		}
		l.mu.Unlock()
	}
}

// Warn says what it means to have no lock.
func Warn(log *slog.Logger, err error) {
	if !errors.Is(err, errors.ErrUnsupported) {
		log.Warn("if this process is killed, its tasks will wait for the infra threshold", timing.ErrorAttrs(err)...)
	}
}

// Take locks the file, until it is closed here and in every process that inherits it.
func (l *Lock) Take() error { return lock(l.file) }

// File is for another process to inherit.
func (l *Lock) File() *os.File {
	if l == nil {
		return nil
	}
	return l.file
}

// Vouch names the instance's process. Until then the file proves nothing.
func (l *Lock) Vouch(pid int) {
	if l != nil {
		process, _ := ps.Live(pid) // without it, the lock alone decides
		l.mu.Lock()
		defer l.mu.Unlock()
		l.note.PID, l.note.Started, l.note.Asked = pid, process.Started, false
		l.write()
	}
}

// Stopping notes that the process has been asked to stop, so that a kill at the end of its grace is no crash.
func (l *Lock) Stopping() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.note.Asked = true
		l.write()
	}
}

func (l *Lock) write() {
	text, _ := json.Marshal(l.note)
	// One write of a fixed size leaves no moment at which the file is half new.
	_, _ = l.file.WriteAt(fmt.Appendf(nil, "%-511s\n", text), 0)
}

// Close lets go. The file stays for a successor unless the instance's end has been stored.
func (l *Lock) Close(stored bool) {
	if l == nil {
		return
	}
	_ = l.file.Close()
	if stored {
		_ = os.Remove(l.file.Name())
	}
}

// Package socket is the two ends of a sidecar's Unix socket. Package agentapi has what is said over it.
package socket

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// Variable names the socket in a child's environment.
const Variable = "LUBDUB_SOCKET"

// maxPath is the longest path of a socket on macOS. Linux allows four bytes more.
const maxPath = 103

// ErrInUse means that another process answers at the path.
var ErrInUse = errors.New("socket in use")

// Listener is a socket that goes, with any folder that was made for it alone, when it is closed.
// If something else removes it, as cleaners of temporary folders do, it is made again within a second.
type Listener struct {
	Path   string
	folder string

	mu     sync.Mutex
	bound  *net.UnixListener
	closed bool
}

func privateParent() string {
	if parent := os.TempDir(); len(parent)+len("/lubdub-4294967295/socket") <= maxPath {
		return parent
	}
	return "/tmp"
}

// ProgressFile is the name of a file that may lie beside a private socket, for a command that may not connect.
const ProgressFile = "progress"

// RemoveDead removes the private sockets, with their folders, that killed processes have left behind.
func RemoveDead() {
	parent := privateParent()
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		number, ours := strings.CutPrefix(entry.Name(), "lubdub-")
		if ours && entry.IsDir() && strings.Trim(number, "0123456789") == "" {
			path := filepath.Join(parent, entry.Name(), "socket")
			if _, err := os.Lstat(path); err == nil && makeWay(path) == nil {
				_ = os.Remove(filepath.Join(filepath.Dir(path), ProgressFile))
				_ = os.Remove(filepath.Dir(path))
			}
		}
	}
}

// ListenPrivately makes a socket in a new folder that only this user can enter.
func ListenPrivately() (*Listener, error) {
	folder, err := os.MkdirTemp(privateParent(), "lubdub-")
	if err != nil {
		return nil, errs.Errorf("cannot make a folder for the socket: %w", err).WithHint("Set TMPDIR to one that can be written.")
	}
	listener, err := Listen(filepath.Join(folder, "socket"))
	if err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	listener.folder = folder
	return listener, nil
}

// Listen makes a socket that only this user can connect to or, in a setgid folder, its group too.
// It replaces a socket that a dead process left behind, and nothing else.
func Listen(path string) (*Listener, error) {
	path, err := filepath.Abs(path)
	var bound *net.UnixListener
	if err == nil {
		bound, err = bind(path)
	}
	if err != nil {
		return nil, errs.Errorf("cannot serve the socket %s: %w", path, err).
			WithHint("Give each sidecar a short path of its own, in a folder that it can write.")
	}
	return &Listener{Path: path, bound: bound}, nil
}

func bind(path string) (*net.UnixListener, error) {
	if err := makeWay(path); err != nil {
		return nil, err
	}
	bound, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	if err != nil {
		return nil, err
	}
	mode := fs.FileMode(0o600)
	if folder, err := os.Stat(filepath.Dir(path)); err == nil && folder.Mode()&fs.ModeSetgid != 0 {
		mode = 0o660
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	return bound, nil
}

func makeWay(path string) error {
	if len(path) > maxPath {
		return errs.Invalidf("the path has %d bytes; the limit is %d", len(path), maxPath)
	}
	found, err := os.Lstat(path)
	switch {
	case err != nil:
		return os.MkdirAll(filepath.Dir(path), 0o700)
	case found.Mode().Type() != fs.ModeSocket:
		return errs.Invalidf("something that is no socket is there")
	}
	conn, err := net.DialTimeout("unix", path, time.Second) // it is local, and bounded
	switch {
	case err == nil:
		_ = conn.Close()
		return errs.New(ErrInUse, "another process serves it")
	case errors.Is(err, syscall.ECONNREFUSED):
		return os.Remove(path)
	default:
		return err
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	for {
		bound := l.renew()
		_ = bound.SetDeadline(time.Now().Add(time.Second)) // if this fails, so does Accept
		if conn, err := bound.Accept(); !errors.Is(err, os.ErrDeadlineExceeded) {
			return conn, err
		}
	}
}

// renew binds the path again if it has gone, and returns the listener that has it.
func (l *Listener) renew() *net.UnixListener {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, err := os.Lstat(l.Path); l.closed || !errors.Is(err, fs.ErrNotExist) {
		return l.bound
	}
	if l.folder != "" { // a folder of that name that this process has not made may be another user's
		if _ = os.Remove(l.folder); os.Mkdir(l.folder, 0o700) != nil {
			return l.bound
		}
	}
	if bound, err := bind(l.Path); err == nil {
		l.bound.SetUnlinkOnClose(false)
		_ = l.bound.Close()
		l.bound = bound
	}
	return l.bound
}

// Addr implements net.Listener.
func (l *Listener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: l.Path} }

// Close stops listening, and removes the socket.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	err := l.bound.Close()
	if l.folder != "" {
		_ = os.Remove(l.folder)
	}
	return err
}

// Package socket is the two ends of a sidecar's Unix socket. Package agentapi has what is said over it.
package socket

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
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
type Listener struct {
	net.Listener
	Path   string
	folder string
}

// ListenPrivately makes a socket in a new folder that only this user can enter.
func ListenPrivately() (*Listener, error) {
	parent := os.TempDir()
	if len(parent)+len("/lubdub-4294967295/socket") > maxPath {
		parent = "/tmp"
	}
	folder, err := os.MkdirTemp(parent, "lubdub-")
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
	if err == nil {
		err = makeWay(path)
	}
	var listener net.Listener
	if err == nil {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
	}
	if err != nil {
		return nil, errs.Errorf("cannot serve the socket %s: %w", path, err).
			WithHint("Give each sidecar a short path of its own, in a folder that it can write.")
	}
	mode := fs.FileMode(0o600)
	if folder, err := os.Stat(filepath.Dir(path)); err == nil && folder.Mode()&fs.ModeSetgid != 0 {
		mode = 0o660
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return &Listener{Listener: listener, Path: path}, nil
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

// Close stops listening, and removes the socket.
func (l *Listener) Close() error {
	err := l.Listener.Close()
	if l.folder != "" {
		_ = os.Remove(l.folder)
	}
	return err
}

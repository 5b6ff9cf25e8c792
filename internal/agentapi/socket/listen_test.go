//go:build linux || darwin

package socket

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
)

func privateSocket(t *testing.T) *Listener {
	listener, err := ListenPrivately()
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestARemovedSocketIsMadeAgain(t *testing.T) {
	listener := privateSocket(t)
	require.NoError(t, os.RemoveAll(listener.folder))
	go func() {
		assert.Eventually(t, func() bool {
			conn, err := new(net.Dialer).DialContext(t.Context(), "unix", listener.Path)
			return err == nil && conn.Close() == nil
		}, time.Minute, 10*time.Millisecond)
	}()
	conn, err := listener.Accept()
	require.NoError(t, err)
	defer conn.Close()
	folder, err := os.Stat(listener.folder)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o700), folder.Mode().Perm())
}

func TestOnlyDeadSocketsAreRemoved(t *testing.T) {
	parent, err := os.MkdirTemp("", "t") // t.TempDir can be too long for a socket
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(parent) })
	t.Setenv("TMPDIR", parent)
	live, dead, locks := privateSocket(t), privateSocket(t), filepath.Join(parent, "lubdub-0")
	require.NoError(t, os.Mkdir(locks, 0o700))
	dead.bound.SetUnlinkOnClose(false)
	require.NoError(t, dead.bound.Close())

	RemoveDead()
	assert.NoDirExists(t, dead.folder)
	assert.FileExists(t, live.Path)
	assert.DirExists(t, locks)
}

func TestARefusedConnectionNamesTheSandbox(t *testing.T) {
	refused := errs.New(ErrDead, "%w", errs.New(ErrForbidden, "%w", syscall.EPERM))
	assert.Contains(t, errs.Hint(NewClient("path").unanswered(refused)), "sandbox")
}

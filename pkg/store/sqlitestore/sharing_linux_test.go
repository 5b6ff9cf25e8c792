package sqlitestore_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestASecondNameIsRefusedUnlessItIsASymbolicLink(t *testing.T) {
	s, other := storetest.SQLite(t), storetest.SQLite(t)
	require.NoError(t, beat(t.Context(), s.Open(t))) // it stays open, so its beat is only in the journal
	require.NoError(t, os.Link(s.Path, other.Path))
	_, readErr := failover.Check(t.Context(), other.Open(t), failover.CheckOptions{})
	for _, err := range []error{readErr, beat(t.Context(), other.Open(t))} {
		require.ErrorIs(t, err, fleet.ErrMisconfigured)
		assert.ErrorContains(t, err, "2 hard links")
	}

	require.NoError(t, os.Remove(other.Path))
	require.NoError(t, os.Symlink(s.Path, other.Path))
	assert.Len(t, fleettest.Must(failover.Check(t.Context(), other.Open(t), failover.CheckOptions{})).Agents, 1)
}

// withOwnMounts runs a script in a mount namespace that ends with it.
func withOwnMounts(t *testing.T, script string) programtest.Result {
	t.Helper()
	if exec.Command("unshare", "-rm", "true").Run() != nil {
		t.Skip("this user cannot have mounts of its own")
	}
	return programtest.New(t).Run("unshare", "-rm", "sh", "-ec", script)
}

func TestAFileThatIsMountedAloneIsRefused(t *testing.T) {
	result := withOwnMounts(t, `mkdir host whole alone; touch alone/fleet.db
lubdub --db host/fleet.db task add notes
mount --bind host whole; lubdub --db whole/fleet.db claim a >&2; echo folder works
mount --bind host/fleet.db alone/fleet.db; lubdub --db alone/fleet.db claim b`)
	assert.Equal(t, 1, result.Status)
	assert.Contains(t, result.Stdout, "folder works")
	assert.Contains(t, result.Stderr, "Mount the folder")
}

func TestAFullDiskConvictsNobody(t *testing.T) {
	result := withOwnMounts(t, `mkdir disk; mount -t tmpfs -o size=2m none disk; export LUBDUB_DB=$PWD/disk/fleet.db
echo 'policy: {beat_interval: 1s, infra_threshold: 3s, breaker_pause: 10m}' >fleet.yaml; lubdub apply fleet.yaml
heartbeat-writer --agents a >log & trap 'kill $!' EXIT
failover-check --tier infra --wait 80s
cat /dev/zero >disk/filler || until grep -q 'breaker open' log; do sleep 0.2; done
status=0; while [ $status = 0 ]; do sleep 0.2; failover-check --tier infra >/dev/null || status=$?; done; echo "full: $status"
rm disk/filler; failover-check --tier infra || echo "paused: $?"`)
	assert.Contains(t, result.Stdout, "full: 3\npaused: 3\n", result.Stderr)
	assert.Regexp(t, "(?s)cannot tell.*the disk is full.*cannot tell.*refused a write", result.Stderr)
}

// sharedFolder has a store, and programs that other users can run.
type sharedFolder struct {
	*testing.T
	dir, path string
}

const team = 54321

func newSharedFolder(t *testing.T, folderMode, fileMode os.FileMode) sharedFolder {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as several users")
	}
	dir := fleettest.Must(os.MkdirTemp("", "lubdub-shared")) // only its owner may enter t.TempDir
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	f := sharedFolder{t, dir, filepath.Join(dir, "fleet.db")}
	require.NoError(t, exec.Command("cp", "-R", programtest.Bin(t), filepath.Join(dir, "bin")).Run())
	require.NoError(t, exec.Command("chmod", "-R", "a+rX", filepath.Join(dir, "bin")).Run())
	require.NoError(t, os.WriteFile(f.path, nil, 0o600))
	for path, mode := range map[string]os.FileMode{dir: folderMode, f.path: fileMode} {
		require.NoError(t, os.Chown(path, 0, team))
		require.NoError(t, os.Chmod(path, mode))
	}
	return f
}

// as returns a command of a user who is in the team, and has a first group of its own.
func (f sharedFolder) as(user uint32, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.Context(), filepath.Join(f.dir, "bin", program), args...)
	cmd.Dir, cmd.Env = f.dir, []string{"LUBDUB_DB=" + f.path}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{team}}}
	return cmd
}

func (f sharedFolder) ok(user uint32, program string, args ...string) {
	f.Helper()
	output, err := f.as(user, program, args...).CombinedOutput()
	require.NoError(f, err, string(output))
}

func TestAGroupSharesAStoreWithNoSetgid(t *testing.T) {
	f := newSharedFolder(t, 0o770, 0o660)
	sidecar := f.as(50001, "heartbeat-writer", "--agents", "a")
	require.NoError(t, sidecar.Start())
	f.ok(50001, "failover-check", "--tier", "infra", "--wait", "80s")
	f.ok(50002, "lubdub", "task", "add", "while the first user has it open")
	require.NoError(t, sidecar.Process.Kill())
	_ = sidecar.Wait()
	f.ok(50002, "lubdub", "task", "add", "after the first user's crash")
}

func TestAUserWhoMayOnlyReadCanCheck(t *testing.T) {
	for name, folderMode := range map[string]os.FileMode{"closed folder": 0o750, "open folder": 0o770} {
		t.Run(name, func(t *testing.T) {
			f := newSharedFolder(t, folderMode, 0o640)
			const reader = 50003
			f.ok(0, "heartbeat-writer", "--agents", "a", "--once")
			f.ok(reader, "failover-check", "--tier", "infra")
			assert.Equal(t, []string{f.path}, fleettest.Must(filepath.Glob(f.path+"*")), "its journal would keep the writers out")
			output, _ := f.as(reader, "lubdub", "task", "add", "notes").CombinedOutput()
			assert.Contains(t, string(output), "may not write")

			sidecar := f.as(0, "heartbeat-writer", "--agents", "b")
			require.NoError(t, sidecar.Start())
			f.ok(reader, "failover-check", "--tier", "infra", "--agents", "b", "--wait", "80s")
			require.NoError(t, sidecar.Process.Kill())
			_ = sidecar.Wait()
			f.ok(reader, "failover-check", "--tier", "infra", "--agents", "b")
		})
	}
}

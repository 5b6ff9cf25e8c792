//go:build unix

package shipped

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

var programs = []string{"failover-check", "heartbeat-writer", "lubdub"}

func inCheckout(path string) string { return filepath.Join(programtest.Root(), path) }

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func inCI() bool { return os.Getenv("CI") == "true" }

// lacking skips the test, except in CI, where the tools have to be there.
func lacking(t *testing.T, tool string) {
	t.Helper()
	require.False(t, inCI(), "%s is missing; run scripts/install-tools.sh", tool)
	t.Skipf("SKIPPED: %s is missing", tool)
}

func need(t *testing.T, tools ...string) {
	t.Helper()
	for _, tool := range tools {
		if _, err := exec.LookPath(tool); err != nil {
			lacking(t, tool)
		}
	}
}

// compile runs a command that may have to fill the build cache, which can take longer than programtest waits.
func compile(t *testing.T, sh *programtest.Shell, argv ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = sh.Dir, sh.Env
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%q\n%s", argv, output)
}

// silentStore returns the variable for a Neo4j that takes connections and never answers.
func silentStore(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return "NEO4J_URI=bolt://" + listener.Addr().String()
}

// closedStore returns the variable for a Neo4j that refuses connections.
func closedStore(t *testing.T) string { return "NEO4J_URI=bolt://" + closedAddress(t) }

// closedAddress is the near end of a connection, so no other server can take it meanwhile.
func closedAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	conn, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.LocalAddr().String()
}

type task struct {
	ID, Status, Results string
	Token, Attempts     int
}

// showJob returns the task that each test calls "job".
func showJob(sh *programtest.Shell) task {
	return programtest.JSON[task](sh, "lubdub", "task", "show", "job")
}

package sidecar_test

import (
	"database/sql"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

const idleChild = `trap 'exit 7' TERM; echo running; while :; do sleep 0.1; done`

// rideOut starts a sidecar with a child, takes its store away twice, and gives it back once.
func rideOut(t *testing.T, sh *programtest.Shell, cut, restore func()) {
	t.Helper()
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {beat_interval: 500ms, breaker_pause: 1s}"))
	p := sh.Start(sidecar, "--listen", ":0", "--", "sh", "-c", idleChild)
	ready := func() bool { return statusOf(t, p, "/readyz") == http.StatusOK }
	programtest.Until(t, "a stored beat", ready)

	cut()
	programtest.Until(t, "the breaker to open", func() bool {
		return !ready() && strings.Contains(p.Stderr(), "circuit breaker open")
	})
	assert.Equal(t, http.StatusOK, statusOf(t, p, "/healthz"), "a restart would not end the outage")
	restore()
	p.Await("heartbeats are stored again")
	programtest.Until(t, "a stored beat", ready)

	cut()
	defer restore()
	alone := sh.Start(sidecar)
	alone.Await("started")
	alone.Signal(syscall.SIGTERM)
	assert.Zero(t, alone.Wait().Status)
	p.Signal(syscall.SIGTERM)
	result := p.Wait()
	assert.Equal(t, 7, result.Status, "the child ran all along")
	assert.Contains(t, result.Stderr, "that was not stored")
}

func TestAnOutageOfNeo4j(t *testing.T) {
	server := storetest.Neo4j(t).Neo4j
	proxy := faultproxy.Start(t, strings.TrimPrefix(server.URI, "bolt://"))
	for name, cut := range map[string]func(){"refusing": proxy.Refuse, "silent": proxy.Silent} {
		t.Run(name, func(t *testing.T) {
			sh := programtest.New(t, server.Env()...).With("NEO4J_URI=bolt://" + proxy.Addr())
			rideOut(t, sh, cut, proxy.Pass)

			cut()
			defer proxy.Pass()
			result := sh.Run("failover-check", "--timeout", "300ms")
			assert.Equal(t, 3, result.Status)
			assert.Empty(t, result.Stdout)
			assert.Contains(t, result.Stderr, "Neo4j at bolt://"+proxy.Addr())
		})
	}
	proxy.Refuse()
	once := programtest.New(t, server.Env()...).With("NEO4J_URI=bolt://"+proxy.Addr()).Run(sidecar, "--once")
	assert.Equal(t, 1, once.Status)
	assert.NotContains(t, once.Stdout+once.Stderr, server.Password)
}

func TestALockedSQLiteFile(t *testing.T) {
	t.Parallel()
	s := storetest.SQLite(t)
	db, err := sql.Open("sqlite", s.Path+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	run := func(statement string) func() {
		return func() {
			_, err := db.ExecContext(t.Context(), statement)
			require.NoError(t, err)
		}
	}
	rideOut(t, programtest.New(t, s.Env()...), run("BEGIN IMMEDIATE"), run("ROLLBACK"))
}

// badSettings ends a sidecar that stands alone with one message, and never ends a child.
func badSettings(t *testing.T, sh *programtest.Shell, cause string) {
	t.Helper()
	alone := sh.Run(sidecar)
	assert.Equal(t, 1, alone.Status)
	assert.Equal(t, 1, strings.Count(alone.Stdout+alone.Stderr, cause), alone)

	p := sh.Start(sidecar, "--listen", ":0", "--", "sh", "-c", idleChild)
	p.Await(cause)
	assert.Equal(t, []int{http.StatusOK, http.StatusServiceUnavailable},
		[]int{statusOf(t, p, "/healthz"), statusOf(t, p, "/readyz")})
	p.Await("running\n")
	p.Signal(syscall.SIGTERM)
	wrapped := p.Wait()
	assert.Equal(t, 7, wrapped.Status)
	assert.Equal(t, 1, strings.Count(wrapped.Stderr, cause), wrapped)
	assert.NotContains(t, alone.Stdout+alone.Stderr+wrapped.Stderr, "hunter2")
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	badSettings(t, sh.With("NEO4J_URI=bolt://neo4j:hunter2@127.0.0.1:1"), "it has a login in it")
	badSettings(t, sh.With("LUBDUB_DB="+sh.Write("notes.txt", strings.Repeat("my notes\n", 100))), "corrupt, or not a database")
}

func TestAWrongPassword(t *testing.T) {
	server := storetest.Neo4j(t).Neo4j
	user, _ := server.NewUser(t)
	badSettings(t, programtest.New(t, server.Env()...).With("NEO4J_USER="+user, "NEO4J_PASSWORD=hunter2"), "refused the login")
}

func TestAnUnwritableFile(t *testing.T) {
	t.Parallel()
	folder, err := os.MkdirTemp("", "unwritable")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	require.NoError(t, os.Chmod(folder, 0o755))
	// A copy, because another user may have no way into the checkout.
	program, file := filepath.Join(folder, sidecar), filepath.Join(folder, "fleet.db")
	sh := programtest.New(t)
	sh.OK("cp", filepath.Join(programtest.Bin(t), sidecar), program)
	sh.OK(sidecar, "--once", "--db", file)
	require.NoError(t, os.Chmod(file, 0o444))

	cmd := exec.CommandContext(t.Context(), program, "--once", "--db", file)
	if cmd.Env = sh.Env; os.Geteuid() == 0 { // root can write anything
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	output, err := cmd.CombinedOutput()
	require.Error(t, err)
	assert.Equal(t, 1, cmd.ProcessState.ExitCode())
	assert.Contains(t, string(output), "Give this user access to the file, its folder")
}

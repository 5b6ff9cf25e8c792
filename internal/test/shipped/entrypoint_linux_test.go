package shipped

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

const (
	background = "entrypoint.sh"
	wrapper    = "entrypoint-wrapper.sh"
	noBeats    = "no heartbeats will be written: "
)

// image stands for a container's files: a PATH of its own, which every user can read.
type image struct {
	*programtest.Shell
	t   *testing.T
	bin string
}

func newImage(t *testing.T, env ...string) image {
	bin, err := os.MkdirTemp("", "lubdub-image") // t.TempDir is closed to other users
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(bin) })
	require.NoError(t, os.Chmod(bin, 0o755))
	i := image{programtest.New(t, env...).With("PATH=" + bin + ":/usr/bin:/bin"), t, bin}

	// cp, because a file that this process has open for writing cannot be run by a parallel test's fork.
	i.OK("cp", filepath.Join(programtest.Bin(t), "heartbeat-writer"), bin)
	require.NoError(t, os.Chmod(i.path("heartbeat-writer"), 0o755))
	return i
}

func (i image) path(name string) string { return filepath.Join(i.bin, name) }

// start runs a gateway that prints what it was given, and exits with 7 on SIGTERM.
func (i image) start(script string, env ...string) *programtest.Process {
	const gateway = `trap 'exit 7' TERM; echo "pid=$$ uid=$(id -u) home=$HOME [$1] [$2]"; while :; do sleep 0.05; done`
	p := i.With(env...).Start(inCheckout("deploy/"+script), "sh", "-c", gateway, "gateway", "two words", "*")
	p.Await("[two words] [*]")
	return p
}

// stop ends the gateway, and checks that nothing outlives it.
func (i image) stop(gateway *programtest.Process) programtest.Result {
	require.True(i.t, gateway.Running(), gateway.Stderr())
	gateway.Signal(syscall.SIGTERM)
	result := gateway.Wait()
	assert.Equal(i.t, 7, result.Status, result.Stderr)
	assert.Equal(i.t, 1, strings.Count(result.Stdout, "\n"), "stdout is the gateway's alone")
	programtest.Until(i.t, "every process to end", func() bool { return len(i.processes()) == 0 })
	return result
}

// processes returns the command lines of the processes that have the image's PATH, by pid.
func (i image) processes() map[int]string {
	found := map[int]string{}
	dirs, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(i.t, err)
	for _, dir := range dirs {
		argv, _ := os.ReadFile(dir + "/cmdline") // it may have gone
		env, _ := os.ReadFile(dir + "/environ")
		if strings.Contains(string(argv), i.bin) || strings.Contains(string(env), "PATH="+i.bin) {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			found[pid] = string(argv)
		}
	}
	return found
}

// sidecar waits for a sidecar other than the one with the pid old.
func (i image) sidecar(old int) (found int) {
	programtest.Until(i.t, "a sidecar", func() bool {
		for pid, argv := range i.processes() {
			if pid != old && strings.HasPrefix(argv, i.path("heartbeat-writer")+"\x00") {
				found = pid
			}
		}
		return found != 0
	})
	return found
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("SKIPPED, NOT ROOT: only root can drop to another user")
	}
}

func infraStatus(sh *programtest.Shell, agent string) int {
	return sh.Run("failover-check", "--tier", "infra", "--agents", agent).Status
}

func TestRootStartsTheSidecarAsAnotherUser(t *testing.T) {
	t.Parallel()
	needRoot(t)
	nobody, err := user.Lookup("nobody")
	require.NoError(t, err)
	server := storetest.Neo4j(t).Neo4j

	for agent, prepare := range map[string]func(image) (env []string){
		"password": func(image) []string { return []string{"NEO4J_PASSWORD=" + server.Password} },
		"root-only-file": func(i image) []string {
			require.NoError(i.t, os.WriteFile(i.path("secret"), []byte(server.Password+"\n"), 0o400))
			return []string{"NEO4J_PASSWORD=", "NEO4J_PASSWORD_FILE=" + i.path("secret")}
		},
		"no-setpriv": func(i image) []string {
			require.NoError(i.t, os.Symlink("/bin/false", i.path("setpriv")))
			return []string{"SIDECAR_USER=nobody"}
		},
	} {
		// Not parallel: tests that wait for the server could hold every slot.
		t.Run(agent, func(t *testing.T) {
			i, operator := newImage(t, server.Env()...), programtest.New(t, server.Env()...)
			gateway := i.start(background, append(prepare(i), "HOME=/gateway", "SIDECAR_ARGS=--agents "+agent)...)
			assert.Contains(t, gateway.Stdout(), fmt.Sprintf("pid=%d uid=0 home=/gateway ", gateway.PID()))
			programtest.Until(t, "a beat", func() bool { return infraStatus(operator, agent) == 0 })

			status := read(t, fmt.Sprintf("/proc/%d/status", i.sidecar(0)))
			assert.Contains(t, status, "Uid:"+strings.Repeat("\t"+nobody.Uid, 4))
			assert.Contains(t, status, "Gid:"+strings.Repeat("\t"+nobody.Gid, 4))
			assert.NotRegexp(t, `Groups:.*\b0\b`, status)
			for _, argv := range i.processes() {
				assert.NotContains(t, argv, server.Password)
			}

			assert.NotContains(t, i.stop(gateway).Stderr, server.Password)
			assert.Equal(t, 2, infraStatus(operator, agent), "the gateway's exit is reported")
		})
	}
}

func TestEntrypointsWorkOnAnyStoreAndKeepSecretsBack(t *testing.T) {
	t.Parallel()
	for _, script := range []string{background, wrapper} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			i := newImage(t)
			gateway := i.start(script, "SIDECAR_ARGS=--agents main")
			operator := i.With("PATH=" + programtest.Bin(t))
			programtest.Until(t, "a beat in the default store", func() bool { return infraStatus(operator, "main") == 0 })
			i.stop(gateway)

			gateway = i.start(script, "LUBDUB_URL=http://"+strings.TrimPrefix(closedStore(t), "NEO4J_URI=bolt://"))
			gateway.Await("the monitor at http://")
			i.stop(gateway)

			printed := i.With(closedStore(t), "NEO4J_PASSWORD=kept-1", "LUBDUB_PING=kept-2", "LUBDUB_TOKEN=withheld-1",
				"LUBDUB_WEBHOOK=withheld-2", "SIDECAR_ARGS=--pass-env=LUBDUB_PING").Run(inCheckout("deploy/"+script), "env")
			assert.Equal(t, 2, strings.Count(printed.Stdout, "=kept-"))
			assert.NotContains(t, printed.Stdout, "=withheld-")
			assert.Regexp(t, "does not get [^\n]*LUBDUB_WEBHOOK", printed.Stderr)
		})
	}
}

func TestAKilledSidecarComesBack(t *testing.T) {
	t.Parallel()
	i := newImage(t, closedStore(t), "NEO4J_PASSWORD=secret")
	gateway := i.start(background)
	first := i.sidecar(0)
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	i.sidecar(first)
	assert.Contains(t, i.stop(gateway).Stderr, "ended with status 137")
}

func TestTheGatewayStartsWhateverIsWrong(t *testing.T) {
	t.Parallel()
	both, onlyBackground := []string{background, wrapper}, []string{background}
	for name, c := range map[string]struct {
		scripts []string
		env     []string
		said    string
		root    bool
	}{
		"no sidecar":   {both, []string{"PATH=/usr/bin:/bin"}, noBeats + "heartbeat-writer is not on PATH", false},
		"Neo4j down":   {both, nil, "heartbeat not stored", false},
		"Neo4j silent": {both, []string{silentStore(t)}, "heartbeat-writer started", false},
		"bad URI":      {both, []string{"NEO4J_URI=nonsense://"}, "NEO4J_URI", false},
		"no password file": {both, []string{"NEO4J_PASSWORD=", "NEO4J_PASSWORD_FILE=/dev/null/absent"},
			"cannot use NEO4J_PASSWORD_FILE", false},
		"bad flag":         {onlyBackground, []string{"SIDECAR_ARGS=--nonsense"}, "starts again in 2 s", false},
		"unknown user":     {onlyBackground, []string{"SIDECAR_USER=no-such-user"}, noBeats + "SIDECAR_USER names no user", true},
		"root as the user": {onlyBackground, []string{"SIDECAR_USER=root"}, noBeats + "SIDECAR_USER is root", true},
	} {
		for _, script := range c.scripts {
			t.Run(script+" with "+name, func(t *testing.T) {
				t.Parallel()
				if c.root {
					needRoot(t)
				}
				i := newImage(t, closedStore(t), "NEO4J_PASSWORD=secret")
				gateway := i.start(script, c.env...)
				gateway.Await(c.said)
				if result := i.stop(gateway); strings.HasPrefix(c.said, noBeats) {
					assert.NotContains(t, result.Stderr, "heartbeat-writer started")
				}
			})
		}
	}
}

func TestAHungLookupOfTheUserDoesNotHoldTheGatewayUp(t *testing.T) {
	t.Parallel()
	needRoot(t)
	i := newImage(t, closedStore(t), "NEO4J_PASSWORD=secret")
	answer := i.path("answer")
	i.OK("cp", i.Write("getent",
		"#!/bin/sh\necho looking >&2\nwhile [ -d "+i.bin+" ] && [ ! -e "+answer+" ]; do sleep 0.05; done\n"), i.bin)
	gateway := i.start(background)
	gateway.Await("looking")
	assert.NotContains(t, gateway.Stderr(), "heartbeat-writer started")

	require.NoError(t, os.WriteFile(answer, nil, 0o600))
	gateway.Await("heartbeat-writer started")
	i.stop(gateway)
}

func TestEntrypointsRefuseToRunNothing(t *testing.T) {
	t.Parallel()
	for _, script := range []string{background, wrapper} {
		result := programtest.New(t).Run(inCheckout("deploy/" + script))
		assert.Equal(t, 2, result.Status)
		assert.Contains(t, result.Stderr, "usage: "+script)
	}
}

func TestTheWrapperReleasesTasksWhenTheGatewayEnds(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, storetest.Neo4j(t).Env()...)
	sh.OK("lubdub", "task", "add", "work", "--to", "main", "--id", "job")
	start := func(then string) *programtest.Process {
		return sh.With("SIDECAR_ARGS=--agents main").Start(inCheckout("deploy/"+wrapper), "sh", "-c",
			"failover-check --tier infra --wait 80 >&2 && lubdub claim main --wait 60 >&2 && echo holding && "+then)
	}

	stopped := start("exec sleep 600")
	stopped.Await("holding")
	stopped.Signal(syscall.SIGTERM)
	assert.Equal(t, 143, stopped.Wait().Status)
	after := showJob(sh)
	assert.Equal(t, "pending", after.Status)
	assert.Zero(t, after.Attempts, "a planned stop uses no attempt")

	assert.Equal(t, 9, start("exit 9").Wait().Status)
	after = showJob(sh)
	assert.Equal(t, "pending", after.Status)
	assert.Equal(t, 1, after.Attempts, "a crash uses one")
}

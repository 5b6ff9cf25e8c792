package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// twoHosts returns the commands that enter two new network namespaces, joined by the links a0 and b0.
func twoHosts(t *testing.T, sh *programtest.Shell) (a, b []string) {
	programtest.Need(t, "ip", "-V")
	programtest.Need(t, "unshare", "--map-root-user", "--net", "true")
	host := func(inside ...string) (pid string, enter []string) {
		p := sh.Start(append(inside, "--net", "sh", "-c", "echo made; exec sleep 600")...)
		p.Await("made")
		pid = strconv.Itoa(p.PID())
		return pid, slices.Clip([]string{"nsenter", "--target", pid, "--user", "--net", "--preserve-credentials"})
	}
	_, a = host("unshare", "--map-root-user")
	pid, b := host(append(a, "unshare")...)
	sh.OK(append(a, "sh", "-ec", "ip link add a0 type veth peer name b0 netns "+pid+
		"; ip address add 192.0.2.1/24 dev a0; ip link set a0 up")...)
	sh.OK(append(b, "sh", "-ec", "ip address add 192.0.2.2/24 dev b0; ip link set b0 up")...)
	return a, b
}

func TestAFleetOnTwoHostsRidesOutItsMonitorAndItsLink(t *testing.T) {
	t.Parallel()
	near := programtest.New(t, "LUBDUB_TOKEN=the-token-of-this-fleet", "NO_PROXY=*")
	far := programtest.New(t, "LUBDUB_TOKEN=the-token-of-this-fleet", "NO_PROXY=*", "LUBDUB_URL=http://192.0.2.1:8000")
	a, b := twoHosts(t, near)
	near.OK("lubdub", "apply", near.Write("fleet.yaml",
		"policy: {beat_interval: 1s, breaker_pause: 1s, infra_threshold: 45s, functional_threshold: 45s}"))
	startMonitor := func() *programtest.Process {
		monitor := near.Start(append(a, "lubdub", "monitor", "--listen", "192.0.2.1:8000")...)
		monitor.Await("monitor started")
		return monitor
	}
	monitor := startMonitor()
	work := []string{"lubdub", "work", "writer", "--", "sh", "-c",
		`t=$LUBDUB_TASK_ID; echo >>$t.began; until [ -e $t.go ]; do sleep 0.05; done; tr a-z A-Z; touch $t.ended`}
	sidecar := far.Start(slices.Concat(b, []string{"heartbeat-writer", "--agents", "writer", "--"}, work)...)
	far.OK(append(b, "failover-check", "--agents", "writer", "--wait", "1m")...)

	// Each task ends while the trouble lasts, and the trouble lasts until a beat has failed.
	through := func(id string, begin, end func()) {
		exists := func(name string) func() bool {
			return func() bool { _, err := os.Stat(filepath.Join(far.Dir, id+name)); return err == nil }
		}
		far.OK(append(b, "lubdub", "task", "add", id, "--id", id, "--to", "writer")...)
		programtest.Until(t, "the task's start", exists(".began"))
		failures := strings.Count(sidecar.Stderr(), "cannot reach")
		begin()
		far.Write(id+".go", "")
		programtest.Until(t, "the task's end", exists(".ended"))
		programtest.Until(t, "a failed call", func() bool { return strings.Count(sidecar.Stderr(), "cannot reach") > failures })
		end()
		var task fleet.Task
		programtest.Until(t, "the result", func() bool {
			task = programtest.JSON[fleet.Task](near, "lubdub", "task", "show", id, "--json")
			return task.Status == fleet.Completed
		})
		assert.Equal(t, strings.ToUpper(id), task.Results)
		assert.Equal(t, "\n", string(fleettest.Must(os.ReadFile(filepath.Join(far.Dir, id+".began")))), "it ran once")
		far.OK(append(b, "failover-check", "--agents", "writer", "--wait", "1m")...)
	}
	link := func(state string) func() { return func() { far.OK(append(b, "ip", "link", "set", "b0", state)...) } }
	through("cut", link("down"), link("up"))
	through("restart", func() { monitor.Signal(syscall.SIGKILL); monitor.Wait() }, func() { startMonitor() })

	for _, e := range programtest.JSON[[]fleet.Event](far, append(b, "lubdub", "events", "--json")...) {
		assert.Equal(t, fleet.Info, e.Severity, "%s: %s", e.Code, e.Detail)
	}
	assert.NoDirExists(t, filepath.Join(far.Dir, "state", "lubdub"), "the far host makes no store")
	assert.Contains(t, far.Run(append(b, "lubdub", "backup", "b.db")...).Stderr, "needs the store itself")
}

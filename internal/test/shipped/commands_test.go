//go:build unix

package shipped

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

// These tests run the samples' own command lines, with only paths, ports and waits replaced.

// find returns what the pattern's group matches in a file of deploy/.
func find(t *testing.T, file, pattern string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(read(t, inCheckout("deploy/"+file)))
	require.NotNil(t, match, "%s has no %s", file, pattern)
	return match[1]
}

// list decodes a one-line YAML or JSON list, after replacing pairs of strings in it.
func list(t *testing.T, text string, pairs ...string) (argv []string) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(strings.NewReplacer(pairs...).Replace(text)), &argv))
	return argv
}

// addressOf waits for a program to log where it listens.
func addressOf(t *testing.T, p *programtest.Process) (address string) {
	t.Helper()
	logged := regexp.MustCompile(`(?:address=|http://)(127\.0\.0\.1:\d+)`)
	programtest.Until(t, "an address in the log", func() bool {
		require.True(t, p.Running(), p.Stderr())
		if match := logged.FindStringSubmatch(p.Stdout() + p.Stderr()); match != nil {
			address = match[1]
		}
		return address != ""
	})
	return address
}

func httpStatus(t *testing.T, address, path string) int {
	t.Helper()
	reply, err := (&http.Client{Timeout: programtest.Patience}).Get("http://" + address + path)
	require.NoError(t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}

func startImage(t *testing.T, sh *programtest.Shell) (address string) {
	p := sh.With("LUBDUB_TOKEN=write-token", "LUBDUB_READ_TOKEN=read-token").
		Start(list(t, find(t, "Dockerfile", `^CMD (.*)`), "0.0.0.0:8000", "127.0.0.1:0")...)
	return addressOf(t, p)
}

func startPod(t *testing.T, sh *programtest.Shell) *programtest.Process {
	local := []string{"/opt/lubdub/", "", "0.0.0.0:8081", "127.0.0.1:0"}
	return sh.Start(slices.Concat(
		list(t, find(t, "kubernetes/agent.yaml", `command: (\[/opt.*)`), local...),
		list(t, find(t, "kubernetes/agent.yaml", `args: (.*)`), local...))...)
}

func TestTheImageStaysHealthyWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	need(t, "busybox") // Alpine's wget
	sh := programtest.New(t, closedStore(t))
	address := startImage(t, sh)
	healthCheck := func(address string) []string {
		return append([]string{"busybox"}, list(t, find(t, "Dockerfile", `^ +CMD (.*)`), "127.0.0.1:8000", address)...)
	}

	assert.Equal(t, http.StatusServiceUnavailable, httpStatus(t, address, "/healthz"))
	sh.OK(healthCheck(address)...)
	assert.Equal(t, http.StatusOK, httpStatus(t, address, find(t, "kubernetes/monitor.yaml", `path: ([^,]*)`)))

	assert.Equal(t, 1, sh.Run(healthCheck(closedAddress(t))...).Status, "without a monitor it is unhealthy")
}

func TestTheAgentsStayLiveWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	need(t, "busybox")
	sh := programtest.New(t, closedStore(t))
	pod := startPod(t, sh)
	service := sh.Start(list(t, find(t, "compose.yaml", `command: (.*)`), ":8081", ":0")...)
	pod.Await("heartbeat not stored")
	service.Await("heartbeat not stored")

	assert.Equal(t, http.StatusOK, httpStatus(t, addressOf(t, pod), find(t, "kubernetes/agent.yaml", `path: (/[^,]*)`)))
	assert.Equal(t, http.StatusServiceUnavailable, httpStatus(t, addressOf(t, pod), "/readyz"))
	sh.OK(list(t, find(t, "compose.yaml", `test: (.*8081.*)`), "CMD", "busybox", "127.0.0.1:8081", addressOf(t, service))...)
}

func TestTheWorkflowsGateWaitsForTheNewRelease(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	address := startImage(t, sh)
	gate := func(release, wait string) programtest.Result {
		step := strings.NewReplacer("10m", wait, "150s", "1s").Replace(find(t, "github/deploy.yml", `run: (failover-check.*)`))
		// A shell of its own, which has no store.
		runner := programtest.New(t, "MONITOR_URL=http://"+address, "LUBDUB_READ_TOKEN=read-token", "LUBDUB_RELEASE="+release)
		return runner.Run("sh", "-c", step)
	}

	old := startPod(t, sh.With("LUBDUB_RELEASE=a"))
	require.Zero(t, gate("a", "80s").Status)
	assert.Equal(t, 2, gate("b", "2s").Status)

	startPod(t, sh.With("LUBDUB_RELEASE=b"))
	old.Signal(syscall.SIGTERM)
	assert.Zero(t, old.Wait().Status)
	passed := gate("b", "80s")
	assert.Zero(t, passed.Status, passed.Stdout+passed.Stderr)

	sh.OK("lubdub", "task", "add", "Count these words", "--to", "writer", "--id", "job")
	programtest.Until(t, "the task", func() bool { return showJob(sh).Status == "completed" })
	assert.Equal(t, "3", strings.TrimSpace(showJob(sh).Results))
}

func TestTheAgentUnitDrainsWhenStopped(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.Write("writer", "#!/bin/sh\ntouch started\nuntil [ -e finish ]; do sleep 0.05; done\n")
	unit := sh.Start(strings.Fields(strings.NewReplacer("/usr/local/bin/", "", "/etc/lubdub/agents", sh.Dir, "%i", "writer").
		Replace(find(t, "systemd/lubdub-agent@.service", `^ExecStart=(.*)`)))...)
	sh.OK("lubdub", "task", "add", "work", "--to", "writer", "--id", "job")
	programtest.Until(t, "the task to start", func() bool {
		_, err := os.Stat(filepath.Join(sh.Dir, "started"))
		return err == nil
	})

	unit.Signal(syscall.SIGTERM)
	sh.Write("finish", "")
	assert.Zero(t, unit.Wait().Status)
	assert.Equal(t, "completed", showJob(sh).Status)
}

// runCronLine runs it as whoever runs the test, on two files of settings.
func runCronLine(t *testing.T, sh *programtest.Shell, store, monitor string, pairs ...string) (output string) {
	pairs = append(pairs, "/etc/lubdub/lubdub.env", sh.Write("lubdub.env", store),
		"/etc/lubdub/monitor.env", sh.Write("monitor.env", monitor),
		"setpriv --reuid lubdub --regid lubdub --init-groups ", "", "logger -t lubdub", "cat")
	return sh.OK("sh", "-c", strings.NewReplacer(pairs...).Replace(find(t, "lubdub.cron", `^(?:\* ){5}root (.*)`)))
}

func TestTheCronLineRunsNothingInItsSettings(t *testing.T) {
	t.Parallel()
	const hooks = "LUBDUB_WEBHOOK=https://a.example/?x=1&y=2 https://b.example/;touch ran"
	output := runCronLine(t, programtest.New(t), "# a comment\nNEO4J_PASSWORD='$(touch ran) \"\\'",
		hooks+"\nLUBDUB_TOKEN=\"a b\"\n#LUBDUB_PING=no\n", "lubdub monitor --once", "env")
	assert.Subset(t, strings.Split(output, "\n"), []string{hooks, `NEO4J_PASSWORD=$(touch ran) "\`, "LUBDUB_TOKEN=a b"})
	assert.NotContains(t, output, "LUBDUB_PING")
}

func TestTheCronLineMakesAPass(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	db := filepath.Join(sh.Dir, "cron.db")
	sh.OK("heartbeat-writer", "--db", db, "--once")
	output := runCronLine(t, sh, "LUBDUB_DB="+db+"\n", read(t, inCheckout("deploy/systemd/monitor.env")))

	var report struct {
		MonitorAge *float64 `json:"monitor_age_seconds"`
	}
	require.NoError(t, json.Unmarshal([]byte(sh.Run("failover-check", "--db", db, "--json").Stdout), &report))
	assert.NotNil(t, report.MonitorAge, output)
}

package sidecar_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const sidecar = "heartbeat-writer"

func check(sh *programtest.Shell) (report failover.Report) {
	_ = json.Unmarshal([]byte(sh.Run("failover-check", "--json", "--tier", "infra").Stdout), &report) // no report is no status
	return report
}

func awaitStatus(t *testing.T, sh *programtest.Shell, status failover.Status) {
	t.Helper()
	programtest.Until(t, "the status "+string(status), func() bool { return check(sh).Status == status })
}

func task(sh *programtest.Shell) fleet.Task {
	return programtest.JSON[fleet.Task](sh, "lubdub", "task", "show", "job")
}

func TestWithNoSetUpItBeatsForTheDefaultAgents(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	p := sh.Start(sidecar, "--log-format", "JSON")
	awaitStatus(t, sh, failover.StatusOK)
	p.Signal(syscall.SIGINT)
	result := p.Wait()

	assert.Equal(t, 0, result.Status)
	assert.Empty(t, result.Stderr)
	var line map[string]string
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &line), "one line, while all is well")
	assert.Equal(t, "SQLite at "+filepath.Join(sh.Dir, "state/lubdub/fleet.db"), line["store"])
	assert.Equal(t, "main,researcher,writer,developer,analyst,ops", line["agents"])
	assert.Contains(t, line["watching"], "only for itself")
	assert.Equal(t, "INFO", line["level"])
	assert.NotEmpty(t, line["time"])
	assert.NotEmpty(t, line["message"])

	report := check(sh)
	assert.Len(t, report.Agents, 6)
	assert.Equal(t, failover.StatusOK, report.Status, "stopping it reports nothing")
}

func TestManyProcessesStartAtOnceOnAnEmptyStore(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	var started []*programtest.Process
	for i := range 12 {
		started = append(started, sh.Start(sidecar, "--once", "--agents", fmt.Sprint("shared,own", i)))
	}
	for _, p := range started {
		result := p.Wait()
		assert.Zero(t, result.Status, result.Stderr)
	}
	assert.Len(t, check(sh).Agents, 13)
}

func TestAChildsExitReleasesItsTask(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		sh.OK("lubdub", "task", "add", "work", "--id", "job")
		const claimThen = `trap 'exit 5' TERM; lubdub claim writer --wait 60 >/dev/null && echo claimed; `

		crashed := sh.Run(sidecar, "--agents", "writer", "--", "sh", "-c", claimThen+"kill -9 $$")
		assert.Equal(t, 137, crashed.Status)
		assert.Equal(t, "claimed\n", crashed.Stdout, "stdout is the child's alone")
		assert.Equal(t, fleet.Pending, task(sh).Status, crashed.Stderr)
		assert.Equal(t, 1, task(sh).Attempts)
		assert.Contains(t, check(sh).Agents[0].Reason, "was killed by SIGKILL")

		stopped := sh.Start(sidecar, "--agents", "writer", "--", "sh", "-c", claimThen+"while :; do sleep 0.1; done")
		stopped.Await("claimed\n")
		stopped.Signal(syscall.SIGTERM)
		assert.Equal(t, 5, stopped.Wait().Status)
		assert.Equal(t, fleet.Pending, task(sh).Status, stopped.Stderr())
		assert.Equal(t, 1, task(sh).Attempts, "a planned exit uses no attempt")
	})
}

func TestAWatchedPidsExitIsReported(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	agent := sh.Start("sleep", "600")
	watch := []string{sidecar, "--agents", "writer", "--watch-pid", fmt.Sprint(agent.PID())}
	sh.OK(append(watch, "--once")...)
	sh.OK("lubdub", "task", "add", "work", "--id", "job")
	sh.OK("lubdub", "claim", "writer")

	p := sh.Start(watch...) // a new sidecar, and the same instance
	p.Await("started")
	agent.Signal(syscall.SIGKILL)
	assert.Zero(t, p.Wait().Status)
	assert.Equal(t, fleet.Pending, task(sh).Status)
	assert.Equal(t, failover.StatusCritical, check(sh).Status)
	assert.Equal(t, 1, sh.Run(append(watch, "--once")...).Status, "there is no such process now")
}

func TestAProbeWithholdsBeatsUntilItPasses(t *testing.T) {
	t.Parallel()
	var page atomic.Value
	page.Store("<html>any path answers 200</html>")
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, page.Load())
	}))
	defer gateway.Close()
	sh := programtest.New(t)
	probe := []string{sidecar, "--probe", gateway.URL + "/healthz?token=hunter2", "--probe-text", `"ok"`}

	assert.Equal(t, 1, sh.Run(append(probe, "--once")...).Status)
	p := sh.Start(probe...)
	p.Await("heartbeats withheld")
	programtest.Until(t, "the reason", func() bool {
		agents := check(sh).Agents
		return len(agents) > 0 && strings.Contains(agents[0].Reason, "the reply does not contain")
	})
	assert.NotEqual(t, failover.StatusOK, check(sh).Status)
	page.Store(`{"ok": true}`)
	awaitStatus(t, sh, failover.StatusOK)
	assert.NotContains(t, p.Stdout(), "hunter2")

	sh.OK(sidecar, "--once", "--probe", "tcp://"+gateway.Listener.Addr().String())
}

func TestTheRosterOfAnOpenClawConfig(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "LUBDUB_AGENTS=ignored")
	sh.Write("agents.json5", "{entries: {Main: {}, 'ops': {},}}")
	config := sh.Write("openclaw.json", "// ours\r\n{agents: {$include: './agents.json5'}}")
	assert.Contains(t, sh.OK(sidecar, "--once", "--openclaw-config", config), "agents=main,ops ")
	assert.Contains(t, sh.With("OPENCLAW_STATE_DIR="+sh.Dir).OK("failover-check", "--openclaw-config", "auto"), "ok: 2 healthy")
	assert.Contains(t, sh.With("LUBDUB_AGENTS=\" b, a,\"\r").OK(sidecar, "--once"), "agents=b,a ")
}

func TestTheMonitorCanRunInside(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK(sidecar, "--once", "--agents", "ops")
	sh.Run(sidecar, "--agents", "main", "--monitor", "--", "sh", "-c",
		"failover-check --agents main --require-monitor --wait 60 && exit 1")
	assert.Equal(t, "ops", check(sh).Agents[0].ServedBy, "its last pass moved the role")
}

func TestABadWebhookIsToldAndStopsNoBeat(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "LUBDUB_WEBHOOK=never-called")
	assert.Contains(t, sh.Run(sidecar, "--monitor", "--", "true").Stderr, "webhook 1 is not an http or https URL")
	p := sh.Start(sidecar, "--monitor", "--agents", "a")
	p.Await("sends no alerts")
	programtest.Until(t, "a beat", func() bool {
		return sh.Run("failover-check", "--agents", "a", "--tier", "infra").Status == 0
	})
}

func statusOf(t *testing.T, p *programtest.Process, path string) int {
	t.Helper()
	p.Await("serving")
	address := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.Stdout() + p.Stderr())[1]
	require.True(t, strings.HasPrefix(address, "127.0.0.1:"), address)
	response, err := http.Get("http://" + address + path)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	return response.StatusCode
}

func TestTheHealthEndpoint(t *testing.T) {
	t.Parallel()
	for _, address := range []string{":0", "0"} {
		p := programtest.New(t).Start(sidecar, "--listen", address)
		programtest.Until(t, "a stored beat", func() bool { return statusOf(t, p, "/readyz") == http.StatusOK })
		assert.Equal(t, http.StatusOK, statusOf(t, p, "/healthz"))
	}
}

func TestBadUsageGetsOneClearMessage(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	for cause, args := range map[string][]string{
		"--agents":                   {"--agents", " , "},
		"unknown flag":               {"--agent", "a"},
		"a command goes after --":    {"sleep", "1"},
		"no command after --":        {"--"},
		"needs a process id":         {"--watch-pid", "0"},
		"--once cannot be combined":  {"--once", "--", "true"},
		"needs an http://":           {"--probe", "localhost:80"},
		"needs an HTTP --probe":      {"--probe-text", "ok"},
		"is not a log format":        {"--log-format", "xml"},
		"--db is empty":              {"--db", ""},
		"both name the agents":       {"--agents", "a", "--openclaw-config", "x"},
		"stands for the shared pool": {"--agents", "any"},
	} {
		result := sh.Run(append([]string{sidecar}, args...)...)
		assert.Equal(t, 2, result.Status, args)
		assert.Contains(t, result.Stderr, cause)
		assert.Equal(t, 1, strings.Count(result.Stderr, sidecar+": "), result.Stderr)
	}
	assert.Equal(t, 127, sh.Run(sidecar, "--", "no-such-command").Status)
	entries, err := os.ReadDir(sh.Dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

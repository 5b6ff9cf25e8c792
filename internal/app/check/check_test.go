package check_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const check = "failover-check"

// beatAgo gives an agent heartbeats of those ages.
func beatAgo(t *testing.T, s storetest.Store, agent string, infra, functional time.Duration) {
	t.Helper()
	db := s.Open(t)
	// The first beat is long ago, so that the functional clock does not start afresh at the last.
	writer, err := heartbeat.NewWriter(db, []string{agent})
	require.NoError(t, err)
	require.NoError(t, writer.Beat(driver.WithTime(t.Context(), time.Now().Add(-time.Hour))))
	require.NoError(t, writer.Beat(driver.WithTime(t.Context(), time.Now().Add(-infra))))
	require.NoError(t, heartbeat.NewAgent(db, agent).Beat(driver.WithTime(t.Context(), time.Now().Add(-functional))))
}

func TestExitStatuses(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		assert.Equal(t, 3, sh.Run(check).Status, "no agents")
		beatAgo(t, s, "gone", 10*time.Minute, 0)
		beatAgo(t, s, "idle", 0, 10*time.Minute)
		beatAgo(t, s, "well", 0, 0)

		for args, want := range map[string]int{
			"":                                          2,
			"--agents well":                             0,
			"--agents well,missing":                     2,
			"--agents idle":                             1,
			"--agents idle --idle-ok":                   0,
			"--agents idle --fail-on CRITICAL":          0,
			"--agents gone --fail-on critical":          2,
			"--agents idle --tier infra":                0,
			"--agents gone --tier functional":           0,
			"--agents well --require-monitor":           2,
			"--agents gone --wait 0.2":                  2,
			"--agents gone --infra-threshold 1h":        0,
			"--agents idle --functional-threshold 3600": 0,
		} {
			result := sh.Run(append([]string{check}, strings.Fields(args)...)...)
			assert.Equal(t, want, result.Status, "%s\n%s%s", args, result.Stdout, result.Stderr)
		}
		assert.Regexp(t, `(?m)^gone +dead +1\dm\S* +\S+ +no infra heartbeat for 1\dm\S* \(limit 2m\)$`, sh.Run(check).Stdout)
		assert.Zero(t, sh.With("LUBDUB_AGENTS=well").Run(check).Status)
	})
}

func TestTheJSONHasItsPromisedNames(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	sh.OK("heartbeat-writer", "--once", "--agents", "main")
	report := programtest.JSON[map[string]any](sh, check)
	assert.Subset(t, report,
		map[string]any{"status": "ok", "degraded_count": 0.0, "monitor_age_seconds": nil, "problems": []any{}})
	_, err := time.Parse(time.RFC3339, report["checked_at"].(string))
	require.NoError(t, err)
	agent := report["agents"].([]any)[0].(map[string]any)
	assert.Subset(t, agent, map[string]any{
		"name": "main", "state": "healthy", "functional_age_seconds": nil, "mode": "active", "degraded": false,
		"served_by": "main",
	})
	assert.IsType(t, 0.0, agent["infra_age_seconds"])
	assert.NotEmpty(t, agent["reason"])
}

func TestWhenItCannotTell(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	for cause, args := range map[string][]string{
		"nothing has written to it":  {"--agents", "main"},
		"unknown flag":               {"--nope"},
		"is not a tier":              {"--tier", "all"},
		"is not a duration":          {"--wait", "soon"},
		"--release is empty":         {"--release", ""},
		"--infra-threshold is empty": {"--infra-threshold", "0"},
		"takes warning or critical":  {"--fail-on", "ok"},
		"unexpected argument":        {"main"},
	} {
		result := sh.Run(append([]string{check}, append(args, "--json")...)...)
		assert.Equal(t, 3, result.Status, args)
		assert.Contains(t, result.Stderr, cause)
		var report map[string]any
		require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
		assert.Equal(t, "unknown", report["status"])
		assert.Contains(t, report["error"], cause)
	}
	entries, err := os.ReadDir(sh.Dir)
	require.NoError(t, err)
	assert.Empty(t, entries, "it made no file")
}

func TestAGateForOneReleaseIsNotPassedByAnother(t *testing.T) {
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		sh := programtest.New(t, s.Env()...)
		sh.With("LUBDUB_RELEASE=A").OK("heartbeat-writer", "--once")
		sh.OK(check, "--release", "A")
		early := sh.Run(check, "--release", "B", "--wait", "0.5")
		assert.Equal(t, 2, early.Status)
		assert.Contains(t, early.Stdout, "no running instance of release B")

		gate := sh.Start(check, "--release", "B", "--wait", "5m", "--stable-for", "1", "--require-monitor", "--idle-ok")
		gate.Await("waiting: critical: 6 dead")
		sh.Start("heartbeat-writer", "--release", "B", "--", "sleep", "600")
		gate.Await("waiting: critical: 6 healthy; no monitor")
		sh.OK("lubdub", "monitor", "--once")
		assert.Zero(t, gate.Wait().Status)
	})
}

func TestAStreakThatBreaksDoesNotPass(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	agent := sh.Start("heartbeat-writer", "--", "sleep", "600")
	sh.OK(check, "--wait", "5m")
	broken, interrupted := sh.Start(check, "--stable-for", "1h"), sh.Start(check, "--stable-for", "1h")
	broken.Await("passing")
	interrupted.Await("passing")
	interrupted.Signal(syscall.SIGTERM)
	assert.Equal(t, 3, interrupted.Wait().Status)
	agent.Signal(syscall.SIGTERM)
	assert.Equal(t, 2, broken.Wait().Status)
}

func TestUnderGitHubActionsNamesStayText(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t)
	summary := filepath.Join(sh.Dir, "summary.md")
	require.NoError(t, os.WriteFile(summary, []byte("earlier\n"), 0o600))
	sh.OK("heartbeat-writer", "--once", "--agents", "main")
	sh = sh.With("GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+summary)
	const name = "::notice::50%|<b>##[group]x"

	result := sh.Run(check, "--agents", "main,"+name)
	var commands []string
	for line := range strings.Lines(result.Stdout) {
		if strings.HasPrefix(line, "::") || strings.Contains(line, "##[") {
			commands = append(commands, line)
		}
	}
	const escaped = "::error title=%3A%3Anotice%3A%3A50%25|<b>##[group]x is dead::no such agent has ever had a heartbeat\n"
	assert.Equal(t, []string{escaped}, commands)
	written, err := os.ReadFile(summary)
	require.NoError(t, err)
	assert.Contains(t, string(written), "earlier\n### Fleet critical: 1 healthy, 1 dead")
	assert.Contains(t, string(written), "| ::notice::50%&#124;&#60;b&#62;&#35;&#35;&#91;group&#93;x | dead |")

	result = sh.Run(check, "--agents", name, "--json")
	var report struct{ Agents []struct{ Name string } }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), "stdout stays JSON")
	assert.Equal(t, name, report.Agents[0].Name)
	assert.Contains(t, result.Stderr, "::error ")
}

func TestUnderGitHubActionsWarningsDoNotCrowdOutADeath(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, "GITHUB_ACTIONS=true")
	declared := strings.Join(strings.Split("abcdefghijklmnopqrstuvwxy", ""), ",")
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "agents: ["+declared+"]"))
	output := sh.Run(check, "--agents", declared+",z").Stdout
	assert.Contains(t, output, "::error title=z is dead")
	assert.Equal(t, 10, strings.Count(output, "::warning "))
}

package failover_test

import (
	"bytes"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestDegradationBySeverity(t *testing.T) {
	fleettest.OnRealStores(t, func(f *fleettest.Fleet) {
		metrics := func() [2]any {
			const prefix = "metric/metrics:orch.agents_degraded."
			stored := f.Dump(driver.Metric)
			return [2]any{stored[prefix+"count"]["value"], stored[prefix+"alert"]["value"]}
		}
		f.Start("a", "b", "c", "d")
		f.Passes()
		assert.Equal(f, [2]any{"0", "0"}, metrics())
		for _, step := range []struct {
			agent, event string
			status       failover.Status
			metrics      [2]any
		}{
			{"a", "opened info", failover.StatusOK, [2]any{"1", "0"}},
			{"b", "changed warning", failover.StatusWarning, [2]any{"2", "0"}},
			{"c", "changed critical", failover.StatusCritical, [2]any{"3", "1"}},
			{"d", "changed critical", failover.StatusCritical, [2]any{"4", "1"}},
		} {
			f.Cool(step.agent, fleet.ReasonRateLimit, "")
			f.Passes("FLEET_DEGRADED fleet " + step.event)
			report := f.Check(failover.CheckOptions{})
			assert.Equal(f, step.status, report.Status)
			assert.Equal(f, step.metrics, metrics())
			assert.Equal(f, step.agent == "d", strings.Contains(report.Problems[0].Detail, "nothing can be dispatched"))
		}
		if db := f.Place.Neo4j; db != nil {
			assert.Len(f, db.Query(f,
				"MATCH (m:LubdubMetric {key: 'metrics:orch.agents_degraded.alert', value: '1'}) RETURN m.key", nil), 1)
		}
		f.Wait(time.Minute)
		f.Passes("FLEET_DEGRADED fleet resolved critical")
		assert.Equal(f, [2]any{"0", "0"}, metrics())
	})
}

func TestAFleetOfOneThatIsDegradedIsCritical(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Start("a")
	f.Cool("a", fleet.ReasonRateLimit, "")
	f.Passes("FLEET_DEGRADED fleet opened critical")
}

func TestTheSQLiteShellReadsTheMetrics(t *testing.T) {
	if _, err := exec.LookPath("sqlite3"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs sqlite3")
		t.Skip("SKIPPED, NO sqlite3 SHELL: install it to run this test")
	}
	f := fleettest.On(t, storetest.SQLite(t))
	f.Start("a", "b", "c")
	for _, agent := range []string{"a", "b", "c"} {
		f.Cool(agent, fleet.ReasonRateLimit, "")
	}
	f.Pass()
	out, err := exec.CommandContext(t.Context(), "sqlite3", "-init", os.DevNull, f.Place.Path,
		"SELECT key, value, typeof(value) FROM kv ORDER BY key").Output()
	require.NoError(t, err)
	assert.Equal(t, []string{"metrics:orch.agents_degraded.alert|1|text", "metrics:orch.agents_degraded.count|3|text"},
		strings.Fields(string(out)))
}

func TestTheDegradationLine(t *testing.T) {
	var out bytes.Buffer
	f := fleettest.Stopped(t)
	m := f.Monitor(f.DB, failover.MonitorOptions{Logger: slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))})
	lineAfter := func(d time.Duration) string {
		out.Reset()
		f.Wait(d)
		f.PassWith(m)
		for line := range strings.Lines(out.String()) {
			if strings.Contains(line, "multi-agent") {
				return line
			}
		}
		return ""
	}
	f.Apply("agents: {claude: {models: {complex: [opus, sonnet, haiku]}}, " +
		"codex: {models: {simple: [o3, o4]}}, opencode: {models: {simple: [mini]}}}")
	f.Start("claude", "codex", "opencode", "spare")
	f.Cool("claude", fleet.ReasonModelError, "sonnet")
	f.Cool("claude", fleet.ReasonModelError, "opus")
	f.Cool("claude", fleet.ReasonAgentSilence, "")
	f.Cool("codex", fleet.ReasonModelError, "o3")
	f.Cool("codex", fleet.ReasonAgentError, "")
	assert.Empty(t, lineAfter(0), "two are not enough")

	f.Cool("opencode", fleet.ReasonModelError, "mini")
	line := lineAfter(0)
	assert.JSONEq(t, `{"level": "WARN", "msg": "multi-agent degradation detected", "degraded_count": 3,
		"degraded_agents": ["claude", "codex", "opencode"], "cooled_models": "claude:[opus,sonnet]; codex:[o3]; opencode:[mini]",
		"cooldown_reasons": "claude=silence_agent_cooldown; codex=agent_error; opencode=no_available_model"}`, line)
	assert.Empty(t, lineAfter(45*time.Second-fleettest.Instant))
	assert.Equal(t, line, lineAfter(fleettest.Instant))
	f.Cool("spare", fleet.ReasonRateLimit, "")
	assert.Contains(t, lineAfter(0), `"degraded_count":4`)
	assert.Empty(t, lineAfter(75*time.Second), "two are left")
}

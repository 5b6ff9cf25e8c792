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

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestDegradationBySeverity(t *testing.T) {
	rigOnEach(t, func(r *rig) {
		metrics := func() [2]any {
			const prefix = "metric/metrics:orch.agents_degraded."
			stored := r.dump(driver.Metric)
			return [2]any{stored[prefix+"count"]["value"], stored[prefix+"alert"]["value"]}
		}
		r.start("a", "b", "c", "d")
		r.passes()
		assert.Equal(r, [2]any{"0", "0"}, metrics())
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
			r.cool(step.agent, fleet.ReasonRateLimit, "")
			r.passes("FLEET_DEGRADED fleet " + step.event)
			report := r.check(failover.CheckOptions{})
			assert.Equal(r, step.status, report.Status)
			assert.Equal(r, step.metrics, metrics())
			assert.Equal(r, step.agent == "d", strings.Contains(report.Problems[0].Detail, "nothing can be dispatched"))
		}
		if db := r.place.Neo4j; db != nil {
			assert.Len(r, db.Query(r, "MATCH (m:LubdubMetric {key: 'metrics:orch.agents_degraded.alert', value: '1'}) RETURN m.key", nil), 1)
		}
		r.wait(time.Minute)
		r.passes("FLEET_DEGRADED fleet resolved critical")
		assert.Equal(r, [2]any{"0", "0"}, metrics())
	})
}

func TestAFleetOfOneThatIsDegradedIsCritical(t *testing.T) {
	r := rigInMemory(t)
	r.start("a")
	r.cool("a", fleet.ReasonRateLimit, "")
	r.passes("FLEET_DEGRADED fleet opened critical")
}

func TestTheSQLiteShellReadsTheMetrics(t *testing.T) {
	if _, err := exec.LookPath("sqlite3"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs sqlite3")
		t.Skip("SKIPPED, NO sqlite3 SHELL: install it to run this test")
	}
	r := rigOn(t, storetest.SQLite(t))
	r.start("a", "b", "c")
	for _, agent := range []string{"a", "b", "c"} {
		r.cool(agent, fleet.ReasonRateLimit, "")
	}
	r.pass()
	out, err := exec.CommandContext(t.Context(), "sqlite3", "-init", os.DevNull, r.place.Path, "SELECT key, value, typeof(value) FROM kv ORDER BY key").Output()
	require.NoError(t, err)
	assert.Equal(t, []string{"metrics:orch.agents_degraded.alert|1|text", "metrics:orch.agents_degraded.count|3|text"}, strings.Fields(string(out)))
}

func TestTheDegradationLine(t *testing.T) {
	var out bytes.Buffer
	r := rigInMemory(t)
	m := r.monitor(r.db, failover.MonitorOptions{Logger: slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))})
	lineAfter := func(d time.Duration) string {
		out.Reset()
		r.wait(d)
		r.passWith(m)
		for line := range strings.Lines(out.String()) {
			if strings.Contains(line, "multi-agent") {
				return line
			}
		}
		return ""
	}
	r.apply("agents: {claude: {models: {complex: [opus, sonnet, haiku]}}, codex: {models: {simple: [o3, o4]}}, opencode: {models: {simple: [mini]}}}")
	r.start("claude", "codex", "opencode", "spare")
	r.cool("claude", fleet.ReasonModelError, "sonnet")
	r.cool("claude", fleet.ReasonModelError, "opus")
	r.cool("claude", fleet.ReasonAgentSilence, "")
	r.cool("codex", fleet.ReasonModelError, "o3")
	r.cool("codex", fleet.ReasonAgentError, "")
	assert.Empty(t, lineAfter(0), "two are not enough")

	r.cool("opencode", fleet.ReasonModelError, "mini")
	line := lineAfter(0)
	assert.JSONEq(t, `{"level": "WARN", "msg": "multi-agent degradation detected", "degraded_count": 3,
		"degraded_agents": ["claude", "codex", "opencode"], "cooled_models": "claude:[opus,sonnet]; codex:[o3]; opencode:[mini]",
		"cooldown_reasons": "claude=silence_agent_cooldown; codex=agent_error; opencode=no_available_model"}`, line)
	assert.Empty(t, lineAfter(45*time.Second-instant))
	assert.Equal(t, line, lineAfter(instant))
	r.cool("spare", fleet.ReasonRateLimit, "")
	assert.Contains(t, lineAfter(0), `"degraded_count":4`)
	assert.Empty(t, lineAfter(75*time.Second), "two are left")
}

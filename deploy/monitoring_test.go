package deploy_test

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
)

func monitoringFile(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

// captures returns the first group of each match, of which there has to be one.
func captures(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func grafanaQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(monitoringFile(t, "grafana/lubdub.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	return queries
}

func TestPromtoolAcceptsTheMonitoringFiles(t *testing.T) {
	programtest.Need(t, "promtool", "--version")
	t.Parallel()
	sh, dir := programtest.New(t), filepath.Join(programtest.Root(), "deploy", "prometheus")
	sh.OK("promtool", "check", "config", filepath.Join(dir, "prometheus.yml"))
	sh.OK("promtool", "test", "rules", filepath.Join(dir, "alerts_test.yml"))

	// Grafana's queries are parsed by passing them off as rules.
	var rules []map[string]string
	for _, query := range grafanaQueries(t) {
		rules = append(rules, map[string]string{"record": "panel", "expr": strings.ReplaceAll(query, "$__rate_interval", "1m")})
	}
	file, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "grafana", "rules": rules}}})
	require.NoError(t, err)
	sh.OK("promtool", "check", "rules", "--lint=none", sh.Write("grafana.yml", string(file)))
}

func TestEachAlertIsFiredByARuleTest(t *testing.T) {
	fired := captures(t, `alertname="(\w+)"`, monitoringFile(t, "prometheus/alerts_test.yml"))
	assert.Subset(t, fired, captures(t, `alert: (\w+)`, monitoringFile(t, "prometheus/alerts.yml")))
}

func TestMonitoringFilesMatchARealMonitor(t *testing.T) {
	t.Parallel()
	sh := programtest.New(t, storetest.SQLite(t).Env()...)
	sh.OK("heartbeat-writer", "--once", "--agents", "a,b,c")
	sh.OK("lubdub", "apply", sh.Write("fleet.yaml", "policy: {budget: {day: $20}}"))
	sh.OK("lubdub", "task", "add", "wait here")
	for _, agent := range []string{"a", "b", "c"} {
		sh.OK("lubdub", "beat", agent)
		sh.OK("lubdub", "cooldown", "add", agent, "--reason", "billing_cycle_exhausted")
	}
	monitor := sh.Start("lubdub", "monitor", "--listen", "127.0.0.1:0", "--log-format", "json")
	monitor.Await("FLEET_DEGRADED")

	t.Run("metrics", func(t *testing.T) {
		reply, err := http.Get(monitor.URL() + "/metrics")
		require.NoError(t, err)
		defer reply.Body.Close()
		served, err := io.ReadAll(reply.Body)
		require.NoError(t, err)

		queries := monitoringFile(t, "prometheus/alerts.yml") + strings.Join(grafanaQueries(t), "\n")
		for _, selector := range captures(t, `(lubdub_\w+(?:\{[^}]*\})?)`, queries) {
			name, _, _ := strings.Cut(selector, "{")
			series := strings.Join(captures(t, `(?m)^(`+name+`[{ ].*)`, string(served)), "\n")
			for _, matcher := range regexp.MustCompile(`(\w+)(=~|!~|!=|=)("[^"]*")`).FindAllStringSubmatch(selector, -1) {
				switch label, operator := matcher[1], matcher[2]; {
				case label == "job": // Prometheus adds it
				case operator == "=" && label != "code": // a problem's series exists only while it is open
					assert.Contains(t, series, matcher[0], selector)
				default:
					assert.Contains(t, series, label+`="`, selector)
				}
			}
		}
		codes := captures(t, `Code = "(\w+)"`, monitoringFile(t, "../pkg/fleet/event.go"))
		assert.Subset(t, codes, captures(t, `\b([A-Z]+_[A-Z_]+)\b`, queries))
	})

	t.Run("log line", func(t *testing.T) {
		rule := monitoringFile(t, "loki/alerts.yml")
		filter := captures(t, `\|= "([^"]+)"`, rule)[0]
		var line map[string]any
		require.NoError(t,
			json.Unmarshal([]byte(captures(t, `(?m)^(.*`+regexp.QuoteMeta(filter)+`.*)$`, monitor.Stderr())[0]), &line))
		assert.Equal(t, filter, line["message"])
		assert.Equal(t, captures(t, `\| log_level="(\w+)"`, rule)[0], line[captures(t, `json log_level="(\w+)"`, rule)[0]])
		assert.EqualValues(t, 3, line[captures(t, `, degraded="(\w+)"`, rule)[0]])
	})
}

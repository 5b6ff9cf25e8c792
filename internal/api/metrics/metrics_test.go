package metrics

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func scrape(t *testing.T, m *Metrics) string {
	response := httptest.NewRecorder()
	m.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, response.Code)
	return response.Body.String()
}

// troubled returns the metrics of a fleet that has something for every series.
func troubled(t *testing.T) (*fleettest.Fleet, *Metrics) {
	f := fleettest.Stopped(t)
	m := New(f.DB)
	f.Apply("policy: {budget: {day: $20}}")
	f.Add("held", "waiting")
	f.Up(`odd"\name`)
	var instance records.Instance
	f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
		instance.Turns = []activity.Turn{{ID: "chat", Agent: "ops", Work: activity.Work{AliveAt: tx.Now}}}
		tx.Save(&instance)
		return nil
	}, records.One(&instance, f.Up("ops").Instance())))
	f.Claim("ops")
	f.Spend("ops", "m", 5)
	for _, name := range []string{"main", "resting"} {
		f.OK(f.Up(name).ReportExit(f.Ctx, heartbeat.Exit{}))
	}
	f.OK(f.Op.SetMode(f.Ctx, "resting", fleet.Paused))
	fleettest.Must(f.Op.AddCooldown(f.Ctx, failover.CooldownRequest{Agent: `odd"\name`, Reason: fleet.ReasonRateLimit}))
	f.Store.Advance(5 * time.Second)
	m.NotePass(fleettest.Must(failover.NewMonitor(f.DB,
		failover.MonitorOptions{Logger: slog.New(slog.DiscardHandler)})).Pass(f.Ctx))
	m.NoteDelivery(errors.New("refused"))
	return f, m
}

func TestTheFleetIsReported(t *testing.T) {
	_, m := troubled(t)
	assert.Subset(t, strings.Split(scrape(t, m), "\n"), []string{
		`lubdub_store_up 1`, `lubdub_fleet_status 2`, `lubdub_monitor_running 1`, `lubdub_roles_away 1`,
		`lubdub_agents{state="dead"} 1`, `lubdub_agents{state="stuck"} 0`, `lubdub_agents_paused 1`,
		`lubdub_agent_state{agent="main",state="dead"} 1`, `lubdub_agent_state{agent="resting",state="paused"} 1`,
		`lubdub_agents_degraded 1`, `lubdub_agents_degraded_alert 0`, `lubdub_agent_degraded{agent="odd\"\\name"} 1`,
		`lubdub_agent_heartbeat_age_seconds{agent="ops",tier="infra"} 5`,
		`lubdub_agent_heartbeat_threshold_seconds{agent="ops",tier="functional"} 90`,
		`lubdub_agent_turns{activity="working",agent="ops"} 1`, `lubdub_agent_instances{agent="ops",state="healthy"} 1`,
		`lubdub_tasks_held 1`, `lubdub_tasks_pending 1`, `lubdub_queue_pending_tasks{queue="any"} 1`,
		`lubdub_problems{code="AGENT_DEAD",severity="critical"} 1`, `lubdub_events_total{change="opened",code="AGENT_DEAD"} 1`,
		`lubdub_monitor_passes_total{result="error"} 0`, `lubdub_webhook_deliveries_total{result="error"} 1`,
	})
}

func TestAStoreThatIsDownLeavesNoStaleSeries(t *testing.T) {
	f, m := troubled(t)
	require.Contains(t, scrape(t, m), "lubdub_agent_state")
	f.Store.FailWith(fleettest.ErrAway)
	page := scrape(t, m)
	assert.Contains(t, page, "lubdub_store_up 0\n")
	assert.NotRegexp(t, `lubdub_(agent|fleet|tasks|queue|problems|roles|monitor_running)`, page)
}

func TestAnEmptyFleetIsNeitherOKNorALostStore(t *testing.T) {
	assert.Subset(t, strings.Split(scrape(t, New(fleettest.Stopped(t).DB)), "\n"),
		[]string{"lubdub_store_up 1", "lubdub_fleet_status 3"})
}

func TestTheCapKeepsTheGravestAgents(t *testing.T) {
	f := fleettest.New(t, storeio.Wrap(memdriver.New())) // on a busy machine, a scene this large can outlast SQLite's deadline
	var names []string
	for i := range maxNames + 9 {
		names = append(names, fmt.Sprint("a", i))
	}
	f.OK(f.Writer(names).Beat(f.Ctx))
	f.OK(f.Up("zed").ReportExit(f.Ctx, heartbeat.Exit{}))
	f.OK(storeio.From(f.DB).Update(f.Ctx, func(tx *records.Tx) error {
		for _, name := range names {
			tx.AddTask(fleet.Task{ID: name, AssignedTo: name})
		}
		return nil
	}))
	page := scrape(t, New(f.DB))
	assert.Equal(t, maxNames, strings.Count(page, "\nlubdub_agent_state{"))
	assert.Equal(t, maxNames, strings.Count(page, "\nlubdub_queue_pending_tasks{"))
	assert.Subset(t, strings.Split(page, "\n"), []string{
		`lubdub_agent_state{agent="zed",state="dead"} 1`, `lubdub_agents_omitted 10`, `lubdub_agents{state="healthy"} 509`,
		`lubdub_tasks_pending 509`,
	})
}

func TestTheManualNamesEveryMetric(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/reference/alerts.md")
	require.NoError(t, err)
	names := func(pattern, text string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		return slices.Compact(slices.Sorted(slices.Values(found)))
	}
	_, m := troubled(t)
	assert.Equal(t, names(`# TYPE (lubdub_\w+)`, scrape(t, m)), names("`(lubdub_\\w+)", string(manual)))
}

func TestPromtoolAcceptsThePage(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "CI needs promtool; see scripts/install-tools.sh")
		t.Skip("SKIPPED: promtool is not on PATH; see scripts/install-tools.sh")
	}
	_, m := troubled(t)
	check := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(scrape(t, m))
	output, err := check.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestSpendingIsThatOfThePresentPeriods(t *testing.T) {
	f, m := troubled(t)
	f.Store.Advance(time.Hour)
	f.Spend("ops", "m", 1)
	assert.Subset(t, strings.Split(scrape(t, m), "\n"), []string{
		`lubdub_agent_spent_dollars{agent="ops",period="hour"} 1`, `lubdub_spent_dollars{period="day"} 6`,
		`lubdub_spent_tokens{period="month"} 20`, `lubdub_budget_fill_ratio{agent="",period="day"} 0.3`,
	})
}

package failover

import (
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The keys of the two metrics that other programs read.
const (
	degradedCountKey = "metrics:orch.agents_degraded.count"
	degradedAlertKey = "metrics:orch.agents_degraded.alert"
)

// degradation is the agents that can take no work because of cooldowns.
type degradation struct {
	members  []*member
	severity fleet.Severity
	alert    bool
	total    bool // nobody is left
}

// degradationOf counts the degraded among chosen. Paused agents count neither way.
func degradationOf(chosen, whole []*member, p *policy.Policy) degradation {
	var d degradation
	for _, m := range chosen {
		if m.degraded != "" && m.agent.Mode() != fleet.Paused {
			d.members = append(d.members, m)
		}
	}
	count := len(d.members)
	d.alert, d.total = count >= p.DegradedAlert, count > 0
	for _, m := range whole {
		d.total = d.total && (m.degraded != "" || m.agent.Mode() == fleet.Paused)
	}
	switch {
	case d.alert || d.total:
		d.severity = fleet.Critical
	case count >= 2:
		d.severity = fleet.Warning
	case count == 1:
		d.severity = fleet.Info
	default:
		d.severity = fleet.OK
	}
	return d
}

func (d degradation) reasons() string {
	reasons := make([]string, len(d.members))
	for i, m := range d.members {
		reasons[i] = fmt.Sprintf("%s=%s", m.agent.Name, m.degraded)
	}
	return strings.Join(reasons, "; ")
}

func (d degradation) detail() string {
	detail := human.Count(len(d.members), "agent") + " degraded"
	if d.total {
		detail += ", which is all of them: nothing can be dispatched"
	}
	return detail + " (" + d.reasons() + "). See `lubdub cooldown list`"
}

// planDegradation keeps the problem and the two metrics current.
func (p *planner) planDegradation(tx *records.Tx, d degradation) {
	alert := "0"
	if d.alert {
		alert = "1"
	}
	for key, value := range map[string]string{degradedCountKey: strconv.Itoa(len(d.members)), degradedAlertKey: alert} {
		metric := records.Metric{Key: key}
		for _, stored := range p.metrics {
			if stored.Key == key {
				metric = stored
			}
		}
		metric.Value = value
		tx.Save(&metric)
	}
	if len(d.members) > 0 {
		p.raise(tx, records.Finding{
			Code: fleet.CodeFleetDegraded, Severity: d.severity, Subject: records.FleetSubject,
			Detail: d.detail(), Facet: fmt.Sprint(len(d.members), d.total),
		})
	}
}

// degradationLog writes the line that log-based alerts match, on each change and then at intervals.
type degradationLog struct {
	said string
	at   time.Time
}

func (l *degradationLog) note(log *slog.Logger, d degradation, now time.Time) {
	const repeatEvery = 45 * time.Second
	if !d.alert {
		*l = degradationLog{}
		return
	}
	var names, cooled []string
	for _, m := range d.members {
		names = append(names, m.agent.Name)
		var models []string
		for _, cooldown := range m.agent.Cooling(now) {
			if cooldown.Model != "" {
				models = append(models, cooldown.Model)
			}
		}
		if len(models) > 0 {
			cooled = append(cooled, fmt.Sprintf("%s:[%s]", m.agent.Name, strings.Join(models, ",")))
		}
	}
	models, reasons := strings.Join(cooled, "; "), d.reasons()
	if l.said == models+reasons && now.Sub(l.at) < repeatEvery {
		return
	}
	*l = degradationLog{models + reasons, now}
	log.Warn("multi-agent degradation detected",
		"degraded_count", len(names), "degraded_agents", names, "cooled_models", models, "cooldown_reasons", reasons)
}

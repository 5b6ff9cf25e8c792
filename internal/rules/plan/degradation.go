package plan

import (
	"fmt"
	"strconv"

	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// The keys of the two metrics that other programs read.
const (
	degradedCountKey = "metrics:orch.agents_degraded.count"
	degradedAlertKey = "metrics:orch.agents_degraded.alert"
)

// planDegradation keeps the problem and the two metrics current.
func (p *planner) planDegradation(tx *records.Tx, d health.Degradation) {
	alert := "0"
	if d.Alert {
		alert = "1"
	}
	for key, value := range map[string]string{degradedCountKey: strconv.Itoa(len(d.Members)), degradedAlertKey: alert} {
		metric := records.Metric{Key: key}
		for _, stored := range p.Metrics {
			if stored.Key == key {
				metric = stored
			}
		}
		metric.Value = value
		tx.Save(&metric)
	}
	if len(d.Members) > 0 {
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeFleetDegraded, Severity: d.Severity, Subject: records.FleetSubject,
			Detail: d.Detail(), Facet: fmt.Sprint(len(d.Members), d.Total),
		})
	}
}

package health

import (
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Degradation is the agents that can take no work because of cooldowns.
type Degradation struct {
	Members  []*Member
	Severity fleet.Severity
	Alert    bool
	Total    bool // nobody is left
}

// DegradationOf counts the degraded among chosen. Paused agents count neither way.
func (f *Fleet) DegradationOf(chosen []*Member) Degradation {
	var d Degradation
	for _, m := range chosen {
		if m.Degraded != "" && m.Agent.Mode() != fleet.Paused {
			d.Members = append(d.Members, m)
		}
	}
	count := len(d.Members)
	d.Alert, d.Total = count >= f.view.Policy.DegradedAlert, count > 0
	for _, m := range f.Members {
		d.Total = d.Total && (m.Degraded != "" || m.Agent.Mode() == fleet.Paused)
	}
	switch {
	case d.Alert || d.Total:
		d.Severity = fleet.Critical
	case count >= 2:
		d.Severity = fleet.Warning
	case count == 1:
		d.Severity = fleet.Info
	default:
		d.Severity = fleet.OK
	}
	return d
}

// Reasons lists each agent with its reason.
func (d Degradation) Reasons() string {
	reasons := make([]string, len(d.Members))
	for i, m := range d.Members {
		reasons[i] = fmt.Sprintf("%s=%s", m.Agent.Name, m.Degraded)
	}
	return strings.Join(reasons, "; ")
}

// Detail says it all in words.
func (d Degradation) Detail() string {
	detail := human.Count(len(d.Members), "agent") + " degraded"
	if d.Total {
		detail += ", which is all of them: nothing can be dispatched"
	}
	return detail + " (" + d.Reasons() + "). See `lubdub cooldown list`"
}

package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// planAbsentMonitors tells of each monitor that is away while instances depend on it.
func (p *planner) planAbsentMonitors() {
	cutOff := map[string]int{}
	for i := range p.Instances {
		if instance := &p.Instances[i]; instance.Open && p.clock.Absent(instance.Via) &&
			p.Now.Sub(instance.LastSeen) > p.Policy.InfraThreshold {
			cutOff[instance.Via]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cutOff)) {
		p.step(func(tx *records.Tx) {
			p.problems.raise(tx, records.Finding{
				Code: fleet.CodeMonitorAway, Severity: fleet.Critical, Subject: name,
				Detail: fmt.Sprintf("this monitor is away, which cuts off %s. Their work moves after %s. Start it again",
					human.Count(cutOff[name], "instance"), human.Duration(records.LongestAbsence)),
			})
		})
	}
}

package failover

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// mostAreSilent is the point at which a network fault is likelier than so many deaths.
func mostAreSilent(late, total int) bool { return late >= 3 && late*100 > total*55 }

// planHold starts and ends the hold, and sets the clock by it for every later rule.
// A hold that has run out stays stored until the silence is over, so that one silence makes one hold.
func (p *planner) planHold(tx *records.Tx) {
	var total, late, stale int
	for _, instance := range p.instances {
		if !instance.Open || instance.Unreadable() != nil {
			continue
		}
		total++
		shortest, _ := p.thresholdsOf(instance)
		if p.clock.lost(instance, shortest) {
			stale++
		}
		if p.Now.Sub(instance.LastSeen) > min(2*p.Policy.BeatInterval, shortest)+p.clock.lag(instance) {
			late++
		}
	}

	hold := p.hold
	// A hold that a blind gap interrupts must not run out before sidecars have had their grace.
	if problem := p.open[records.ProblemKey(fleet.CodeFleetSilent, records.FleetSubject)]; problem != nil && hold.Exists() && p.clock.gaps.Since(problem.Since) {
		hold.Until = records.Latest(hold.Until, p.clock.gaps.Deadline(problem.Since, p.Policy.MassFailureHold, p.Policy.Grace()))
	}
	switch {
	case !hold.Exists() && stale > 0 && mostAreSilent(late, total):
		hold.Until = p.Now.Add(p.Policy.MassFailureHold)
		tx.Save(&hold)
	case !hold.Exists():
		return
	case late == 0, !p.Now.Before(hold.Until) && !mostAreSilent(late, total):
		tx.Delete(&hold, &hold.Until)
		return
	}
	if p.clock.holding = p.Now.Before(hold.Until); p.clock.holding {
		tx.Save(&hold)
		tx.Guard(&hold, &hold.Until)
		p.raise(tx, records.Finding{
			Code: fleet.CodeFleetSilent, Severity: fleet.Critical, Subject: records.FleetSubject,
			Detail: fmt.Sprintf("%d of %d instances are silent, which points to the network; releases and role moves wait for %s. If they are really gone: lubdub hold end",
				late, total, human.Rough(hold.Until.Sub(p.Now))),
		})
	}
}

// thresholdsOf returns the range of the infra thresholds of an instance's agents.
func (p *planner) thresholdsOf(instance *records.Instance) (shortest, longest time.Duration) {
	if len(p.Policy.Agents) == 0 || len(instance.Agents) == 0 {
		return p.Policy.InfraThreshold, p.Policy.InfraThreshold
	}
	shortest = human.MaxDuration
	for _, name := range instance.Agents {
		threshold := p.Policy.Agent(name).InfraThreshold
		shortest, longest = min(shortest, threshold), max(longest, threshold)
	}
	return shortest, longest
}

// planInstance closes a stale instance as lost, so that it is no longer counted.
func (p *planner) planInstance(tx *records.Tx, instance records.Instance) {
	if err := instance.Unreadable(); err != nil {
		p.unreadable(tx, "instance", instance.ID, err)
		return
	}
	if _, longest := p.thresholdsOf(&instance); instance.Open && p.clock.lost(&instance, longest) {
		instance.Open, instance.ClosedAt = false, p.Now
		tx.Save(&instance, &instance.LastSeen)
	}
}

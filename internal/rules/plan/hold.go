package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// silence counts the instances that are expected to go on beating, those that have missed two beats,
// and those that are past their threshold.
type silence struct{ total, late, stale int }

// ofMost is the point at which a network fault is likelier than so many deaths.
func (s silence) ofMost() bool { return s.late >= 3 && s.late*100 > s.total*55 }

func (p *planner) measureSilence() (s silence) {
	for _, instance := range p.instances {
		if !instance.Open || instance.Unreadable() != nil {
			continue
		}
		shortest, _ := p.thresholdsOf(instance)
		if p.clock.Withholding(instance, shortest) { // its sidecar reaches the store
			s.total++
			continue
		}
		if instance.IntervalSeconds == 0 { // a single beat, as from cron, promises no other
			continue
		}
		s.total++
		if p.clock.Lost(instance, shortest) {
			s.stale++
		}
		if p.Now.Sub(instance.LastSeen) > min(2*p.Policy.BeatInterval, shortest)+p.clock.Lag(instance) {
			s.late++
		}
	}
	return s
}

// nextHold returns when the hold ends, or the zero time if there is to be none.
// A hold that has run out stays until the silence is over, so that one silence makes one hold.
func (p *planner) nextHold(s silence) time.Time {
	if !p.Hold.Exists() {
		if s.stale > 0 && s.ofMost() {
			return p.Now.Add(p.Policy.MassFailureHold)
		}
		return time.Time{}
	}
	until := p.Hold.Until
	// A hold that a blind gap interrupts must not run out before sidecars have had their grace.
	problem := p.problems.stored(fleet.CodeFleetSilent, records.FleetSubject)
	if problem.Exists() && p.clock.Gaps.Since(problem.Since) {
		until = records.Latest(until, p.clock.Deadline(problem.Since, p.Policy.MassFailureHold))
	}
	if s.late == 0 || !p.Now.Before(until) && !s.ofMost() {
		return time.Time{}
	}
	return until
}

// planHold stores the hold, and tells of it while it lasts.
func (p *planner) planHold(tx *records.Tx, until time.Time, s silence) {
	hold := p.Hold
	switch {
	case until.IsZero():
		tx.Delete(&hold, &hold.Until)
	case p.Now.Before(until):
		hold.Until = until
		tx.Save(&hold)
		tx.Guard(&hold, &hold.Until)
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeFleetSilent, Severity: fleet.Critical, Subject: records.FleetSubject,
			Detail: fmt.Sprintf(
				"%d of %d instances are silent, which points to the network; releases and role moves wait for %s. "+
					"If they are really gone: lubdub hold end", s.late, s.total, human.Rough(until.Sub(p.Now))),
		})
	}
}

// LateAgents lists, in order, the agents of the open instances that have missed two beats.
func (s *Snapshot) LateAgents() (names []string) {
	for i := range s.Instances {
		instance := &s.Instances[i]
		if instance.Open && s.Now.Sub(records.Latest(instance.LastSeen, instance.WithheldAt)) > 2*s.Policy.BeatInterval {
			names = append(names, instance.Agents...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

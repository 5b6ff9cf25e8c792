// Package plan has the monitor's rules. It is pure: a [Snapshot] goes in, and transactions come out.
//
// Every rule looks at how things stand, not at what just happened, so any step
// that is lost to a conflict or a crash is planned again by the next pass.
package plan

import (
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// Snapshot is what a pass reads.
type Snapshot struct {
	health.Snapshot
	Hold    records.Hold
	Queues  []records.Queue
	Due     []records.Task
	Lent    []records.Task
	Metrics []records.Metric

	// Details is set by Pass: what each problem would say if it opened now, by its key.
	// A stored detail is not renewed as it ages.
	Details map[string]string

	judged []*health.Member // by Pass
}

// Parts is the read that fills s.
func (s *Snapshot) Parts() []records.Part {
	parts := append([]records.Part{records.One(&s.Hold, records.HoldKey)}, s.Snapshot.Parts()...)
	return append(parts, records.Where(&s.Queues), records.DueTasks(&s.Due), lentTasks(&s.Lent), records.Where(&s.Metrics))
}

// ClosedInstances lists the instances that claims name and Parts leaves out. Add them to s before the plan.
func (s *Snapshot) ClosedInstances() (ids []string) {
	known := map[string]bool{"": true}
	for i := range s.Instances {
		known[s.Instances[i].ID] = true
	}
	for i := range s.Held {
		if id := s.Held[i].Instance; !known[id] {
			known[id], ids = true, append(ids, id)
		}
	}
	return ids
}

type planner struct {
	*Snapshot
	fleet     *health.Fleet
	clock     health.Clock
	problems  problems
	instances map[string]*records.Instance
	// lostWork has the instances from which this plan takes a task as hung.
	lostWork map[string]bool

	draft records.Tx // reused, since nearly every step finds nothing to do
	steps []*records.Tx
}

// Pass returns one Tx for each subject that needs one, most urgent first, and the fleet's degradation.
func Pass(s *Snapshot) ([]*records.Tx, health.Degradation) {
	p := &planner{
		Snapshot: s, clock: s.Clock(), problems: newProblems(s.Problems),
		instances: map[string]*records.Instance{}, lostWork: map[string]bool{},
	}
	for i := range s.Instances {
		p.instances[s.Instances[i].ID] = &s.Instances[i]
	}
	silence := p.measureSilence()
	hold := p.nextHold(silence)
	p.clock.Holding = s.Now.Before(hold)
	p.fleet = health.Gather(&s.Snapshot).Judge(p.clock)
	s.judged, s.Details = p.fleet.Members, p.problems.details

	p.step(func(tx *records.Tx) { p.planHold(tx, hold, silence) })
	p.planAbsentMonitors()
	fleetClock := p.clock
	for _, c := range p.claims() {
		p.clock = fleetClock.For(c.owner)
		p.step(func(tx *records.Tx) { p.planTask(tx, c) })
	}
	p.clock = fleetClock
	for _, m := range p.fleet.Members {
		p.step(func(tx *records.Tx) { p.planAgent(tx, m) })
	}
	for _, m := range p.primaries() {
		p.step(func(tx *records.Tx) { p.planRole(tx, m) })
	}
	for _, m := range p.fleet.Members {
		p.step(func(tx *records.Tx) { p.planTurns(tx, m) })
		p.step(func(tx *records.Tx) { p.planReplicas(tx, m) })
		p.step(func(tx *records.Tx) { p.planSchedule(tx, m) })
	}
	for i := range s.Instances {
		p.step(func(tx *records.Tx) { p.planInstance(tx, s.Instances[i]) })
	}
	for _, task := range s.Lent {
		p.step(func(tx *records.Tx) { p.planLoan(tx, task) })
	}
	p.planQueues()
	p.planSpending()
	d := p.fleet.DegradationOf(p.fleet.Members)
	p.step(func(tx *records.Tx) { p.planDegradation(tx, d) })
	p.resolveTheRest()
	return p.steps, d
}

func (p *planner) step(decide func(*records.Tx)) {
	p.draft = *records.NewTx(p.View)
	decide(&p.draft)
	if !p.draft.Empty() {
		p.steps = append(p.steps, new(p.draft))
	}
}

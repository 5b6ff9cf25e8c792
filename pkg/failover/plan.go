package failover

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// planner turns a snapshot into changes. It does no I/O. Every rule looks at
// how things stand, not at what just happened, so any step that is lost to a
// conflict or a crash is planned again by the next pass.
type planner struct {
	*snapshot
	roster
	clock clock

	steps     []*records.Tx
	open      map[string]*records.Problem // the problems that no rule has confirmed yet
	instances map[string]*records.Instance
}

// plan returns one Tx for each subject that needs one, most urgent first, and the fleet's degradation.
func plan(s *snapshot) ([]*records.Tx, degradation) {
	p := &planner{snapshot: s, roster: s.roster(), clock: s.clock(), open: map[string]*records.Problem{}, instances: map[string]*records.Instance{}}
	for i := range s.problems {
		p.open[s.problems[i].Key] = &s.problems[i]
	}
	for i := range s.instances {
		p.instances[s.instances[i].ID] = &s.instances[i]
	}

	p.step(p.planHold)
	p.judge(p.clock)
	for i := range s.held {
		p.step(func(tx *records.Tx) { p.planTask(tx, &s.held[i]) })
	}
	for _, m := range p.members {
		p.step(func(tx *records.Tx) { p.planAgent(tx, m) })
	}
	for _, m := range p.primaries() {
		p.step(func(tx *records.Tx) { p.planRole(tx, m) })
	}
	for i := range s.instances {
		p.step(func(tx *records.Tx) { p.planInstance(tx, s.instances[i]) })
	}
	p.planQueues()
	d := degradationOf(p.members, p.members, s.Policy)
	p.step(func(tx *records.Tx) { p.planDegradation(tx, d) })
	p.resolveTheRest()
	return p.steps, d
}

func (p *planner) step(decide func(*records.Tx)) {
	tx := records.NewTx(p.View)
	if decide(tx); !tx.Empty() {
		p.steps = append(p.steps, tx)
	}
}

// take returns a problem as stored, or an empty one, and leaves its fate to the caller.
func (p *planner) take(code fleet.Code, subject string) *records.Problem {
	if len(p.open) == 0 {
		return &records.Problem{}
	}
	key := records.ProblemKey(code, subject)
	problem := p.open[key]
	delete(p.open, key)
	return cmp.Or(problem, &records.Problem{})
}

func (p *planner) raise(tx *records.Tx, f records.Finding) { tx.Raise(p.take(f.Code, f.Subject), f) }

// unreadable reports a record that the rules must leave alone.
func (p *planner) unreadable(tx *records.Tx, kind, subject string, cause error) {
	p.raise(tx, records.Finding{
		Code: fleet.CodeRecordUnreadable, Severity: fleet.Warning, Subject: subject,
		Detail: fmt.Sprintf("this %s is not being watched, because of its %v. Run `lubdub doctor`", kind, cause),
	})
}

// resolveTheRest closes the problems that a rule of the plan once raised and none has confirmed.
func (p *planner) resolveTheRest() {
	slices.SortFunc(p.problems, func(a, b records.Problem) int { return cmp.Compare(a.Key, b.Key) })
	for _, problem := range p.problems {
		if detail := p.resolution(&problem); detail != "" && p.open[problem.Key] != nil {
			p.step(func(tx *records.Tx) { tx.Resolve(&problem, detail) })
		}
	}
}

// resolution says how a problem ended, or "" for one that is not the plan's to close.
func (p *planner) resolution(problem *records.Problem) string {
	switch problem.Code {
	case fleet.CodeAgentDead, fleet.CodeAgentStuck:
		if m := p.byName[problem.Subject]; m != nil && m.inFleet && m.agent.Mode() != fleet.Paused {
			return "it is now " + string(m.proven().State)
		}
		return "it is paused, retired or gone"
	case fleet.CodeFailover:
		return "the role is back, or is away on purpose"
	case fleet.CodeNoStandby:
		return "the role is served again, or no longer needs to be"
	case fleet.CodeTaskStuck:
		return "the task has advanced or ended"
	case fleet.CodeQueueStalled:
		return "the queue is moving, or empty"
	case fleet.CodeFleetDegraded:
		return "no agent is degraded"
	case fleet.CodeFleetSilent:
		return "the hold is over"
	case fleet.CodeRecordUnreadable:
		return "the record is readable, or gone"
	case fleet.CodeClockSkew:
		return "its heartbeats are no longer from the future"
	case fleet.CodeCheck, fleet.CodeHealthCheckFailed:
		if p.clock.gaps.Awake(problem.SeenAt, p.Now) > checkForgotten {
			return "no monitor runs this check any more"
		}
	}
	return ""
}

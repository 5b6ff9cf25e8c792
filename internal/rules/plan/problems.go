package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// problems are those that are open. One that no rule raises, resolves or keeps is resolved at the end of the plan.
type problems struct {
	open    map[string]*records.Problem
	handled map[string]bool
	details map[string]string // of those that are raised, as they stand now
}

func newProblems(open []records.Problem) problems {
	ps := problems{map[string]*records.Problem{}, map[string]bool{}, map[string]string{}}
	for i := range open {
		ps.open[open[i].Key] = &open[i]
	}
	return ps
}

// stored returns a problem as read, or an empty one.
func (ps problems) stored(code fleet.Code, subject string) *records.Problem {
	return cmp.Or(ps.open[records.ProblemKey(code, subject)], &records.Problem{})
}

func (ps problems) isOpen(code fleet.Code, subject string) bool {
	return ps.open[records.ProblemKey(code, subject)] != nil
}

// keep leaves a subject's problems as they are, for a rule that cannot tell.
func (ps problems) keep(subject string, codes ...fleet.Code) {
	for _, code := range codes {
		ps.handled[records.ProblemKey(code, subject)] = true
	}
}

func (ps problems) raise(tx *records.Tx, f records.Finding) {
	tx.Raise(ps.stored(f.Code, f.Subject), f)
	ps.details[records.ProblemKey(f.Code, f.Subject)] = f.Detail
	ps.keep(f.Subject, f.Code)
}

func (ps problems) resolve(tx *records.Tx, code fleet.Code, subject, detail string) {
	tx.Resolve(ps.stored(code, subject), detail)
	ps.keep(subject, code)
}

// unreadable reports a record that the rules must leave alone.
func (ps problems) unreadable(tx *records.Tx, kind, subject string, cause error) {
	ps.raise(tx, records.Finding{
		Code: fleet.CodeRecordUnreadable, Severity: fleet.Warning, Subject: subject,
		Detail: fmt.Sprintf("this %s is not being watched, because of its %v. Run `lubdub doctor`", kind, cause),
	})
}

func (p *planner) resolveTheRest() {
	for _, key := range slices.Sorted(maps.Keys(p.problems.open)) {
		problem := p.problems.open[key]
		if detail := p.resolution(problem); detail != "" && !p.problems.handled[key] {
			p.step(func(tx *records.Tx) { tx.Resolve(problem, detail) })
		}
	}
}

// resolution says how a problem ended, or "" for one that is not the plan's to close.
func (p *planner) resolution(problem *records.Problem) string {
	switch problem.Code {
	case fleet.CodeAgentDead, fleet.CodeAgentStuck:
		if m := p.fleet.ByName[problem.Subject]; m != nil && m.InFleet && m.Agent.Mode() != fleet.Paused {
			return "it is now " + string(m.Proven().State)
		}
		return "it is paused, retired or gone"
	case fleet.CodeWorkMissed:
		return "it has had a success, or is no longer asked for one"
	case fleet.CodeInstanceStuck:
		return "no instance is stuck beside a good one"
	case fleet.CodeInstancesLow:
		return "it no longer lacks instances, or has none left"
	case fleet.CodeTurnStuck, fleet.CodeTurnLooping:
		return "the turn has advanced or ended"
	case fleet.CodeTurnsFailing:
		return "a turn has succeeded, none has failed of late, or the brake is off"
	case fleet.CodeFailover:
		return "the role is back, or is away on purpose"
	case fleet.CodeNoStandby:
		return "the role is served again, or no longer needs to be"
	case fleet.CodeTaskStuck:
		return "the task has advanced or ended"
	case fleet.CodeBudgetSpent:
		return "the period has ended, or the budget has been raised"
	case fleet.CodeSpendHigh:
		return "the period has ended, or the budget has been raised or is now spent"
	case fleet.CodeQueueStalled:
		return "the queue is moving, or empty"
	case fleet.CodeFleetDegraded:
		return "no agent is degraded"
	case fleet.CodeMonitorAway:
		return "it is back, or no instance waits for it any more"
	case fleet.CodeFleetSilent:
		return "the hold is over"
	case fleet.CodeRecordUnreadable:
		return "the record is readable, or gone"
	case fleet.CodeClockSkew:
		return "its heartbeats are no longer from the future"
	case fleet.CodeCheck, fleet.CodeHealthCheckFailed:
		if p.clock.Since(problem.SeenAt) > checkForgotten {
			return "no monitor runs this check any more"
		}
	}
	return ""
}

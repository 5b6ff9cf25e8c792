package plan

import (
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// planTurns tells of an agent's hung, looping and failing turns. Their own process aborts them, with or without a monitor.
// A pause stops no turn, so it hides none that runs away.
func (p *planner) planTurns(tx *records.Tx, m *health.Member) {
	name, paused := m.Agent.Name, m.Agent.Mode() == fleet.Paused
	if p.clock.Holding {
		p.problems.keep(name, fleet.CodeTurnStuck, fleet.CodeTurnLooping, fleet.CodeTurnsFailing)
		return
	}
	tell := func(code fleet.Code, severity fleet.Severity, format string, args ...any) {
		p.problems.raise(tx, records.Finding{Code: code, Severity: severity, Subject: name, Detail: fmt.Sprintf(format, args...)})
	}
	tellOf := func(code fleet.Code, job *health.Job, trouble string) {
		tell(code, fleet.Warning, "its turn %s is %s. To end it now: lubdub turn abort %s %s",
			job.Turn.ID, trouble, human.Quote(name), human.Quote(job.Turn.ID))
	}

	// TASK_STUCK tells of a turn that serves a claim.
	switch i := slices.IndexFunc(m.Jobs, func(j *health.Job) bool { return j.Task == nil && j.Warn != "" }); {
	case paused:
	case i >= 0:
		tellOf(fleet.CodeTurnStuck, m.Jobs[i], m.Jobs[i].Doing(p.clock)+", and "+m.Jobs[i].Warn)
	case slices.ContainsFunc(m.Jobs, func(j *health.Job) bool { return j.Task == nil && j.Slow }):
		p.problems.keep(name, fleet.CodeTurnStuck) // the allowance of its next call is no recovery
	}

	if i := slices.IndexFunc(m.Jobs, func(j *health.Job) bool { return j.Looping }); i >= 0 {
		tellOf(fleet.CodeTurnLooping, m.Jobs[i], m.Jobs[i].Work.Loop(p.clock))
	} else if exchange := m.Exchange(p.clock); exchange != "" {
		tell(fleet.CodeTurnLooping, fleet.Warning, "it %s. If that is an endless exchange, end it: lubdub agent stop %s",
			exchange, human.Quote(name))
	}

	if braked := m.BrakedForLoops(p.clock); braked != "" {
		tell(fleet.CodeTurnsFailing, fleet.Critical, "%s. To end the brake: lubdub cooldown clear %s", braked, human.Quote(name))
	} else if failing := m.TurnsFailing(p.clock); failing != "" && !paused {
		tell(fleet.CodeTurnsFailing, fleet.Critical, "%s. To see them: lubdub agent show %s", failing, human.Quote(name))
	}
}

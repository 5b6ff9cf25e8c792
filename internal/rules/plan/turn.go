package plan

import (
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// planTurns tells of an agent's hung and looping turns. Their own process aborts them, with or without a monitor.
func (p *planner) planTurns(tx *records.Tx, m *health.Member) {
	name := m.Agent.Name
	switch {
	case m.Agent.Mode() == fleet.Paused:
		return
	case p.clock.Holding:
		p.problems.keep(name, fleet.CodeTurnStuck, fleet.CodeTurnLooping)
		return
	}
	tell := func(code fleet.Code, job *health.Job, trouble string) {
		p.problems.raise(tx, records.Finding{
			Code: code, Severity: fleet.Warning, Subject: name,
			Detail: fmt.Sprintf("its turn %s is %s. To end it now: lubdub turn abort %s %s",
				job.Turn.ID, trouble, human.Quote(name), human.Quote(job.Turn.ID)),
		})
	}
	// TASK_STUCK tells of a turn that serves a claim.
	if i := slices.IndexFunc(m.Jobs, func(j *health.Job) bool { return j.Task == nil && j.Warn != "" }); i >= 0 {
		tell(fleet.CodeTurnStuck, m.Jobs[i], m.Jobs[i].Doing(p.clock)+", and "+m.Jobs[i].Warn)
	}
	if i := slices.IndexFunc(m.Jobs, func(j *health.Job) bool { return j.Looping }); i >= 0 {
		tell(fleet.CodeTurnLooping, m.Jobs[i], m.Jobs[i].Doing(p.clock))
	}
}

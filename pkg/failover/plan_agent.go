package failover

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// deadStatus is the Agent.status that keeps other programs from routing work to an agent.
const deadStatus = "dead"

// planAgent stores the verdict on an agent, and raises its problems.
func (p *planner) planAgent(tx *records.Tx, m *member) {
	name, v := m.agent.Name, m.proven()
	if err := m.agent.Unreadable(); err != nil {
		p.take(fleet.CodeAgentDead, name) // neither confirmed nor resolved
		p.take(fleet.CodeAgentStuck, name)
		p.unreadable(tx, "agent", name, err)
		return
	}
	paused := m.agent.Mode() == fleet.Paused
	if !v.failed() && m.agent.Verdict == "" && len(m.agent.Skew) == 0 && m.infraBeat(p.clock).ahead+m.functionalBeat(p.clock).ahead == 0 {
		return
	}

	agent := *m.agent
	p.noteSkew(tx, m, &agent, paused)
	if !paused || !v.failed() {
		storeVerdict(tx, &agent, v)
	}
	if agent.Exists() || v.failed() && !paused {
		tx.SaveAgent(&agent)
	}
	finding := records.Finding{Subject: name, Detail: v.Reason + ". " + nextStep(v, name)}
	switch {
	case paused || m.excusedExit(p.Now):
	case v.State == Dead:
		finding.Code, finding.Severity = fleet.CodeAgentDead, fleet.Critical
		p.raise(tx, finding)
	case v.State == Stuck && v.silence > p.Policy.StuckWarn:
		if p.clock.holding && p.open[records.ProblemKey(fleet.CodeAgentStuck, name)] == nil {
			break // FLEET_SILENT has told of the likely cause
		}
		finding.Code, finding.Severity = fleet.CodeAgentStuck, fleet.Warning
		p.raise(tx, finding)
	}
	if !tx.Empty() {
		m.guard(tx, v)
	}
}

func nextStep(v verdict, name string) string {
	if v.tier == records.FunctionalTier {
		return "Restart it if it has hung; if such silences are normal, set `expect` for it in the fleet file"
	}
	return "Restart it, or if it is gone for good: lubdub agent retire " + human.Quote(name)
}

// storeVerdict makes a failure stand until the tier that failed beats again, and keeps Agent.status in step.
func storeVerdict(tx *records.Tx, a *records.Agent, v verdict) {
	switch wasDead := a.Verdict == string(Dead); {
	case v.State == Dead && !wasDead:
		a.StatusBefore, a.Status = a.Status, deadStatus
		tx.UnlinkAgent(a.Name)
	case v.State != Dead && wasDead:
		if a.Status == deadStatus { // else another program has set it since
			a.Status = a.StatusBefore
		}
		a.StatusBefore = ""
	}
	switch {
	case !v.failed() || !a.FoundHung():
		a.HungAt = time.Time{}
	case a.HungAt.IsZero() && a.InfraBeat().After(a.VerdictAt): // a lost host looks stuck too, but beats no more
		a.HungAt = a.VerdictAt
	}
	if !v.failed() {
		a.Verdict, a.VerdictTier, a.VerdictBeat, a.VerdictAt = "", "", time.Time{}, time.Time{}
		return
	}
	beat := a.InfraBeat()
	if v.tier == records.FunctionalTier {
		beat = a.Functional
	}
	if a.Verdict != string(v.State) || a.VerdictTier != v.tier || !a.VerdictBeat.Equal(beat) || a.UpSince.After(a.VerdictAt) {
		a.Verdict, a.VerdictTier, a.VerdictBeat, a.VerdictAt = string(v.State), v.tier, beat, tx.Now
	}
}

// noteSkew records when a stamp from the future was first seen, so that it counts from then.
func (p *planner) noteSkew(tx *records.Tx, m *member, a *records.Agent, paused bool) {
	a.Skew = map[string]records.Sighting{}
	var ahead time.Duration
	note := func(property string, stamp time.Time, r reading) {
		if r.ahead > 0 {
			a.Skew[property], ahead = records.Sighting{Stamp: stamp, At: r.at}, max(ahead, r.ahead)
		}
	}
	note(driver.InfraHeartbeat, a.InfraBeat(), m.infraBeat(p.clock))
	note(driver.LastHeartbeat, a.Functional, m.functionalBeat(p.clock))
	if ahead > 0 && !paused {
		p.raise(tx, records.Finding{
			Code: fleet.CodeClockSkew, Severity: fleet.Warning, Subject: a.Name,
			Detail: fmt.Sprintf("a heartbeat is stamped %s in the future. Check the clock and the time zone of the program that writes it", human.Rough(ahead)),
		})
	}
}

package plan

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// deadStatus is the Agent.status that keeps other programs from routing work to an agent.
const deadStatus = "dead"

// planAgent stores the verdict on an agent, and raises its problems.
func (p *planner) planAgent(tx *records.Tx, m *health.Member) {
	name, v := m.Agent.Name, m.Proven()
	if err := m.Agent.Unreadable(); err != nil {
		p.problems.keep(name, fleet.CodeAgentDead, fleet.CodeAgentStuck)
		p.problems.unreadable(tx, "agent", name, err)
		return
	}
	paused := m.Agent.Mode() == fleet.Paused
	skewed := len(m.Agent.Skew) > 0 || m.InfraBeat.Ahead+m.FunctionalBeat.Ahead > 0
	if !v.Failed() && m.Agent.Verdict == "" && !skewed {
		return
	}

	agent := *m.Agent
	p.noteSkew(tx, m, &agent, paused)
	if !paused || !v.Failed() {
		storeVerdict(tx, &agent, v)
	}
	if agent.Exists() || v.Failed() && !paused {
		tx.SaveAgent(&agent)
	}
	finding := records.Finding{Subject: name, Detail: v.Reason + ". " + nextStep(m, v)}
	switch {
	case paused || m.ExcusedExit(p.Now):
	case v.State == health.Dead:
		finding.Code, finding.Severity = fleet.CodeAgentDead, fleet.Critical
		p.problems.raise(tx, finding)
	case v.State == health.Stuck && v.Cure != "" && p.problems.isOpen(fleet.CodeAgentStuck, name):
		p.problems.keep(name, fleet.CodeAgentStuck) // until the cure has worked or failed
	case v.State == health.Stuck && v.Silence > p.Policy.StuckWarn:
		if p.clock.Holding && !p.problems.isOpen(fleet.CodeAgentStuck, name) {
			break // FLEET_SILENT has told of the likely cause
		}
		finding.Code, finding.Severity = fleet.CodeAgentStuck, fleet.Warning
		p.problems.raise(tx, finding)
	}
	if !tx.Empty() {
		m.Guard(tx, v)
	}
}

func nextStep(m *health.Member, v health.Verdict) string {
	name := m.Agent.Name
	if v.Exited && v.Cure == "" && m.Settings.SuccessEvery > 0 && !m.Agent.ExitPlanned {
		return "See its log for why. This resolves when it is next started"
	}
	if v.Cure != "" {
		return "Nothing needs doing yet: " + v.Cure + ". If such silences are normal, set `expect` for it in the fleet file"
	}
	if v.Tier == records.FunctionalTier {
		return "Restart it if it has hung; if such silences are normal, set `expect` for it in the fleet file"
	}
	return "Restart it, or if it is gone for good: lubdub agent retire " + human.Quote(name)
}

// planSchedule tells of scheduled work that has not been done.
func (p *planner) planSchedule(tx *records.Tx, m *health.Member) {
	name, missed := m.Agent.Name, m.Missed(p.clock)
	switch {
	case m.Agent.Mode() == fleet.Paused:
	case missed != "":
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeWorkMissed, Severity: fleet.Critical, Subject: name,
			Detail: fmt.Sprintf("it %s. Check what starts it, and see: lubdub agent show %s", missed, human.Quote(name)),
		})
		tx.Guard(m.Agent, &m.Agent.SucceededAt, &m.Agent.ScheduledAt)
	case m.Settings.SuccessEvery > 0 && p.clock.Since(m.Agent.SuccessDueFrom()) > m.Settings.SuccessEvery:
		p.problems.keep(name, fleet.CodeWorkMissed) // a doubt is no success
	}
}

// storeVerdict makes a failure stand until the tier that failed beats again, and keeps Agent.status in step.
func storeVerdict(tx *records.Tx, a *records.Agent, v health.Verdict) {
	switch wasDead := a.Verdict == string(health.Dead); {
	case v.State == health.Dead && !wasDead:
		a.StatusBefore, a.Status = a.Status, deadStatus
		tx.UnlinkAgent(a.Name)
		tx.Count(a, records.Counts{Deaths: 1})
	case v.State != health.Dead && wasDead:
		if a.Status == deadStatus { // else another program has set it since
			a.Status = a.StatusBefore
		}
		a.StatusBefore = ""
	}
	switch {
	case !v.Failed() || !a.FoundHung():
		a.HungAt = time.Time{}
	case a.HungAt.IsZero() && a.InfraBeat().After(a.VerdictAt): // a lost host looks stuck too, but beats no more
		a.HungAt = a.VerdictAt
	}
	if !v.Failed() {
		a.Verdict, a.VerdictTier, a.VerdictBeat, a.VerdictAt = "", "", time.Time{}, time.Time{}
		return
	}
	beat := a.InfraBeat()
	if v.Tier == records.FunctionalTier {
		beat = a.Functional
	}
	// An agent whose work has stalled may still poll, and following each poll would be a write for each.
	beatenSince := !a.VerdictBeat.Equal(beat) && (v.Tier == records.InfraTier || v.Silence > tx.Policy.BeatInterval)
	if a.Verdict != string(v.State) || a.VerdictTier != v.Tier || beatenSince || a.UpSince.After(a.VerdictAt) {
		a.Verdict, a.VerdictTier, a.VerdictBeat, a.VerdictAt = string(v.State), v.Tier, beat, tx.Now
	}
}

// noteSkew records when a stamp from the future was first seen, so that it counts from then.
func (p *planner) noteSkew(tx *records.Tx, m *health.Member, a *records.Agent, paused bool) {
	a.Skew = map[string]records.FutureStamp{}
	var ahead time.Duration
	note := func(property string, stamp time.Time, r health.Reading) {
		if r.Ahead > 0 {
			a.Skew[property], ahead = records.FutureStamp{Stamp: stamp, At: r.At}, max(ahead, r.Ahead)
		}
	}
	note(driver.InfraHeartbeat, a.InfraBeat(), m.InfraBeat)
	note(driver.LastHeartbeat, a.Functional, m.FunctionalBeat)
	if ahead > 0 && !paused {
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeClockSkew, Severity: fleet.Warning, Subject: a.Name,
			Detail: fmt.Sprintf(
				"a heartbeat is stamped %s in the future. Check the clock and the time zone of the program that writes it",
				human.Rough(ahead)),
		})
	}
}

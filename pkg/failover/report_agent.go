package failover

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func reportOnAgent(m *health.Member, c health.Clock, o CheckOptions) AgentReport {
	if o.InfraThreshold > m.Settings.InfraThreshold && m.Agent.VerdictTier == records.InfraTier {
		m.Agent.VerdictTier = "" // the monitor judged by a stricter limit than was asked for
	}
	m.Settings.InfraThreshold = cmp.Or(o.InfraThreshold, m.Settings.InfraThreshold)
	m.Settings.FunctionalThreshold = cmp.Or(o.FunctionalThreshold, m.Settings.FunctionalThreshold)
	m.Judge(c)
	infra, infraAt := m.Infra, m.InfraBeat.At
	if o.Release != "" {
		infra, infraAt = m.OfRelease(c, o.Release)
	}
	report := AgentReport{
		Name: m.Agent.Name, Verdict: verdictOf(verdictInTier(m, infra, o.Tier)),
		InfraAgeSeconds: ageSeconds(infraAt, c.Now), FunctionalAgeSeconds: ageSeconds(m.FunctionalBeat.At, c.Now),
		InfraThresholdSeconds:      m.Settings.InfraThreshold.Seconds(),
		FunctionalThresholdSeconds: m.Settings.FunctionalThreshold.Seconds(),

		Mode: m.Agent.Mode(), Degraded: m.Degraded != "", Cooldowns: m.Agent.Cooling(c.Now), Brake: m.Brake,
		HeldTasks: m.HeldTasks(), ServedBy: m.Agent.Name, Unavailable: m.Unavailable(), Stopped: m.Agent.Brake.Stopped,
		Activity: Activity(m.Activity()), Turns: reportOnTurns(m, c), Instances: reportOnInstances(m),
	}
	if m.Role != nil {
		report.ServedBy = m.Role.Current().Holder
	}
	report.Severity = report.State.Severity()
	if o.IdleOK && report.State == Quiet {
		report.Severity = fleet.OK
	}
	for _, i := range m.Lost(c) {
		reason := fmt.Sprintf("%s, %s ago", i.Detail, human.Rough(max(c.Now.Sub(i.At), 0)))
		report.LostInstances = append(report.LostInstances,
			InstanceReport{ID: i.ID, Host: i.Host, PID: i.PID, Release: i.Release, Verdict: Verdict{Dead, reason}})
	}
	if missed := m.Missed(c); missed != "" && o.Tier != InfraTier {
		if report.Severity = fleet.Critical; report.State == Stuck || report.State == Dead {
			report.Reason += "; " + missed
		} else {
			report.Verdict = Verdict{Stuck, missed}
		}
	}
	if troubles := replicaTroubles(m, c, o); len(troubles) > 0 && report.State != Stuck && report.State != Dead {
		report.Severity, report.Reason = fleet.Warning, report.Reason+"; "+strings.Join(troubles, "; ")
	}
	if o.Tier != InfraTier && report.State != Dead {
		noteStreaks(&report, m, c)
	}
	if cooling := coolingLabels(m); len(cooling) > 0 && !report.Degraded {
		report.Reason += "; cooling down alone: " + human.Join(cooling)
	}
	if report.Mode == fleet.Paused {
		report.Severity = fleet.OK
	}
	return report
}

// noteStreaks shows what only several turns together give away.
func noteStreaks(report *AgentReport, m *health.Member, c health.Clock) {
	if failing := m.TurnsFailing(c); failing != "" {
		report.State, report.Severity, report.Reason = Stuck, fleet.Critical, failing
	} else if exchange := m.Exchange(c); exchange != "" {
		report.Severity, report.Activity, report.Reason = fleet.Warning, Looping, "it "+exchange
	}
}

func verdictInTier(m *health.Member, infra health.Verdict, tier Tier) health.Verdict {
	switch {
	case !m.InFleet:
		return health.Verdict{State: health.Dead, Reason: "no such agent has ever had a heartbeat"}
	case tier == InfraTier:
		return infra
	case tier == FunctionalTier:
		return m.Functional
	default:
		return health.Worse(infra, m.Functional)
	}
}

// maxNamed is how many instances a reason names.
const maxNamed = 3

// replicaTroubles names the bad instances beside the good ones, and says if there are too few.
func replicaTroubles(m *health.Member, c health.Clock, o CheckOptions) (troubles []string) {
	bad := slices.DeleteFunc(m.BadInstances(), func(i health.Instance) bool {
		return o.Tier != BothTiers && string(o.Tier) != i.Tier || o.Release != "" && o.Release != i.Release
	})
	for _, instance := range bad[:min(len(bad), maxNamed)] {
		troubles = append(troubles, fmt.Sprintf("%s is %s", instance.Label(), instance.State))
	}
	if len(bad) > maxNamed {
		troubles = append(troubles, fmt.Sprintf("so are %d more", len(bad)-maxNamed))
	}
	if lack := m.Shortfall(c); lack != "" {
		troubles = append(troubles, lack)
	}
	return troubles
}

func coolingLabels(m *health.Member) (labels []string) {
	for _, instance := range m.Instances {
		if instance.State == health.Cooling && len(labels) < maxNamed {
			labels = append(labels, instance.Label())
		}
	}
	return labels
}

func reportOnTurns(m *health.Member, c health.Clock) []TurnReport {
	turns := []TurnReport{}
	for _, job := range m.Jobs {
		if turn := job.Turn; turn != nil {
			turns = append(turns, TurnReport{
				ID: turn.ID, Instance: job.Instance, Task: turn.Task, StartedAt: turn.StartedAt, Aborted: turn.Aborted,
				Activity: Activity(job.Activity()), Reason: job.Doing(c),
			})
		}
	}
	return turns
}

func reportOnInstances(m *health.Member) []InstanceReport {
	instances := make([]InstanceReport, len(m.Instances))
	for n, i := range m.Instances {
		instances[n] = InstanceReport{ID: i.ID, Host: i.Host, PID: i.PID, Release: i.Release, Verdict: verdictOf(i.Verdict)}
	}
	slices.SortFunc(instances, func(a, b InstanceReport) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.PID, b.PID), cmp.Compare(a.ID, b.ID))
	})
	return instances
}

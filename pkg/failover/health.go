package failover

import (
	"cmp"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// State is an agent's health: the worse of its two tiers.
type State string

// The states.
const (
	Healthy State = "healthy"
	Quiet   State = "quiet"   // no functional heartbeat, but nothing to do
	Unknown State = "unknown" // too early to tell, in a grace, or unreadable
	Stuck   State = "stuck"   // its work has all stalled, or it is silent with work to do, or has missed a success
	Dead    State = "dead"
	// Cooling is only an instance's: it is alive, and claims nothing until its cooldown ends.
	Cooling State = "cooling"
)

// Severity says how much a state matters to a check.
func (s State) Severity() fleet.Severity {
	switch s {
	case Healthy:
		return fleet.OK
	case Dead:
		return fleet.Critical
	default:
		return fleet.Warning
	}
}

// Verdict is a state and the reason for it.
type Verdict struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
}

// Signals is what [Evaluate] knows of one agent. A zero time is one that is missing.
type Signals struct {
	InfraHeartbeat      time.Time
	FunctionalHeartbeat time.Time
	UpSince             time.Time // when its process started, which starts the functional clock
	HeldTasks           int
	WaitingSince        time.Time     // of the task that has waited longest in its queues
	OnDemand            bool          // idleness is healthy
	InfraThreshold      time.Duration // default 120 s
	FunctionalThreshold time.Duration // default 90 s
}

// Evaluate judges one agent, with no I/O. Limits are exclusive: a heartbeat
// exactly as old as its threshold is fresh. [Check] applies the same rule, and
// also knows of exits, instances, turns, declared silences, graces and earlier verdicts.
func Evaluate(s Signals, now time.Time) Verdict {
	p := policy.Default()
	settings := p.Agent("")
	settings.OnDemand = s.OnDemand
	settings.InfraThreshold = cmp.Or(s.InfraThreshold, p.InfraThreshold)
	settings.FunctionalThreshold = cmp.Or(s.FunctionalThreshold, p.FunctionalThreshold)
	agent := &records.Agent{Infra: s.InfraHeartbeat, Functional: s.FunctionalHeartbeat, UpSince: s.UpSince}
	m := health.Lone(agent, settings, max(s.HeldTasks, 0), s.WaitingSince)
	m.Judge(health.Clock{Now: now, Policy: p})
	return verdictOf(health.Worse(m.Infra, m.Functional))
}

func verdictOf(v health.Verdict) Verdict { return Verdict{State(v.State), v.Reason} }

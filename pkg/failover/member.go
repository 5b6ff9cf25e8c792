package failover

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// member is an agent with its evidence, and its verdicts once judged.
type member struct {
	evidence
	inFleet           bool
	infra, functional verdict
	degraded          fleet.Reason
	role              *records.Role // nil if it has never moved
}

func (m *member) waits(since time.Time) {
	if m != nil && (m.waitingSince.IsZero() || since.Before(m.waitingSince)) {
		m.waitingSince = since
	}
}

func (m *member) judge(c clock) {
	if err := m.agent.Unreadable(); err != nil {
		m.infra = judged("", Unknown, "its record is unreadable: %v", err)
		m.functional = m.infra
		return
	}
	m.infra, m.functional = m.infraVerdict(c), m.functionalVerdict(c)
}

// proven is the verdict that the monitor acts on. An agent that never had a
// sidecar fails the check, but that is no evidence that it has failed.
func (m *member) proven() verdict {
	if m.infra.unproven {
		return m.functional
	}
	v := worse(m.infra, m.functional)
	if v.exited {
		v.Reason = m.agent.ExitDetail // this text is stored, and "7s ago" would not stay true
	}
	return v
}

// guard makes a Tx depend on the heartbeat that a verdict rests on.
func (m *member) guard(tx *records.Tx, v verdict) {
	beat := &m.agent.Infra
	if v.tier == records.FunctionalTier {
		beat = &m.agent.Functional
	}
	tx.Guard(m.agent, beat, &m.agent.UpSince, &m.agent.SetMode)
}

// unfit says why the agent should not serve a role or be given work, or "".
func (m *member) unfit() string {
	switch v := m.proven(); {
	case m.agent.Mode() != fleet.Active:
		return "is " + string(m.agent.Mode())
	case v.failed():
		return fmt.Sprintf("is %s: %s", v.State, v.Reason)
	case m.degraded != "":
		return fmt.Sprintf("is cooling down (%s)", m.degraded)
	}
	return ""
}

// unavailable is unfit, and also asks for proof that the agent's process is there.
func (m *member) unavailable() string {
	if m == nil || !m.inFleet && m.agent.Mode() != fleet.Retired {
		return "is not in the fleet"
	}
	if why := m.unfit(); why != "" || m.infra.State == Healthy {
		return why
	}
	return "is not known to be alive: " + m.infra.Reason
}

// excusedExit reports a planned exit so recent that a replacement may be on its way.
func (m *member) excusedExit(now time.Time) bool {
	return m.proven().exited && m.agent.ExitPlanned && now.Sub(m.agent.ExitAt) <= m.settings.InfraThreshold
}

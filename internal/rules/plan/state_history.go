package plan

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// StateChanges records each change of an agent's state that the Pass over s found, for the picture of its week.
// It takes many agents in one Tx, because a new fleet has a first state for each.
func StateChanges(s *Snapshot) (steps []*records.Tx) {
	type change struct {
		agent *records.Agent
		state string
	}
	var changes []change
	note := func(agent *records.Agent, state string) {
		if agent.Exists() && !agent.LastStateIs(state) {
			changes = append(changes, change{agent, state})
		}
	}
	for _, m := range s.judged {
		// A worker's first poll can land before its first beat, and that moment is no death.
		if starting := m.Infra.Unproven && m.Infra.State != health.Healthy && m.Agent.StateLog == ""; !starting {
			note(m.Agent, stateOf(m))
		}
	}
	for i := range s.Agents {
		if agent := &s.Agents[i]; agent.Mode() == fleet.Retired && agent.StateLog != "" {
			note(agent, string(fleet.Retired))
		}
	}
	for some := range slices.Chunk(changes, Batch) {
		tx := records.NewTx(s.View)
		for _, c := range some {
			tx.NoteState(c.agent, c.state)
		}
		steps = append(steps, tx)
	}
	return steps
}

func stateOf(m *health.Member) string {
	switch state := health.Worse(m.Infra, m.Functional).State; {
	case m.Agent.Mode() == fleet.Paused:
		return string(fleet.Paused)
	case m.Degraded != "" && (state == health.Healthy || state == health.Quiet):
		return "degraded"
	default:
		return string(state)
	}
}

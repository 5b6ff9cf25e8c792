package records

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func TestAFullRecordOfStatesKeepsItsTrouble(t *testing.T) {
	agent := Agent{Name: "a"}
	now := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	change := func(state string, length time.Duration) {
		tx := NewTx(View{Now: now, Policy: policy.Default()})
		tx.NoteState(&agent, state)
		agent.StateLog, now = tx.changeTo(&agent).Set[nameOf(&agent, &agent.StateLog)].(string), now.Add(length)
	}
	change("dead", time.Second)
	for range maxStateChanges {
		change("healthy", time.Minute)
		change("quiet", 2*time.Minute)
	}
	assert.LessOrEqual(t, len(agent.StateHistory()), maxStateChanges)
	assert.Equal(t, "dead", agent.StateHistory()[0].State)
	assert.True(t, agent.LastStateIs("quiet"))

	now = now.Add(StateHistorySpan)
	change("stuck", 0)
	assert.Len(t, agent.StateHistory(), 2, "only the one that reaches into the week is left")
}

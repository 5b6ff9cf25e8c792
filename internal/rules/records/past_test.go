package records

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func TestAFullRecordOfSpellsKeepsItsTrouble(t *testing.T) {
	agent := Agent{Name: "a"}
	now := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	spell := func(state string, length time.Duration) {
		tx := NewTx(View{Now: now, Policy: policy.Default()})
		tx.StartSpell(&agent, state)
		agent.SpellLog, now = tx.changeTo(&agent).Set[nameOf(&agent, &agent.SpellLog)].(string), now.Add(length)
	}
	spell("dead", time.Second)
	for range maxSpells {
		spell("healthy", time.Minute)
		spell("quiet", 2*time.Minute)
	}
	assert.LessOrEqual(t, len(agent.Spells()), maxSpells)
	assert.Equal(t, "dead", agent.Spells()[0].State)
	assert.True(t, agent.InSpell("quiet"))

	now = now.Add(SpellsSpan)
	spell("stuck", 0)
	assert.Len(t, agent.Spells(), 2, "only the one that reaches into the week is left")
}

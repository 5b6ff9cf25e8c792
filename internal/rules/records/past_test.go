package records

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

func TestABusyAgentsCountsStaySmallAndClose(t *testing.T) {
	const week, step = 7 * 24 * time.Hour, 5 * time.Minute
	var agent Agent
	now := time.Date(2026, time.March, 1, 0, 0, 0, 0, time.UTC)
	for range 9 * 24 * time.Hour / step {
		now = now.Add(step)
		NewTx(View{Now: now, Policy: policy.Default()}).Count(&agent, Counts{Turns: 1})
	}
	assert.Less(t, len(agent.buckets()), 100)
	assert.EqualValues(t, 9*24*time.Hour/step, agent.Turns)
	for _, period := range []time.Duration{time.Hour, 24 * time.Hour, week} {
		exact, counted := int64(period/step)+1, agent.CountsSince(now.Add(-period)).Turns
		assert.GreaterOrEqual(t, counted, exact, period)
		assert.LessOrEqual(t, counted, exact+exact/bucketsInAnAge, period)
	}
}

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

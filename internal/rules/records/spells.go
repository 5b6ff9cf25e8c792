package records

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// Spell is a state in which a monitor found an agent, from a time until the next spell.
type Spell struct {
	State string
	From  time.Time
}

// Calm reports whether the agent was healthy or quiet.
func (s Spell) Calm() bool { return s.State == "healthy" || s.State == "quiet" }

// An agent keeps this many spells, for this long or for the retention if that is shorter.
const (
	maxSpells  = 256
	SpellsSpan = 7 * 24 * time.Hour
)

// Spells returns the agent's spells, oldest first. They are stored as "SECONDS:STATE", with spaces between.
func (a *Agent) Spells() (spells []Spell) {
	for entry := range strings.FieldsSeq(a.SpellLog) {
		stamp, state, _ := strings.Cut(entry, ":")
		if seconds, err := strconv.ParseInt(stamp, 10, 64); err == nil {
			spells = append(spells, Spell{state, time.Unix(seconds, 0).UTC()})
		}
	}
	return spells
}

// InSpell reports whether the agent's latest spell is one of a state.
func (a *Agent) InSpell(state string) bool {
	return a.SpellLog[strings.LastIndexByte(a.SpellLog, ':')+1:] == state
}

// StartSpell stores that the agent is now in another state, and none of its other changes.
func (tx *Tx) StartSpell(a *Agent, state string) {
	spells := a.Spells()
	if len(spells) > 0 && spells[len(spells)-1].From.After(tx.Now) {
		return // a monitor with a later snapshot has been here
	}
	spells = append(spells, Spell{state, tx.Now})
	for len(spells) > 1 && tx.Now.Sub(spells[1].From) > min(SpellsSpan, tx.Policy.Retention) {
		spells = spells[1:]
	}
	if len(spells) > maxSpells {
		spells = makeRoom(spells)
	}
	entries := make([]string, len(spells))
	for i, spell := range spells {
		entries[i] = strconv.FormatInt(spell.From.Unix(), 10) + ":" + spell.State
	}
	tx.Guard(a, &a.SpellLog)
	tx.set(a, &a.SpellLog, strings.Join(entries, " "))
}

// makeRoom forgets the shortest change between healthy and quiet, which an agent with little work makes
// all day. It never hides trouble: with no such change, the record starts later.
func makeRoom(spells []Spell) []Spell {
	length := func(i int) time.Duration { return spells[i+1].From.Sub(spells[i].From) }
	shortest := 0
	for i := 1; i < len(spells)-1; i++ {
		if spells[i-1].Calm() && spells[i].Calm() && (shortest == 0 || length(i) < length(shortest)) {
			shortest = i
		}
	}
	return slices.CompactFunc(slices.Delete(spells, shortest, shortest+1), func(a, b Spell) bool { return a.State == b.State })
}

package records

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// StateChange is a state in which a monitor found an agent, from a time until the next change.
type StateChange struct {
	State string
	From  time.Time
}

// Calm reports whether the agent was healthy or quiet.
func (s StateChange) Calm() bool { return s.State == "healthy" || s.State == "quiet" }

// An agent keeps this many changes, for this long or for the retention if that is shorter.
const (
	maxStateChanges  = 256
	StateHistorySpan = 7 * 24 * time.Hour
)

// StateHistory returns the agent's changes of state, oldest first. They are stored as "SECONDS:STATE", with spaces between.
func (a *Agent) StateHistory() (history []StateChange) {
	for entry := range strings.FieldsSeq(a.StateLog) {
		stamp, state, _ := strings.Cut(entry, ":")
		if seconds, err := strconv.ParseInt(stamp, 10, 64); err == nil {
			history = append(history, StateChange{state, time.Unix(seconds, 0).UTC()})
		}
	}
	return history
}

// LastStateIs reports whether a state is the latest in the agent's history.
func (a *Agent) LastStateIs(state string) bool {
	return a.StateLog[strings.LastIndexByte(a.StateLog, ':')+1:] == state
}

// NoteState stores that the agent is now in another state, and none of its other changes.
func (tx *Tx) NoteState(a *Agent, state string) {
	history := a.StateHistory()
	if len(history) > 0 && history[len(history)-1].From.After(tx.Now) {
		return // a monitor with a later snapshot has been here
	}
	history = append(history, StateChange{state, tx.Now})
	for len(history) > 1 && tx.Now.Sub(history[1].From) > min(StateHistorySpan, tx.Policy.Retention) {
		history = history[1:]
	}
	if len(history) > maxStateChanges {
		history = makeRoom(history)
	}
	entries := make([]string, len(history))
	for i, change := range history {
		entries[i] = strconv.FormatInt(change.From.Unix(), 10) + ":" + change.State
	}
	tx.Guard(a, &a.StateLog)
	tx.set(a, &a.StateLog, strings.Join(entries, " "))
}

// makeRoom forgets the shortest change between healthy and quiet, which an agent with little work makes
// all day. It never hides trouble: with no such change, the record starts later.
func makeRoom(history []StateChange) []StateChange {
	length := func(i int) time.Duration { return history[i+1].From.Sub(history[i].From) }
	shortest := 0
	for i := 1; i < len(history)-1; i++ {
		if history[i-1].Calm() && history[i].Calm() && (shortest == 0 || length(i) < length(shortest)) {
			shortest = i
		}
	}
	history = slices.Delete(history, shortest, shortest+1)
	return slices.CompactFunc(history, func(a, b StateChange) bool { return a.State == b.State })
}

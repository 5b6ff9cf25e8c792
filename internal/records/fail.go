package records

import (
	"slices"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// streakLimit is how many different tasks may fail in a row before the agent is the likelier fault.
const streakLimit = 3

// Fail ends the owner's claim and applies the cooldowns that the failure calls for.
func (tx *Tx) Fail(t *Task, a *Agent, end Ending, causes []Cause) {
	end.ByOwner = true
	end.Free = end.Free || len(causes) > 0
	for _, cause := range causes {
		l, _ := ladderOf(cause.Reason)
		end.Free = end.Free && l.free
		// An agent with no pool to fall back on, or that uses a model although
		// it is cooling, would take the task again at once, at no cost, for ever.
		_, ignored := a.cooldown(cause.Model, tx.Now)
		model := tx.Cool(a, cause).Model
		if end.Free && model != "" && (ignored || !slices.Contains(tx.Policy.Agent(a.Name).AllModels(), model)) {
			end.Delay = max(end.Delay, RetryDelay(1))
		}
	}
	if len(causes) == 0 && end.Outcome == Errored && !end.Permanent && end.Delay == 0 && !slices.Contains(a.FailedTasks, t.ID) {
		if a.FailedTasks = append(slices.Clone(a.FailedTasks), t.ID); len(a.FailedTasks) >= streakLimit {
			a.FailedTasks = nil
			tx.Cool(a, Cause{Reason: fleet.ReasonAgentError})
		}
	}
	if end.Outcome == TimedOut {
		tx.ReleaseWithEvent(t, end, fleet.CodeTaskTimeout)
	} else {
		tx.Release(t, end)
	}
	tx.SaveAgent(a)
	tx.StampFunctional(a.Name)
}

package records

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Failure is an attempt that its agent ended with an error. No event tells of those. The json tags are the stored format.
type Failure struct {
	Task  string    `json:"task"`
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}

const maxFailures = 10

// Fail ends the owner's claim and applies the cooldowns that the failure calls for. on is the claim's instance.
func (tx *Tx) Fail(t *Task, a *Agent, on *Instance, end Ending, causes []Cause) {
	end.ByOwner = true
	if t.halted() { // whatever the owner makes of it, the failure is lubdub's own doing
		end, causes = tx.unlessHalted(t, end), nil
	}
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
	if len(causes) == 0 && end.Outcome == Errored && !end.Permanent && end.Delay == 0 {
		tx.noteFailure(a, t.ID, on)
	}
	if end.Outcome == Errored {
		failure := Failure{t.ID, tx.Now, limits.Ends(validText(end.Why), shortTraceText)}
		a.LatestFailures = append(slices.Clone(a.LatestFailures[max(len(a.LatestFailures)+1-maxFailures, 0):]), failure)
	}
	switch end.Outcome {
	case TimedOut:
		tx.ReleaseWithEvent(t, end, fleet.CodeTaskTimeout)
	case Hung, Looped:
		tx.ReleaseWithEvent(t, end, fleet.CodeTaskStuck)
	default:
		tx.Release(t, end)
	}
	tx.SaveAgent(a)
	tx.StampFunctional(a.Name)
}

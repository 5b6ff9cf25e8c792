package records

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Brake is what has been done to halt an agent. The json tags are the stored format.
//
// A brake aborts the agent's turns and keeps it from claiming. Unlike a mode or a cooldown it moves no role,
// which would only hand a runaway on. A spent budget brakes too, but follows from the counts: see [View.Braked].
type Brake struct {
	// Stopped is an operator's doing, and lasts until one resumes the agent.
	Stopped bool `json:"stopped,omitzero"`
	// Why and Until are lubdub's own.
	Why   string    `json:"why,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

const stoppedByOperator = "an operator has stopped the agent"

// Reason says why the brake is on, or "".
func (b Brake) Reason(now time.Time) string {
	switch {
	case b.Stopped:
		return stoppedByOperator
	case b.Until.After(now):
		return b.Why
	}
	return ""
}

// Braked says why an agent must not call a model or claim, or "". extra are its process's own limits.
func (v View) Braked(a *Agent, fleetSpent spend.Totals, extra []spend.Limit) string {
	if why := a.Brake.Reason(v.Now); why != "" {
		return why
	}
	if worst, found := spend.Worst(append(v.Gauges(a, extra), v.fleetGauges(fleetSpent)...)); found && worst.Full() {
		return worst.String()
	}
	return ""
}

// Brake halts an agent for the next rung of the ladder of agent_error, unless it is halted so already. The caller saves it.
func (tx *Tx) Brake(a *Agent, why string) {
	if a.Brake.Until.After(tx.Now) {
		return
	}
	l, _ := ladderOf(fleet.ReasonAgentError)
	length := l.length(a.Ladders[l.reason])
	a.Ladders, a.Brake.Why, a.Brake.Until = with(a.Ladders, l.reason, a.Ladders[l.reason]+1), why, tx.Now.Add(length)
	tx.Redispatch()
	tx.Record(fleet.CodeCooldown, fleet.Info, a.Name, fleet.Action, fmt.Sprintf(
		"the agent is braked for %s: %s. To end that: lubdub cooldown clear %s", human.Rough(length), why, human.Quote(a.Name)))
}

// Stop puts an operator's brake on, and hands back those of the held tasks that are the agent's. The caller saves the agent.
func (tx *Tx) Stop(a *Agent, held []Task) {
	for _, task := range held {
		if task.ClaimedBy == a.Name && !task.IsRun && task.ClaimedHere() {
			tx.ReleaseWithEvent(&task, Ending{Outcome: Returned, Why: stoppedByOperator}, fleet.CodeOperator)
		}
	}
	tx.setStopped(a, true, "it was stopped")
}

// Resume takes an operator's brake off. The caller saves the agent.
func (tx *Tx) Resume(a *Agent) { tx.setStopped(a, false, "it was resumed after a stop") }

func (tx *Tx) setStopped(a *Agent, stopped bool, detail string) {
	if a.Brake.Stopped != stopped {
		a.Brake.Stopped = stopped
		tx.Redispatch()
		tx.Record(fleet.CodeOperator, fleet.Info, a.Name, fleet.Action, detail)
	}
}

// Halt says that a brake or a budget has cut a claim's work short. The json tags are the stored format.
//
// It decides how the claim ends, short of a completion. So the outcome does not depend on whether the
// owner takes the abort for an error, hands the task back, or crashes on it.
type Halt struct {
	Token int64  `json:"token"`
	Why   string `json:"why"`
	// ForGood means that the budget of the task or of its turn is spent, and another attempt would spend it again.
	ForGood bool `json:"for_good,omitzero"`
}

// Halt notes why a claim's work was cut short, unless the claim has ended.
func (tx *Tx) Halt(t *Task, halt Halt) {
	if t.HeldWith(halt.Token) && (!t.halted() || halt.ForGood && !t.Halt.ForGood) {
		t.Halt = halt
		tx.Save(t, &t.Token)
	}
}

func (t *Task) halted() bool { return t.Halt.Why != "" && t.Halt.Token == t.Token }

// unlessHalted returns how a claim really ends.
func (tx *Tx) unlessHalted(t *Task, end Ending) Ending {
	tx.Guard(t, &t.Halt)
	switch {
	case !t.halted():
		return end
	case t.Halt.ForGood:
		return Ending{Outcome: Errored, Why: t.Halt.Why, Permanent: true, ByOwner: end.ByOwner}
	}
	end = Ending{Outcome: Returned, Why: t.Halt.Why, ByOwner: end.ByOwner}
	if t.Bounces > 0 { // the brake may be a sub-agent's, and then the owner claims the task again at once
		end.Delay = RetryDelay(t.Bounces)
	}
	return end
}

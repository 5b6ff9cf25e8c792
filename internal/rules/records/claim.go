package records

import (
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Claim is an agent's request for a task.
type Claim struct {
	ID       string
	Agent    string
	Instance string
	Expect   time.Duration
}

// changes returns what a claim writes to its task, besides the token and the id.
func (c Claim) changes() (set driver.Props, stamp []string) {
	t, tx := &Task{}, NewTx(View{})
	tx.set(t, &t.Status, driver.InProgress)
	tx.set(t, &t.ClaimedBy, c.Agent)
	tx.set(t, &t.Claimant, c.Agent)
	tx.set(t, &t.Instance, nonZero(c.Instance))
	tx.set(t, &t.StandingSeconds, nonZero(c.Expect.Seconds()))
	tx.unset(t, &t.Rank, &t.NotBefore, &t.Avoids, &t.DeclaredSeconds, &t.Doing, &t.WaitingFor, &t.OwnerWaitedAt,
		&t.TurnAllowanceSeconds, &t.TurnWaitedAt, &t.LegacyExpectSeconds)
	tx.stamp(t, &t.ClaimedAt, &t.StepStartedAt, &t.ClaimStamp, &t.ActiveAt)
	return tx.changeTo(t).Set, tx.changeTo(t).Stamp
}

func nonZero[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

// TakeChosen claims a task that Take passes over: one that runs alone, or one whose last attempt is reserved.
func (tx *Tx) TakeChosen(t *Task, c Claim) {
	tx.GuardTask(t)
	set, stamp := c.changes()
	change := tx.changeTo(t)
	maps.Copy(change.Set, set)
	change.Set[driver.Token], change.Set[driver.ClaimID] = t.Token+1, c.ID
	change.Stamp, change.LinkTo = stamp, c.Agent
	tx.StampFunctional(c.Agent)
	tx.Put(&Queue{Name: t.Queue, TakenAt: tx.Now})
	tx.Guard(&tx.Dispatch, &tx.Dispatch.Revision)
	tx.Redispatch() // the instance's other claimers must not take what they decided on before
	if !tx.Dispatch.Exists() {
		tx.changeTo(&tx.Dispatch).Expect = driver.New
	}
}

// Complete finishes a task in one write, if it still stands as it was read.
// The success resets the agent's ladders, and those of the model that it used:
// of every model, if it names none. agent is the owner as last known: if that is
// out of date in what matters, the write conflicts. With a model, it has to be freshly read.
func (tx *Tx) Complete(t *Task, result, model string, agent Agent) {
	tx.GuardTask(t)
	tx.set(t, &t.Status, string(fleet.Completed))
	tx.set(t, &t.Results, validText(result))
	tx.unset(t, &t.ErrorMessage, &t.Solo, &t.ReassignedFrom)
	tx.stamp(t, &t.CompletedAt, &t.EndedAt)
	tx.changeTo(t).Unlink = true
	tx.notifyDelegator(t, "task_completed", "was completed by "+t.ClaimedBy)

	owner := &Agent{Name: t.ClaimedBy}
	if model == "" {
		tx.unset(owner, &owner.ModelLadders)
	} else if agent.ModelLadders[model] != nil {
		agent.ModelLadders = without(agent.ModelLadders, model)
		tx.Save(&agent)
	}
	if t.Instance != "" {
		agent.Name = t.ClaimedBy
		tx.endStreak(&agent, t.Instance)
	}
	tx.unset(owner, &owner.Ladders, &owner.FailedTasks, &owner.CrashedAt)
	tx.asOwner(t)
	tx.noteSuccess(t.ClaimedBy)
}

// CompletedWith reports whether the holder of token has already completed the task with this result.
func (t *Task) CompletedWith(token int64, result string) bool {
	here := t.EndedAt.Equal(t.CompletedAt) && !t.EndedAt.IsZero() // another program leaves EndedAt alone
	return here && t.Status == fleet.Completed && t.Token == token && t.ClaimedHere() && t.Results == validText(result)
}

// Take returns the driver's call that claims the first ready task of the queues.
func (c Claim) Take(view View, queues []string) driver.Take {
	take := driver.Take{Agent: c.Agent, Queues: queues, ClaimID: c.ID, Revision: view.Dispatch.Revision}
	take.Set, take.Stamp = c.changes()
	return take
}

// TaskOf decodes the task that a Take returned.
func TaskOf(taken driver.Taken) (task Task) {
	decode(&task, taken.Task)
	return task
}

// asOwner adds what every write of a task's owner carries.
func (tx *Tx) asOwner(t *Task) {
	tx.StampFunctional(t.ClaimedBy)
	if t.OutputToken == t.Token {
		maps.Copy(tx.changeTo(t).Set, changedProps(t)) // what NoteOutput changed
	}
}

// Applied brings t up to date with a Tx that was committed at now, so that it need not be read again.
func (tx *Tx) Applied(t *Task, now time.Time) {
	props, change := maps.Clone(t.raw), tx.changeTo(t)
	maps.Copy(props, change.Set)
	for _, name := range change.Stamp {
		props[name] = now
	}
	pick(t, t.ID, []driver.Record{{Key: t.ID, Props: props}})
}

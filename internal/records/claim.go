package records

import (
	"context"
	"maps"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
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
	set = driver.Props{
		driver.Status: driver.InProgress, ClaimedByProp: c.Agent, "lubdub_claimant": c.Agent,
		InstanceProp: nonZero(c.Instance), "lubdub_expect_seconds": nonZero(c.Expect.Seconds()),
		driver.Rank: nil,
	}
	return set, []string{"claimed_at", "step_started_at", "lubdub_claim_stamp", ActiveAtProp, "lubdub_expect_from"}
}

func nonZero[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

// Take claims the first ready task of the queues, if view still says who may claim what.
func (s Store) Take(ctx context.Context, view View, queues []string, c Claim) (Task, driver.Outcome, error) {
	take := driver.Take{
		Agent: c.Agent, Queues: queues, ClaimID: c.ID,
		Revision: view.Dispatch.Revision, Deadline: view.Now.Add(CallTimeout),
	}
	take.Set, take.Stamp = c.changes()
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	taken, err := s.handle.Store().Take(ctx, take)
	var task Task
	decode(&task, taken.Task)
	return task, taken.Outcome, err
}

// TakeAlone claims a task that has to run alone. The new revision keeps the
// instance's other claimers from taking anything that they decided on before.
func (tx *Tx) TakeAlone(t *Task, c Claim) {
	tx.GuardTask(t)
	set, stamp := c.changes()
	change := tx.changeTo(t)
	maps.Copy(change.Set, set)
	change.Set[driver.Token], change.Set[driver.ClaimID] = t.Token+1, c.ID
	change.Stamp, change.LinkTo = stamp, c.Agent
	tx.StampFunctional(c.Agent)
	tx.Put(&Queue{Name: t.Queue, TakenAt: tx.Now})
	tx.Guard(&tx.Dispatch, driver.Revision)
	tx.Redispatch()
	if !tx.Dispatch.Exists() {
		tx.changeTo(&tx.Dispatch).Expect = driver.New
	}
}

// Report is what an owner says of its progress. Empty fields change nothing.
type Report struct {
	Step       string
	Checkpoint string
	Expect     time.Duration
}

// Progress records a report in one write, if t still stands as it was read, and brings t up to date.
func (s Store) Progress(ctx context.Context, t *Task, report Report) error {
	set, stamp := driver.Props{"lubdub_reports": t.Reports + 1}, []string{ActiveAtProp}
	for name, text := range map[string]string{"step": report.Step, "checkpoint": report.Checkpoint} {
		if text = validText(text); text != "" && text != t.raw[name] {
			set[name] = text
		}
	}
	if len(set) > 1 { // only a new step or checkpoint is an advance
		stamp = append(stamp, "step_started_at")
	}
	if report.Expect > 0 {
		set["lubdub_expect_seconds"], stamp = report.Expect.Seconds(), append(stamp, "lubdub_expect_from")
	}
	tx := NewTx(View{})
	tx.GuardTask(t, "lubdub_reports")
	change := tx.changeTo(t)
	change.Set, change.Stamp = set, stamp
	return s.commitAsOwner(ctx, tx, t)
}

// Complete finishes a task in one write, if it still stands as it was read.
// The success resets the agent's ladders, and those of the model that it used:
// of every model, if it names none. With a model, agent is the agent as read.
func (s Store) Complete(ctx context.Context, t *Task, result, model string, agent *Agent) error {
	tx := NewTx(View{})
	tx.GuardTask(t)
	change := tx.changeTo(t)
	change.Set = driver.Props{
		driver.Status: string(fleet.Completed), "results": validText(result), "error_message": nil,
		driver.Solo: nil, driver.ReassignedFrom: nil,
	}
	change.Stamp, change.Unlink = []string{"completed_at", driver.EndedAt}, true

	reset := driver.Props{"lubdub_ladders": nil, "lubdub_failed_tasks": nil, "lubdub_crashed_at": nil}
	if model == "" {
		reset["lubdub_model_ladders"] = nil
	} else if agent.ModelLadders[model] != nil {
		agent.ModelLadders = maps.Clone(agent.ModelLadders)
		delete(agent.ModelLadders, model)
		tx.Save(agent)
	}
	maps.Copy(tx.change(driver.Agent, t.ClaimedBy).Set, reset)
	return s.commitAsOwner(ctx, tx, t)
}

// CompletedWith reports whether the holder of token has already completed the task with this result.
func (t *Task) CompletedWith(token int64, result string) bool {
	here := t.EndedAt.Equal(t.CompletedAt) && !t.EndedAt.IsZero() // another program leaves EndedAt alone
	return here && t.Status == fleet.Completed && t.Token == token && t.ClaimedHere() && t.Results == validText(result)
}

// commitAsOwner needs no deadline: the owner's word is good for as long as its token is.
func (s Store) commitAsOwner(ctx context.Context, tx *Tx, t *Task) error {
	tx.StampFunctional(t.ClaimedBy)
	now, err := s.commit(ctx, driver.Commit{Changes: tx.changes})
	if err != nil {
		return err
	}
	props, change := maps.Clone(t.raw), tx.changeTo(t)
	maps.Copy(props, change.Set)
	for _, name := range change.Stamp {
		props[name] = now
	}
	pick(t, t.ID, []driver.Record{{Key: t.ID, Props: props}})
	return nil
}

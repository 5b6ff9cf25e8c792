package host

import (
	"cmp"
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// claim is what a host remembers of a held task, so that its owner's next write needs no read.
type claim struct {
	record records.Task
	// owner is the agent as read before the claim, or nil. It is shared with other claims.
	owner *records.Agent
	model string
}

// keep remembers a claim. Of a large task it keeps only whose it is.
func (v *Verbs) keep(c *claim) {
	const large = 64 << 10
	if task := c.record; len(task.Description)+len(task.Checkpoint) > large {
		whose := fleet.Task{ID: task.ID, Token: task.Token, ClaimedBy: task.ClaimedBy}
		c = &claim{record: records.Task{Task: whose, ClaimID: task.ClaimID}}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	remember(v.claims, c.record.ID, c)
}

// recall returns a copy of a claim. Unless known, its record has to be read.
func (v *Verbs) recall(id string, owner agentapi.Owner) (_ *claim, known bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c := v.claims[id]
	if c == nil || !ofSerial(&c.record, id, owner.Serial).HeldWith(owner.Token) {
		return &claim{}, false
	}
	return new(*c), true
}

func (v *Verbs) forget(id string, token int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if c := v.claims[id]; c != nil && c.record.Token == token {
		delete(v.claims, id)
	}
}

// Held lists, from memory, the claims that an agent has made here and not ended. One may since have been lost.
func (v *Verbs) Held(agent string) (held []activity.HeldClaim) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for id, c := range v.claims {
		if c.record.ClaimedBy == agent {
			held = append(held, activity.HeldClaim{Task: id, Token: c.record.Token})
		}
	}
	return held
}

// HasWorker reports whether any agent has asked for a task here.
func (v *Verbs) HasWorker() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return len(v.claimers) > 0
}

// ClaimState implements [agentapi.API].
func (v *Verbs) ClaimState(ctx context.Context, id string, r agentapi.ClaimStateRequest) (state agentapi.ClaimState, _ error) {
	if err := limits.Name("task id", id); err != nil {
		return state, err
	}
	held := activity.HeldClaim{Task: id, Token: r.Token}
	if r.Wait > 0 {
		batch := activity.Batch{Claims: []activity.HeldClaim{held}, WaitSeconds: float64(r.Wait)}
		if _, err := v.awaitLoss(ctx, batch); err != nil {
			return state, err
		}
		ctx = context.WithoutCancel(ctx) // its end only ends the wait
	}
	var found []records.Task
	part := records.BareTasks(&found, []string{id})
	if r.Whole {
		part = records.Some(&found, driver.Select{Keys: []string{id}})
	}
	view, err := v.store.Read(ctx, part)
	if err != nil || len(found) == 0 {
		return state, cmp.Or(err, records.NoSuchTask(id))
	}
	task := &found[0]
	state = agentapi.ClaimState{
		Serial: task.Order, Reports: task.Reports, Waiting: task.Work(view.Policy).Waiting, DeclaredAt: task.DeclaredAt,
		DeclaredLeft: agentapi.SecondsOf(max(task.DeclaredAt.Add(human.FromSeconds(task.DeclaredSeconds)).Sub(view.Now), 0)),
	}
	state.Lost = lossOf(held, task)
	if r.Whole {
		state.Task = new(task.Task)
		if v.serves == nil && task.HeldWith(r.Token) { // a Host keeps only its own, for Held
			v.keep(&claim{record: *task})
		}
	}
	return state, nil
}

// Report implements [agentapi.API] for claims alone. Turns need a [Host].
func (v *Verbs) Report(ctx context.Context, batch activity.Batch) (reply activity.Reply, err error) {
	if len(batch.Reports) > 0 {
		return reply, errs.Invalidf("turns are reported to a sidecar")
	}
	reply.Lost, err = v.awaitLoss(ctx, batch)
	return reply, err
}

// awaitLoss returns when one of a batch's claims is lost, its wait is over or ctx has ended.
func (v *Verbs) awaitLoss(ctx context.Context, batch activity.Batch) (lost []activity.LostClaim, _ error) {
	giveUp := time.Now().Add(min(human.FromSeconds(batch.WaitSeconds), agentapi.MaxWait))
	ids := make([]string, len(batch.Claims))
	for i, held := range batch.Claims {
		ids[i] = held.Task
	}
	for {
		var tasks []records.Task
		if _, err := v.store.Read(ctx, records.BareTasks(&tasks, ids)); err != nil {
			return nil, err
		}
		byID, states := map[string]*records.Task{}, map[string]wake.TaskState{}
		for i := range tasks {
			byID[tasks[i].ID], states[tasks[i].ID] = &tasks[i], storeio.StateOf(&tasks[i].Task)
		}
		for _, held := range batch.Claims {
			if loss := lossOf(held, byID[held.Task]); loss != nil {
				lost = append(lost, *loss)
				v.forget(held.Task, held.Token)
			}
		}
		if len(lost) > 0 || !time.Now().Before(giveUp) {
			return lost, nil
		}
		if v.store.Await(ctx, wake.Want{Tasks: states, Every: timing.Interval}, time.Until(giveUp)); ctx.Err() != nil {
			return nil, nil //nolint:nilerr // the end of ctx only cuts the wait short
		}
	}
}

// lossOf says how a claim was lost, given its task as read. It is nil if the claim holds.
func lossOf(held activity.HeldClaim, found *records.Task) *activity.LostClaim {
	task := ofSerial(found, held.Task, held.Serial)
	if task.HeldWith(held.Token) {
		return nil
	}
	why := task.LostWith(held.Token)
	return &activity.LostClaim{HeldClaim: held, Reason: why.Error(), Cancelled: task.Status == fleet.Cancelled}
}

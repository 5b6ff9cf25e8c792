package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// dequeue is one try for a task, under the request's claim id: a read and a take or, while the agent is busy, only the take.
func (a *claimer) dequeue(ctx context.Context, request *claimRequest) (taken *claim, err error) {
	if recent := a.busyState.Load(); recent != nil && recent.reusable() && !request.mayRepeat() {
		taken, err = a.takeFirst(ctx, recent, request)
		// Only a new read files the tasks that have fallen due, so only it can say that there is none.
		if !errors.Is(err, driver.ErrConflict) && !errors.Is(err, fleet.ErrNoTask) {
			return taken, err
		}
	}
	err = a.store.UntilSettled(ctx, func() error {
		state, err := a.prepareQueues(ctx, request)
		if err == nil {
			taken, err = a.claimFrom(ctx, state, request)
		}
		return err
	})
	return taken, err
}

// prepareQueues registers the agent and files the tasks that are due, as far as needed, and returns the state after that.
func (a *claimer) prepareQueues(ctx context.Context, request *claimRequest) (*queueState, error) {
	state, err := a.readQueues(ctx, request)
	if err != nil || len(state.replayed) > 0 {
		return state, err
	}
	if !state.agent.Exists() {
		if err := a.store.Touch(ctx, a.name); err != nil {
			return nil, err
		}
		return a.prepareQueues(ctx, request)
	}
	changed, err := a.store.Ready(ctx, state.View, state.due)
	if err != nil || !changed {
		return state, err
	}
	return a.readQueues(ctx, request)
}

// claimFrom acts on a fresh state. It fails with driver.ErrConflict if that has changed meanwhile.
func (a *claimer) claimFrom(ctx context.Context, state *queueState, request *claimRequest) (*claim, error) {
	if len(state.replayed) > 0 {
		return a.claimOn(state, state.replayed[0])
	}
	if request.NeedsInstance && state.instance == "" {
		return nil, agentapi.ErrInstanceEnded
	}
	if err := a.clearHang(ctx, state); err != nil {
		return nil, err
	}
	if refusal := state.refusal(a.tier); refusal != nil {
		return nil, a.idle(ctx, state, refusal)
	}
	reserved, err := a.reservedToTake(ctx, state)
	switch head, known := state.first(); {
	case err != nil:
		return nil, err
	case reserved != nil:
		return a.takeChosen(ctx, state, reserved, request)
	case known && head == nil:
		return nil, a.idle(ctx, state, fleet.ErrNoTask)
	case known && head.Solo:
		return a.takeAlone(ctx, state, head, request)
	default:
		return a.takeFirst(ctx, state, request)
	}
}

// reservedToTake returns the first reserved task that this process may have, or nil.
func (a *claimer) reservedToTake(ctx context.Context, state *queueState) (*records.Task, error) {
	leftToOthers := map[string]bool{} // tasks of one queue that the same instances have tried get the same answer
	for _, task := range state.reservedFirst() {
		like := fmt.Sprint(task.Queue, task.TriedBy, task.Standbys(state.Policy))
		if leftToOthers[like] {
			continue
		}
		asStandby := !slices.Contains(state.queues, task.Queue)
		if may, err := a.store.MayTakeReserved(ctx, &task, a.name, state.instance, asStandby); may || err != nil {
			return &task, err
		}
		leftToOthers[like] = true
	}
	return nil, nil
}

// clearHang clears the mark of an instance that lost work as hung. Its agent's heartbeat cannot, as replicas share that.
func (a *claimer) clearHang(ctx context.Context, state *queueState) error {
	tx := records.NewTx(state.View)
	own := state.ownInstance()
	if !own.HungAt.IsZero() || !own.LostAt.IsZero() {
		tx.Recover(state.instance)
	}
	return a.store.Commit(ctx, tx)
}

// idle counts a poll that found nothing as a heartbeat, and returns why it found nothing.
func (a *claimer) idle(ctx context.Context, state *queueState, why error) error {
	if !errors.Is(why, fleet.ErrNoTask) || !state.stampDue() {
		return why
	}
	tx := records.NewTx(state.View)
	tx.StampFunctional(a.name)
	return cmp.Or(a.store.Commit(ctx, tx), why)
}

// takeFirst leaves the choice to the store, which takes whichever task is first by then.
func (a *claimer) takeFirst(ctx context.Context, state *queueState, request *claimRequest) (*claim, error) {
	task, outcome, err := a.store.Take(ctx, state.View, state.queues, state.claim(request))
	if err == nil && outcome == driver.Took {
		a.busyState.Store(state)
		return a.claimOn(state, task)
	}
	a.busyState.Store(nil)
	if outcome == driver.Empty {
		return nil, cmp.Or(err, fleet.ErrNoTask)
	}
	return nil, cmp.Or(err, driver.ErrConflict)
}

// takeAlone takes a task that was held in a crash, once this process holds no other.
// Until then it takes nothing else, or it would never be free.
func (a *claimer) takeAlone(ctx context.Context, state *queueState, task *records.Task, request *claimRequest) (*claim, error) {
	var held []records.Task
	if state.instance != "" {
		if _, err := a.store.Read(ctx, records.HeldTasks(&held, driver.Is(records.InstanceProp, state.instance))); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(held, func(t records.Task) bool { return !t.IsRun }) {
		return nil, a.idle(ctx, state, noTask("the next task was held in a crash, and waits until it can run alone"))
	}
	return a.takeChosen(ctx, state, task, request)
}

// takeChosen takes one task that the store would not choose.
func (a *claimer) takeChosen(ctx context.Context, state *queueState, task *records.Task, request *claimRequest) (*claim, error) {
	tx := records.NewTx(state.View)
	tx.TakeChosen(task, state.claim(request))
	if err := a.store.Commit(ctx, tx); err != nil {
		return nil, err
	}
	var taken records.Task
	if _, err := a.store.Read(ctx, records.One(&taken, task.ID)); err != nil {
		return nil, err
	}
	if taken.ClaimID != request.id {
		return nil, driver.ErrConflict
	}
	return a.claimOn(state, taken)
}

// claimOn returns the claim on a task that has the request's claim id.
func (a *claimer) claimOn(state *queueState, task records.Task) (*claim, error) {
	if task.ClaimedBy != a.name || !task.HeldWith(task.Token) {
		return nil, errs.New(fleet.ErrClaimLost, "claim lost: the claim id %s was already used, for task %s",
			task.ClaimID, task.ID).WithHint("Use a new id for each task.")
	}
	taken := &claim{record: task, owner: &state.agent}
	if a.tier != "" {
		taken.model, _ = pickModel(state.View, &state.agent, a.tier) // only a repeated claim can find none
	}
	return taken, nil
}

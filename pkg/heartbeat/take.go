package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/loop"
	"github.com/lubdub-go/lubdub/internal/random"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ClaimOption configures one call of [Agent.Claim].
type ClaimOption func(*claimRequest)

type claimRequest struct {
	id        string
	mayRepeat bool
	wait      time.Duration
}

// WithClaimID names the claim, so that repeating it after a lost reply, even
// from another process, returns the same task. Use a new id for each task.
func WithClaimID(id string) ClaimOption {
	return func(r *claimRequest) { r.id, r.mayRepeat = id, id != "" }
}

// WithWait polls for up to d before giving up with [fleet.ErrNoTask].
func WithWait(d time.Duration) ClaimOption { return func(r *claimRequest) { r.wait = d } }

// Claim takes the next task from the agent's own queue, the queues of the roles
// that it holds, and the pool: highest priority first, then oldest. It returns
// [fleet.ErrNoTask] if there is none, or the agent is not active, or it is
// cooling down. Either way it counts as a functional heartbeat.
//
// If the reply is lost, the next Claim on this Agent finds the same task.
func (a *Agent) Claim(ctx context.Context, options ...ClaimOption) (*Claim, error) {
	var request claimRequest
	for _, option := range options {
		option(&request)
	}
	if err := cmp.Or(a.invalid, limits.OptionalName("claim id", request.id)); err != nil {
		return nil, err
	}
	var claim *Claim
	var err error
	loop.Poll(ctx, request.wait, func() bool {
		claim, err = a.claimOnce(ctx, request)
		return !errors.Is(err, fleet.ErrNoTask)
	})
	return claim, err
}

// unanswered is a claim that may have landed, or may yet until a time.
type unanswered struct {
	id    string
	until time.Time
}

func (a *Agent) claimOnce(ctx context.Context, request claimRequest) (*Claim, error) {
	if request.id != "" {
		return a.claimAs(ctx, request)
	}
	open := unanswered{id: random.ID()}
	a.mu.Lock()
	if last := len(a.unanswered) - 1; last >= 0 {
		open, a.unanswered, request.mayRepeat = a.unanswered[last], a.unanswered[:last], true
	}
	a.mu.Unlock()

	request.id = open.id
	settled := time.Now().After(open.until)
	claim, err := a.claimAs(ctx, request)
	switch {
	case errors.Is(err, fleet.ErrClaimLost): // it landed, and has since ended
		return a.claimOnce(ctx, claimRequest{})
	case errors.Is(err, fleet.ErrUnavailable):
		open.until = time.Now().Add(records.CallTimeout)
	case err == nil || settled:
		return claim, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unanswered = append(a.unanswered, open)
	return nil, err
}

func (a *Agent) claimAs(ctx context.Context, request claimRequest) (claim *Claim, err error) {
	a.mu.Lock()
	l := a.busyLook
	a.mu.Unlock()
	if l != nil && !request.mayRepeat && l.servesAfter(time.Since(l.takenAt)) {
		claim, err = a.take(ctx, l, request)
		// Only a new look files the tasks that have fallen due, so only it can say that there is none.
		if !errors.Is(err, driver.ErrConflict) && !errors.Is(err, fleet.ErrNoTask) {
			return claim, err
		}
	}
	readied := false
	err = a.store.UntilSettled(ctx, func() error {
		l, err := a.look(ctx, request)
		if err != nil {
			return err
		}
		if len(l.replayed) > 0 {
			claim, err = a.claimOn(l, l.replayed[0])
			return err
		}
		if !l.agent.Exists() {
			return cmp.Or(a.store.Touch(ctx, a.name), driver.ErrConflict)
		}
		if !readied {
			readied = true
			if changed, err := a.store.Ready(ctx, l.View, l.due); changed || err != nil {
				return cmp.Or(err, driver.ErrConflict)
			}
		}
		claim, err = a.decide(ctx, l, request)
		return err
	})
	return claim, err
}

// decide acts on a fresh look. It returns driver.ErrConflict to ask for another.
func (a *Agent) decide(ctx context.Context, l *look, request claimRequest) (*Claim, error) {
	if _, refusal := l.admit(a.tier); refusal != nil {
		return nil, a.idle(ctx, l, refusal)
	}
	switch head, known := l.first(); {
	case known && head == nil:
		return nil, a.idle(ctx, l, fleet.ErrNoTask)
	case known && head.Solo:
		return a.takeAlone(ctx, l, head, request)
	default:
		return a.take(ctx, l, request)
	}
}

// idle counts a poll that found nothing as a heartbeat, and returns why it found nothing.
func (a *Agent) idle(ctx context.Context, l *look, why error) error {
	if !errors.Is(why, fleet.ErrNoTask) || !l.stampDue() {
		return why
	}
	tx := records.NewTx(l.View)
	tx.StampFunctional(a.name)
	return cmp.Or(a.store.Commit(ctx, tx), why)
}

func (a *Agent) take(ctx context.Context, l *look, request claimRequest) (*Claim, error) {
	task, outcome, err := a.store.Take(ctx, l.View, l.queues, l.claim(request.id, a.expect))
	a.mu.Lock()
	if a.busyLook = nil; outcome == driver.Took {
		a.busyLook = l
	}
	a.mu.Unlock()
	switch {
	case err != nil:
		return nil, err
	case outcome == driver.Took:
		return a.claimOn(l, task)
	case outcome == driver.Empty:
		return nil, fleet.ErrNoTask
	default:
		return nil, driver.ErrConflict
	}
}

// takeAlone takes a task that was held in a crash, once this process holds no other.
// Until then it takes nothing else, or it would never be free.
func (a *Agent) takeAlone(ctx context.Context, l *look, head *records.Task, request claimRequest) (*Claim, error) {
	if l.instance != "" {
		var company []records.Task
		if _, err := a.store.Read(ctx, records.HeldTasks(&company, driver.Is(records.InstanceProp, l.instance))); err != nil {
			return nil, err
		}
		if len(company) > 0 {
			return nil, a.idle(ctx, l, noTask("the next task was held in a crash, and waits until it can run alone"))
		}
	}
	tx := records.NewTx(l.View)
	tx.TakeAlone(head, l.claim(request.id, a.expect))
	if err := a.store.Commit(ctx, tx); err != nil {
		return nil, err
	}
	var taken records.Task
	if _, err := a.store.Read(ctx, records.One(&taken, head.ID)); err != nil {
		return nil, err
	}
	if taken.ClaimID != request.id {
		return nil, driver.ErrConflict
	}
	return a.claimOn(l, taken)
}

func (a *Agent) claimOn(l *look, task records.Task) (*Claim, error) {
	if task.ClaimedBy != a.name || !task.HeldWith(task.Token) {
		return nil, errs.New(fleet.ErrClaimLost, "claim lost: the claim id %s was already used, for task %s", task.ClaimID, task.ID).
			WithHint("Use a new id for each task.")
	}
	claim := newClaim(a.store, task, task.Token)
	if a.tier != "" {
		claim.Model, _ = pickModel(l.View, &l.agent, a.tier) // only a repeated claim can find none
	}
	return claim, nil
}

package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/secret"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Claim is an agent's hold on a task. Each of its methods presents the token,
// stamps the agent's functional heartbeat in the same write, and is safe to
// repeat. With a stale token it returns [fleet.ErrClaimLost] and changes nothing.
// The methods are safe for concurrent use.
type Claim struct {
	// Task is the task as it was when claimed, with the checkpoint of its last owner.
	fleet.Task
	// Model is the model that the work uses, if known. [WithTier] sets it, and so
	// may a handler. A failure that names no model cools this one, and a success
	// resets only its ladders instead of every model's.
	// Do not set it while another goroutine calls the claim's methods.
	Model string `json:"model,omitempty"`

	store storeio.Store
	id    string
	token int64
	order int64         // tells the task from a later one of its id, whose tokens start again
	turn  chan struct{} // guards record
	// record is the task as last read or written.
	record records.Task
	// owner is the agent as read before the claim, and nil for a resumed one. It is shared with other claims.
	owner *records.Agent
	// ending is true from when the owner asks to end the claim, unless that fails.
	ending, ended atomic.Bool
	output        atomic.Pointer[string]
	waits         waits
}

func newClaim(store storeio.Store, task records.Task, token int64) *Claim {
	return &Claim{
		Task: task.Task, store: store, id: task.ID, token: token, order: task.Order, turn: make(chan struct{}, 1), record: task,
	}
}

// own returns the task that was read under the claim's id, or a missing one if it is not the one that was claimed.
func (c *Claim) own(found *records.Task) *records.Task {
	if found == nil || found.Order != c.order {
		return &records.Task{Task: fleet.Task{ID: c.id}}
	}
	return found
}

// Resume returns the claim that a task's id and token stand for, so that a
// process other than the claimer can go on with it. A stale token shows when the claim is used.
func Resume(ctx context.Context, db *fleet.DB, taskID string, token int64) (*Claim, error) {
	if err := limits.Name("task id", taskID); err != nil {
		return nil, err
	}
	store := storeio.From(db)
	var task records.Task
	if _, err := store.Read(ctx, records.One(&task, taskID)); err != nil {
		return nil, err
	}
	if !task.Exists() {
		return nil, records.NoSuchTask(taskID)
	}
	return newClaim(store, task, token), nil
}

// SetOutput keeps the last 4 KiB of what the work has printed so far, for the task's history.
// It writes nothing: the text is stored with the claim's next report, or with its end.
// The environment's secrets are masked in it, as in a failure's error.
func (c *Claim) SetOutput(text string) {
	c.output.Store(new(limits.Tail(secret.Mask(text), limits.MaxOutput)))
}

// Complete finishes the task with a result of at most 1 MiB, in one write.
func (c *Claim) Complete(ctx context.Context, result string) error {
	if err := cmp.Or(limits.Text("result", result, limits.MaxText), limits.OptionalName("model", c.Model)); err != nil {
		return err
	}
	done := func() bool { return c.record.CompletedWith(c.token, result) }
	known := cmp.Or(c.owner, &records.Agent{})
	mustRead := c.Model != ""
	return c.end(ctx, done, func() error {
		agent := *known
		if mustRead {
			if _, err := c.store.Read(ctx, records.One(&agent, c.record.ClaimedBy)); err != nil {
				return err
			}
		}
		mustRead = true // if this conflicts, the agent may be why
		return c.store.Complete(ctx, &c.record, result, c.Model, agent)
	})
}

// Fail gives the task up because of cause. It uses an attempt, and the task is
// tried again after a delay, unless it was the last or a [Failure] says otherwise.
func (c *Claim) Fail(ctx context.Context, cause error) error {
	end, causes, err := readFailure(cause, c.Model)
	if err != nil {
		return err
	}
	return c.giveUp(ctx, end, causes)
}

// Release hands the task back unfinished, with its checkpoint. It uses no attempt.
func (c *Claim) Release(ctx context.Context) error {
	return c.giveUp(ctx, records.Ending{Outcome: records.Returned}, nil)
}

func (c *Claim) giveUp(ctx context.Context, end records.Ending, causes []records.Cause) error {
	return c.giveUpAs(ctx, causes, func(_ records.View, watch *records.Watch) records.Ending {
		end.Free = end.Outcome == records.TimedOut && watch.Gaps.Since(c.record.ClaimedAt)
		return end
	})
}

// stop hands the task back because its worker is stopping.
func (c *Claim) stop(ctx context.Context) error {
	return c.giveUpAs(ctx, nil, func(view records.View, watch *records.Watch) records.Ending {
		return view.AfterStop(&c.record, "its worker was stopped", watch)
	})
}

// endingRule says how a claim ends, given what the monitors have seen.
type endingRule func(records.View, *records.Watch) records.Ending

func (c *Claim) giveUpAs(ctx context.Context, causes []records.Cause, ending endingRule) error {
	done := func() bool { return c.record.EndedByOwner(c.token) }
	return c.end(ctx, done, func() error {
		var agent records.Agent
		var instance records.Instance
		var watch records.Watch
		view, err := c.store.Read(ctx, records.One(&agent, c.record.ClaimedBy),
			records.One(&instance, c.record.Instance), records.One(&watch, records.WatchKey))
		if err != nil {
			return err
		}
		task, tx := c.record, records.NewTx(view)
		tx.Fail(&task, &agent, &instance, ending(view, &watch), causes)
		return c.store.Commit(ctx, tx)
	})
}

// end is asOwner for the claim's last write.
func (c *Claim) end(ctx context.Context, done func() bool, write func() error) error {
	c.ending.Store(true)
	err := c.asOwner(ctx, done, write)
	if err == nil {
		c.ended.Store(true)
		c.store.NoteWork()
	}
	c.ending.Store(c.ended.Load())
	return err
}

// asOwner writes on the strength of what it last knew of the task, and reads
// only if that has changed. done recognises a write whose reply was lost.
func (c *Claim) asOwner(ctx context.Context, done func() bool, write func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return errs.New(fleet.ErrUnavailable, "stopped waiting for %s: %w", c.store, ctx.Err())
	}
	return c.store.UntilSettled(ctx, func() error {
		switch {
		case done():
			return nil
		case !c.record.HeldWith(c.token):
			return c.record.LostWith(c.token)
		}
		if output := c.output.Load(); output != nil {
			c.record.NoteOutput(*output)
		}
		err := write()
		if errors.Is(err, driver.ErrConflict) {
			_, failed := c.store.Read(ctx, records.One(&c.record, c.id))
			c.record = *c.own(&c.record)
			return cmp.Or(failed, err)
		}
		return err
	})
}

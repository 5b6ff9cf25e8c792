package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/refusal"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Progress implements [agentapi.API].
func (v *Verbs) Progress(ctx context.Context, id string, r agentapi.ProgressRequest) error {
	r = r.Masked()
	err := cmp.Or(
		limits.Text("step", r.Step, limits.MaxStep), limits.Text("text of Doing", r.Doing, limits.MaxStep),
		limits.Checkpoint(r.Checkpoint), r.Expect.Check("expected silence"), r.Standing.Check("expected silence"))
	if err != nil {
		return err
	}
	report := records.Report{
		Step: r.Step, Checkpoint: r.Checkpoint, Expect: r.Expect.Duration(), Doing: r.Doing, Standing: r.Standing.Duration(),
		WaitingFor: limits.Cut(r.WaitingFor, limits.MaxStep), Waited: r.Waited,
	}
	return v.asOwner(ctx, id, r.Owner, nil, func(c *claim) error { return v.store.Progress(ctx, &c.record, report) })
}

// Complete implements [agentapi.API].
func (v *Verbs) Complete(ctx context.Context, id string, r agentapi.CompleteRequest) error {
	r = r.Masked()
	if err := cmp.Or(limits.Text("result", r.Result, limits.MaxText), limits.OptionalName("model", r.Model)); err != nil {
		return err
	}
	done := func(task *records.Task) bool { return task.CompletedWith(r.Token, r.Result) }
	mustRead := r.Model != ""
	return v.asOwner(ctx, id, r.Owner, done, func(c *claim) error {
		agent := *cmp.Or(c.owner, &records.Agent{})
		if mustRead {
			if _, err := v.store.Read(ctx, records.One(&agent, c.record.ClaimedBy)); err != nil {
				return err
			}
		}
		mustRead = true // if this conflicts, the agent may be why
		return v.store.Complete(ctx, &c.record, r.Result, r.Model, agent)
	})
}

// Fail implements [agentapi.API].
func (v *Verbs) Fail(ctx context.Context, id string, r agentapi.FailRequest) error {
	r = r.Masked()
	end, causes, err := readFailure(r, time.Now())
	if err != nil {
		return err
	}
	return v.giveUp(ctx, id, r.Owner, causes, func(_ records.View, task *records.Task, watch *records.Watch) records.Ending {
		end.Free = r.TimedOut && watch.Gaps.Since(task.ClaimedAt)
		return end
	})
}

// readFailure turns a failure into the end of a claim and the cooldowns that it calls for.
func readFailure(r agentapi.FailRequest, now time.Time) (end records.Ending, causes []records.Cause, invalid error) {
	end = records.Ending{Outcome: records.Errored, Permanent: r.Permanent}
	invalid = cmp.Or(limits.OptionalName("model", r.Model), r.RetryAfter.Check("retry time"))
	switch {
	case r.TimedOut:
		end.Outcome, r.Error = records.TimedOut, cmp.Or(r.Error, fleet.ErrTimeout.Error())
	case r.Looped:
		end.Outcome = records.Looped
	case r.Reason == "" && len(r.Cooldowns) == 0:
		refused := refusal.Of(r.Status, r.Error, now)
		r.Reason, r.RetryAfter = refused.Reason, cmp.Or(r.RetryAfter, agentapi.SecondsOf(refused.RetryAfter))
	}
	end.Why = cmp.Or(r.Error, string(r.Reason), "failed")
	if r.Reason == "" {
		end.Delay = r.RetryAfter.Duration()
	} else {
		r.Cooldowns = append(slices.Clip(r.Cooldowns), agentapi.CauseRequest{Reason: r.Reason, RetryAfter: r.RetryAfter})
	}
	for _, c := range r.Cooldowns {
		cause := records.Cause{Reason: human.Tidy(c.Reason), Model: cmp.Or(c.Model, r.Model), RetryAfter: c.RetryAfter.Duration()}
		causes, invalid = append(causes, cause), cmp.Or(invalid, cause.Check(), c.RetryAfter.Check("retry time"))
	}
	return end, causes, invalid
}

// HandBack implements [agentapi.API].
func (v *Verbs) HandBack(ctx context.Context, id string, r agentapi.HandBackRequest) error {
	r = r.Masked()
	return v.giveUp(ctx, id, r.Owner, nil, func(view records.View, task *records.Task, watch *records.Watch) records.Ending {
		if r.Stopping {
			return view.AfterStop(task, "its worker was stopped", watch)
		}
		return records.Ending{Outcome: records.Returned, Delay: r.Delay.Duration()}
	})
}

// endingRule says how a claim ends, given what the monitors have seen.
type endingRule func(records.View, *records.Task, *records.Watch) records.Ending

func (v *Verbs) giveUp(ctx context.Context, id string, owner agentapi.Owner, causes []records.Cause, ending endingRule) error {
	done := func(task *records.Task) bool { return task.EndedByOwner(owner.Token) }
	return v.asOwner(ctx, id, owner, done, func(c *claim) error {
		var agent records.Agent
		var instance records.Instance
		var watch records.Watch
		// The task is read too: its turn may have shown life since, which no guard would notice.
		known := c.record
		var current []records.Task
		view, err := v.store.Read(ctx, records.BareTasks(&current, []string{id}), records.One(&agent, known.ClaimedBy),
			records.One(&instance, known.Instance), records.One(&watch, records.WatchKey))
		if err != nil {
			return err
		}
		judged := &known
		if len(current) > 0 {
			judged = &current[0]
		}
		tx := records.NewTx(view)
		tx.Fail(&known, &agent, &instance, ending(view, judged, &watch), causes)
		return v.store.Commit(ctx, tx)
	})
}

// asOwner writes on the strength of what it last knew of the task, and reads only if that has changed.
// A write that ends the claim comes with done, which recognises it after a lost reply.
func (v *Verbs) asOwner(
	ctx context.Context, id string, owner agentapi.Owner, done func(*records.Task) bool, write func(*claim) error,
) error {
	if err := limits.Name("task id", id); err != nil {
		return err
	}
	c, known := v.recall(id, owner)
	err := v.store.UntilSettled(ctx, func() error {
		if !known {
			if _, err := v.store.Read(ctx, records.One(&c.record, id)); err != nil {
				return err
			}
		}
		known = false
		switch task := ofSerial(&c.record, id, owner.Serial); {
		case !task.Exists() && owner.Serial == 0:
			return records.NoSuchTask(id)
		case done != nil && done(task):
			return nil
		case !task.HeldWith(owner.Token):
			return task.LostWith(owner.Token)
		}
		if err := v.admitClaim(&c.record); err != nil {
			return err
		}
		c.record.NoteOutput(owner.Output)
		return write(c)
	})
	switch {
	case err == nil && done == nil:
		v.keep(c)
	case err == nil:
		v.store.NoteWork()
		v.forget(id, owner.Token)
	case errors.Is(err, fleet.ErrClaimLost):
		v.forget(id, owner.Token)
	}
	return err
}

// admitClaim refuses another instance's claim. That of an agent which has left the roster is still this one's to end.
func (v *Verbs) admitClaim(task *records.Task) error {
	if v.serves == nil || task.Instance == v.instance {
		return nil
	}
	return v.admit(task.ClaimedBy, task.Instance)
}

// ofSerial returns a task as read, or a missing one if it is a later task of the same id.
func ofSerial(found *records.Task, id string, serial int64) *records.Task {
	if found == nil || serial != 0 && found.Order != serial {
		return &records.Task{Task: fleet.Task{ID: id}}
	}
	return found
}

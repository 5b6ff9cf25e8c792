package records

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Outcome is how a claim ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "success"
	Errored   Outcome = "error"
	Crashed   Outcome = "crash"
	Hung      Outcome = "hang"
	Looped    Outcome = "loop"
	TimedOut  Outcome = "timeout"
	Returned  Outcome = "returned" // handed back, through no fault of the task
)

// Ending describes the end of a claim.
type Ending struct {
	Outcome   Outcome
	Why       string
	Free      bool // it uses no attempt
	Permanent bool
	ByOwner   bool
	Delay     time.Duration // before the task is ready again, in place of an error's own
}

// RetryDelay is the wait after an error that used the nth attempt.
func RetryDelay(attempts int) time.Duration {
	const longest = 5 * time.Minute
	return min(time.Second<<min(attempts-1, 16), longest)
}

// Release ends a task's claim. The task goes back to its queue, with its
// checkpoint, or ends as failed. It returns what became of it, in words.
func (tx *Tx) Release(t *Task, end Ending) string {
	end = tx.unlessHalted(t, end)
	charged := !end.Free && end.Outcome != Returned
	if charged {
		t.useAttempt()
	}
	if end.ByOwner {
		tx.NoteAct(t.Instance) // nothing else of the claim is left to show it
	}
	tx.noteAttempt(t, end)
	tx.dropClaim(t)
	if end.Outcome != Returned {
		t.ErrorMessage, t.Solo = limits.Ends(end.Why, limits.MaxError), end.Outcome == Crashed
	}
	exhausted := charged && t.Attempts >= tx.Policy.MaxAttempts
	if exhausted || end.Permanent {
		tx.finish(t, fleet.Failed)
		tx.raiseFailed(t, end.Permanent)
		tx.notifyDelegator(t, "task_failed", "failed: "+t.ErrorMessage)
		return "it has failed for good"
	}

	if !charged {
		tx.noteBounce(t, end)
		tx.requeue(t, end.Delay, t.toAvoid(tx.Policy.MaxAttempts))
		return "it is back in its queue, with no attempt used"
	}
	if end.Outcome == Errored {
		end.Delay = cmp.Or(end.Delay, RetryDelay(t.Attempts))
	}
	tx.requeue(t, end.Delay, t.toAvoid(tx.Policy.MaxAttempts))
	return fmt.Sprintf("it is back in its queue, with %d of %d attempts used", t.Attempts, tx.Policy.MaxAttempts)
}

// requeue makes a task pending. With avoid, it is reserved for those who have not tried it.
func (tx *Tx) requeue(t *Task, delay time.Duration, avoid string) {
	t.Status, t.ReadyAt, t.Avoids = fleet.Pending, tx.Now.Add(delay), avoid
	t.ClaimedBy, t.ClaimedAt, t.StepStartedAt, t.CompletedAt = "", time.Time{}, time.Time{}, time.Time{}
	if t.Queue == "" && t.AssignedTo == "" {
		tx.saveTask(t) // another program's, which the next scan adopts if it is meant for agents
		return
	}
	if avoid != "" {
		delay = max(delay+time.Minute, reservedFor) // a long delay must not use up the others' turn
		tx.Redispatch()                             // a busy claimer takes only what is in the queue
	}
	tx.file(t, delay)
}

// bounceLimit is how often a task may be handed back with no new checkpoint before somebody is told.
const bounceLimit = 20

// Bouncing reports whether the task goes round without using attempts or getting further.
func (t *Task) Bouncing() bool {
	return t.Bounces >= bounceLimit && (t.Status == fleet.Pending || t.Status == fleet.InProgress)
}

func (tx *Tx) noteBounce(t *Task, end Ending) {
	t.Bounces++
	if t.Bounces == bounceLimit {
		tx.raiseFor(t, fleet.CodeTaskBouncing, fleet.Warning, fmt.Sprintf(
			"handed back %d times with no new checkpoint; the last ended with: %s. To end it: lubdub task cancel %s",
			t.Bounces, limits.Ends(cmp.Or(end.Why, "a hand-back"), 500), human.Quote(t.ID)))
	}
}

// dropClaim fences the present owner out.
func (tx *Tx) dropClaim(t *Task) {
	t.Token++
	t.ClaimID, t.Claimant, t.Instance, t.Doing, t.Reports = "", "", "", "", 0
	t.WaitingFor, t.StandingSeconds, t.DeclaredSeconds, t.TurnAllowanceSeconds, t.LegacyExpectSeconds = "", 0, 0, 0, 0
	for _, stamp := range []*time.Time{
		&t.ClaimStamp, &t.ActiveAt, &t.DeclaredAt, &t.OwnerWaitedAt, &t.TurnAllowedFrom, &t.TurnWaitedAt, &t.LegacyExpectFrom,
	} {
		*stamp = time.Time{}
	}
	tx.changeTo(t).Unlink = true
	if t.ClaimedBy != "" {
		tx.change(driver.Agent, t.ClaimedBy) // unlinking locks the agent, so it has to take its place in the order
	}
}

func (tx *Tx) finish(t *Task, status fleet.TaskStatus) {
	t.Status, t.CompletedAt, t.EndedAt = status, tx.Now, tx.Now
	t.Rank, t.NotBefore, t.Solo, t.ReassignedFrom, t.Avoids = nil, time.Time{}, false, "", ""
	if t.Own == nil {
		t.Own = false
	}
	tx.saveTask(t)
}

func (tx *Tx) raiseFailed(t *Task, permanent bool) {
	how := fmt.Sprintf("used all %s; the last ended with", human.Count(t.Attempts, "attempt"))
	if permanent {
		how = "failed for good, with"
	}
	tx.raiseFor(t, fleet.CodeTaskExhausted, fleet.Critical,
		fmt.Sprintf("%s: %s. To run it again: lubdub task retry %s", how, limits.Ends(t.ErrorMessage, 500), human.Quote(t.ID)))
}

// raiseFor needs no read of the problem: the guard on the task lets only one writer here.
func (tx *Tx) raiseFor(t *Task, code fleet.Code, severity fleet.Severity, detail string) {
	tx.Put(&Problem{Key: ProblemKey(code, t.ID), Problem: fleet.Problem{
		Code: code, Severity: severity, Subject: t.ID, Detail: detail, Since: tx.Now,
	}})
	tx.Record(code, severity, t.ID, fleet.Opened, detail)
}

// Retry gives a failed or cancelled task a fresh set of attempts. It keeps its checkpoint.
func (tx *Tx) Retry(t *Task) {
	t.Spent = spend.Spent{}
	t.Attempts, t.Bounces, t.TriedBy = 0, 0, nil
	tx.dropClaim(t)
	tx.requeue(t, 0, "")
}

// Cancel ends a task that is waiting, held or failed.
func (tx *Tx) Cancel(t *Task) {
	if t.Status == fleet.InProgress {
		tx.noteAttempt(t, Ending{Outcome: Returned, Why: "it was cancelled"})
	}
	if t.IsRun && t.Status == fleet.Failed { // only its status has told of the failure so far
		t.Ended, t.Traces = t.Attempted(), with(t.Traces, t.Token, Trace{Error: limits.Ends(t.ErrorMessage, maxTraceError)})
		t.Status, t.Token = fleet.Cancelled, t.Token+1
		tx.saveTask(t)
		return
	}
	tx.dropClaim(t)
	tx.finish(t, fleet.Cancelled)
}

// ReleaseWithEvent is Release for when somebody should hear of it. It returns the event's detail.
func (tx *Tx) ReleaseWithEvent(t *Task, end Ending, code fleet.Code) string {
	end = tx.unlessHalted(t, end)
	holder, severity := t.ClaimedBy, fleet.Critical
	if end.Outcome == Returned {
		severity = fleet.Info
	}
	detail := fmt.Sprintf("released from %s: %s; %s", cmp.Or(holder, "nobody"), end.Why, tx.Release(t, end))
	told := detail
	if end.Outcome != Returned && t.Status == fleet.Pending {
		told += ". It will be tried again, so it needs nothing"
	}
	tx.Record(code, severity, t.ID, fleet.Action, told)
	return detail
}

// Overran says in words that a claim or run went past its timeout.
func Overran(timeout time.Duration) string {
	return "it ran past its timeout of " + human.Duration(timeout)
}

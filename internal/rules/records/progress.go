package records

import (
	"cmp"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// Report is what an owner says of its progress. Empty fields change nothing, except Doing.
type Report struct {
	Step       string
	Checkpoint string
	Expect     time.Duration // declares one silence
	Doing      string
	Standing   time.Duration // replaces the silence that every report allows

	// WaitingFor begins or renews a wait. Such a report says nothing else. The waiter repeats it every RenewWaitEvery,
	// so a wait lapses when its waiter freezes or dies.
	WaitingFor string
	// Waited ends the wait, which counts as a new step but leaves a declared silence standing.
	Waited bool
}

// RenewWaitEvery is how often a waiter has to show that it is still there.
func RenewWaitEvery(agent policy.Agent) time.Duration { return agent.FunctionalThreshold / 3 }

// advances reports whether it has a step or a checkpoint that is new to t.
func (r Report) advances(t *Task) bool {
	return isNew(r.Step, t.Step) || isNew(r.Checkpoint, t.Checkpoint)
}

func isNew(reported, stored string) bool { return reported != "" && validText(reported) != stored }

// Progress records a report. It knows no time, so that a report needs no read.
func (tx *Tx) Progress(t *Task, report Report) {
	tx.GuardTask(t, &t.Reports)
	tx.set(t, &t.Reports, t.Reports+1)
	if report.WaitingFor != "" {
		tx.set(t, &t.WaitingFor, validText(report.WaitingFor))
		tx.stamp(t, &t.OwnerWaitedAt)
		return
	}
	defer tx.asOwner(t)
	tx.stamp(t, &t.ActiveAt)
	tx.set(t, &t.Doing, nonZero(validText(report.Doing)))
	if isNew(report.Step, t.Step) {
		tx.set(t, &t.Step, validText(report.Step))
	}
	if isNew(report.Checkpoint, t.Checkpoint) {
		tx.set(t, &t.Checkpoint, validText(report.Checkpoint))
		tx.unset(t, &t.Bounces)
	}
	if report.Waited {
		tx.unset(t, &t.WaitingFor, &t.OwnerWaitedAt)
	}
	if report.advances(t) || report.Waited {
		tx.stamp(t, &t.StepStartedAt)
	}
	if report.Standing > 0 {
		tx.set(t, &t.StandingSeconds, report.Standing.Seconds())
	}
	if report.advances(t) || report.Expect > 0 { // either ends the earlier declaration
		tx.set(t, &t.DeclaredSeconds, nonZero(report.Expect.Seconds()))
		tx.stamp(t, &t.DeclaredAt)
		tx.unset(t, &t.LegacyExpectFrom, &t.LegacyExpectSeconds)
	}
}

// Serve passes a turn's signs of life, its allowance and its wait on to the claim that it serves. work is in the
// store's time. The wait lapses unless Serve is called again within RenewWaitEvery.
func (tx *Tx) Serve(t *Task, work activity.Work) {
	t.ActiveAt, t.StepStartedAt = Latest(t.ActiveAt, work.AliveAt), Latest(t.StepStartedAt, work.StepAt)
	t.TurnAllowedFrom, t.TurnAllowanceSeconds, t.TurnWaitedAt = work.AllowedFrom, work.Allowance.Seconds(), time.Time{}
	if work.Waiting {
		t.TurnWaitedAt = tx.Now
	}
	tx.saveTask(t)
}

// longest gives work another allowance, if that ends later.
func longest(work activity.Work, from time.Time, seconds float64) activity.Work {
	if allowance := human.FromSeconds(seconds); allowance > 0 && from.Add(allowance).After(work.AllowedFrom.Add(work.Allowance)) {
		work.AllowedFrom, work.Allowance = from, allowance
	}
	return work
}

// Work returns a claim that lubdub made, or a direct run, as the clocks see it.
func (t *Task) Work(p *policy.Policy) activity.Work {
	work := t.OwnersWork(p)
	if t.IsRun {
		return work
	}
	return longest(t.withWait(work, t.TurnWaitedAt, p), t.TurnAllowedFrom, t.TurnAllowanceSeconds)
}

// OwnersWork is Work without what a turn has passed on.
func (t *Task) OwnersWork(p *policy.Policy) activity.Work {
	work := activity.Work{StepAt: cmp.Or(t.StepStartedAt, t.ClaimedAt), HasTimeout: t.Timeout(p) > 0}
	if t.IsRun {
		return work
	}
	work.AliveAt = t.ActiveAt
	if human.FromSeconds(t.LegacyExpectSeconds) >= human.MaxDuration { // how earlier releases stored a wait
		return t.withWait(work, t.ActiveAt, p)
	}
	work = longest(work, t.LegacyExpectFrom, t.LegacyExpectSeconds)
	work = longest(work, t.DeclaredAt, t.DeclaredSeconds)
	work = longest(work, t.ActiveAt, cmp.Or(t.StandingSeconds, p.Agents[t.ClaimedBy].Expect.Seconds()))
	return t.withWait(work, t.OwnerWaitedAt, p)
}

// withWait adds a wait whose waiter was last there at a time. If the work has gone on without it, the wait is over.
func (t *Task) withWait(work activity.Work, renewed time.Time, p *policy.Policy) activity.Work {
	if !renewed.IsZero() && t.ActiveAt.Sub(renewed) <= p.Agent(t.ClaimedBy).FunctionalThreshold {
		work.Waiting, work.WaitIsRenewed, work.AliveAt = true, true, Latest(work.AliveAt, renewed)
	}
	return work
}

// Does says what the owner is doing, in its own words. A wait comes first.
func (t *Task) Does(p *policy.Policy) string {
	if t.WaitingFor != "" && t.OwnersWork(p).Waiting {
		return "waiting for " + t.WaitingFor
	}
	return t.Doing
}

// OwnerSeenAt returns the last sign that the owner's process is there: a report, or the renewal of a wait.
func (t *Task) OwnerSeenAt() time.Time { return Latest(t.ActiveAt, t.OwnerWaitedAt) }

// GuardSilence requires that a claim has shown no life since it was read.
func (tx *Tx) GuardSilence(t *Task) { tx.GuardTask(t, &t.ActiveAt, &t.OwnerWaitedAt, &t.TurnWaitedAt) }

package records

import (
	"cmp"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
)

// Wait is the silence that a wait declares. A monitor that knows nothing of waits honours it too.
const Wait = human.MaxDuration

// Report is what an owner says of its progress. Empty fields change nothing, except Doing.
type Report struct {
	Step       string
	Checkpoint string
	Expect     time.Duration // declares one silence
	Doing      string
	Standing   time.Duration // replaces the silence that every report allows
	Waited     bool          // a wait has ended, which counts as a new step but leaves a later declaration standing
}

// Advances reports whether it has a step or a checkpoint that is new to t.
func (r Report) Advances(t *Task) bool {
	return isNew(r.Step, t.Step) || isNew(r.Checkpoint, t.Checkpoint)
}

func isNew(reported, stored string) bool { return reported != "" && validText(reported) != stored }

// Progress records a report. It knows no time, so that a report needs no read.
func (tx *Tx) Progress(t *Task, report Report) {
	defer tx.asOwner(t)
	tx.GuardTask(t, &t.Reports)
	tx.set(t, &t.Reports, t.Reports+1)
	tx.stamp(t, &t.ActiveAt)
	if isNew(report.Step, t.Step) {
		tx.set(t, &t.Step, validText(report.Step))
	}
	if isNew(report.Checkpoint, t.Checkpoint) {
		tx.set(t, &t.Checkpoint, validText(report.Checkpoint))
		tx.unset(t, &t.Bounces)
	}
	waiting := human.FromSeconds(t.DeclaredSeconds) >= Wait
	advanced := report.Advances(t) || report.Waited && waiting
	if !waiting || advanced || report.Expect > 0 { // a wait that stands keeps saying what it is for
		tx.set(t, &t.Doing, nonZero(validText(report.Doing)))
	}
	if advanced || report.Waited {
		tx.stamp(t, &t.StepStartedAt)
	}

	standing := cmp.Or(report.Standing, human.FromSeconds(t.StandingSeconds))
	tx.set(t, &t.StandingSeconds, nonZero(standing.Seconds()))
	if advanced || report.Expect > 0 { // either ends the earlier declaration
		tx.set(t, &t.DeclaredSeconds, nonZero(report.Expect.Seconds()))
		tx.stamp(t, &t.DeclaredAt)
	} else if t.ExpectFrom.Add(human.FromSeconds(t.ExpectSeconds)).After(t.ActiveAt.Add(standing)) {
		return
	}
	tx.set(t, &t.ExpectSeconds, nonZero(max(report.Expect, standing).Seconds()))
	tx.stamp(t, &t.ExpectFrom)
}

// Serve passes a turn's signs of life and its allowance on to the claim that it serves. work is in the store's time.
func (tx *Tx) Serve(t *Task, work activity.Work) {
	t.ActiveAt, t.StepStartedAt = Latest(t.ActiveAt, work.AliveAt), Latest(t.StepStartedAt, work.StepAt)
	if work.Waiting {
		work.AllowedFrom, work.Allowance = work.AliveAt, Wait
	}
	work = longest(work, t.DeclaredAt, human.FromSeconds(t.DeclaredSeconds))
	work = longest(work, t.ActiveAt, human.FromSeconds(t.StandingSeconds))
	t.ExpectFrom, t.ExpectSeconds = work.AllowedFrom, work.Allowance.Seconds()
	tx.saveTask(t)
}

// longest gives work another allowance, if that ends later.
func longest(work activity.Work, from time.Time, allowance time.Duration) activity.Work {
	if allowance > 0 && from.Add(allowance).After(work.AllowedFrom.Add(work.Allowance)) {
		work.AllowedFrom, work.Allowance = from, allowance
	}
	return work
}

// Work returns a claim that lubdub made, or a direct run, as the clocks see it.
func (t *Task) Work(p *policy.Policy) activity.Work {
	work := activity.Work{StepAt: cmp.Or(t.StepStartedAt, t.ClaimedAt), HasTimeout: t.Timeout(p) > 0}
	if t.IsRun {
		return work
	}
	work.AliveAt = t.ActiveAt
	declared := human.FromSeconds(t.ExpectSeconds)
	if work.Waiting = declared >= Wait; work.Waiting {
		return work
	}
	work = longest(work, t.ExpectFrom, declared)
	return longest(work, t.ActiveAt, cmp.Or(human.FromSeconds(t.StandingSeconds), p.Agents[t.ClaimedBy].Expect))
}

// OwnersWork is Work without the allowances that a turn has passed on.
func (t *Task) OwnersWork(p *policy.Policy) activity.Work {
	own := *t
	own.ExpectFrom, own.ExpectSeconds = t.DeclaredAt, t.DeclaredSeconds
	if t.DeclaredAt.IsZero() {
		own.ExpectSeconds = 0
	}
	return own.Work(p)
}

// Package activity says how work is doing. It is pure: reports and times go in, turns and verdicts come out.
//
// Work is a claim, a direct run or a turn. [Work.Judge] is the one rule for all
// three, whether a monitor applies it to the store or a process to its own memory.
package activity

import (
	"cmp"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Work is what the clocks see of a claim, a direct run or a turn.
type Work struct {
	// AliveAt is the last sign of life. It is zero for work that needs no reports.
	AliveAt time.Time `json:"alive_at,omitzero"`
	// Allowance is how long it may be silent from AllowedFrom on. The step clock allows as much, once.
	AllowedFrom time.Time     `json:"allowed_from,omitzero"`
	Allowance   time.Duration `json:"allowance_ns,omitzero"`
	// Waiting stops the silence clock, and leaves the step clock only its warning.
	Waiting bool `json:"waiting,omitzero"`
	// WaitIsRenewed means that the waiter moves AliveAt on for as long as it is there, so the silence clock runs on.
	WaitIsRenewed bool `json:"wait_is_renewed,omitzero"`
	// Unseen means that no sign of life could be seen, which leaves only the step clock.
	Unseen bool `json:"unseen,omitzero"`
	// Unanswered is a tool call that a proxy saw begin. It may wait for a person, so the clocks warn and end nothing.
	Unanswered bool `json:"unanswered,omitzero"`

	// StepAt is the last new step, checkpoint, or tool call that was no repeat.
	StepAt time.Time `json:"step_at,omitzero"`
	// HasTimeout leaves the end of a long step to the timeout.
	HasTimeout bool `json:"has_timeout,omitzero"`

	// Repeats counts the rounds in a row that brought nothing new. Polling does not count.
	Repeats        int       `json:"repeats,omitzero"`
	RepeatingSince time.Time `json:"repeating_since,omitzero"`
	// Repeated names what is repeated, such as "the same calls of bash".
	Repeated string `json:"repeated,omitzero"`
	// Used is what a turn has used since it began.
	Used fleet.Usage `json:"used,omitzero"`
}

// Loop says what is repeated, for how long and at what cost. It completes "it is …".
func (w Work) Loop(watch Stopwatch) string {
	return fmt.Sprintf("looping for %s: it has repeated %s %s with nothing new%s", human.Rough(watch.Since(w.RepeatingSince)),
		cmp.Or(w.Repeated, "the same calls"), human.Count(w.Repeats, "time"), spending(w.Used))
}

// Stopwatch measures time as far as it counts against work.
type Stopwatch interface {
	// Since leaves out the time in which nobody could tell: blind gaps, or a freeze of this process.
	Since(start time.Time) time.Duration
	// Past reports whether more than limit has counted since start, with no excuse.
	Past(start time.Time, limit time.Duration) bool
}

// At is the Stopwatch of one who has watched without a break until that time.
type At time.Time

// Since is the plain difference.
func (now At) Since(start time.Time) time.Duration { return time.Time(now).Sub(start) }

// Past treats the limit as exclusive.
func (now At) Past(start time.Time, limit time.Duration) bool { return now.Since(start) > limit }

// Verdict is how a piece of work is doing. The zero value is well.
type Verdict struct {
	Overdue bool // silent for longer than its allowance and the functional threshold
	Looping bool
	// Slow means that the step clock would warn, but for an allowance.
	Slow bool
	// Silence counts from the end of the allowance.
	Silence time.Duration
	// Warn and End say which clock calls for a warning, and for a release or an abort. They complete "it …".
	Warn, End string
	// Silent means that End comes from the silence clock, and Loop that it comes from repeats.
	Silent, Loop bool
}

// Stalled reports whether the work is overdue or looping.
func (v Verdict) Stalled() bool { return v.Overdue || v.Looping }

// Judge applies the clocks. agent is as [policy.Policy.Agent] gives it.
func (w Work) Judge(watch Stopwatch, p *policy.Policy, agent policy.Agent) Verdict {
	v := Verdict{
		Overdue: w.silentPast(watch, agent.FunctionalThreshold),
		Looping: w.repeatsPast(watch, agent.LoopWarn, agent.FunctionalThreshold),
		Slow:    !w.StepAt.IsZero() && watch.Past(w.StepAt, p.StepWarn),
		Silence: w.silence(watch),
	}
	silent := func(limit time.Duration) string {
		return fmt.Sprintf("has been silent for %s (limit %s)", human.Rough(v.Silence), human.Duration(limit))
	}
	switch {
	case w.silentPast(watch, p.StuckWarn):
		v.Warn = silent(p.StuckWarn)
	case w.stepPast(watch, p.StepWarn):
		v.Warn = "has made no new step for over " + human.Duration(p.StepWarn)
	}
	switch {
	case w.repeatsPast(watch, agent.LoopAbort, p.StuckWarn):
		v.End, v.Loop = "has been "+w.Loop(watch), true
	case w.Unanswered:
	case w.silentPast(watch, p.StuckDead):
		v.End, v.Silent = silent(p.StuckDead), true
	case !w.Waiting && !w.HasTimeout && w.stepPast(watch, p.StepRelease):
		v.End = "has made no new step for over " + human.Duration(p.StepRelease)
	}
	return v
}

// AllowedUntil returns when the silence clock starts to run.
func (w Work) AllowedUntil() time.Time {
	if end := w.AllowedFrom.Add(w.Allowance); w.Allowance > 0 && end.After(w.AliveAt) {
		return end
	}
	return w.AliveAt
}

func (w Work) silence(watch Stopwatch) time.Duration {
	if w.AliveAt.IsZero() || w.Unseen || w.Waiting && !w.WaitIsRenewed {
		return 0
	}
	silence := watch.Since(w.AliveAt)
	if w.Allowance > 0 {
		silence = min(silence, watch.Since(w.AllowedFrom)-w.Allowance)
	}
	return max(silence, 0)
}

func (w Work) silentPast(watch Stopwatch, limit time.Duration) bool {
	return w.silence(watch) > limit && watch.Past(w.AllowedUntil(), limit)
}

// stepPast allows for one silence, so that a long call is not a loop, but a loop cannot hide behind many.
func (w Work) stepPast(watch Stopwatch, limit time.Duration) bool {
	return !w.StepAt.IsZero() && watch.Past(w.StepAt, limit+w.Allowance)
}

// repeatsPast asks for time as well as a count, which spares an agent that presses one key 40 times.
func (w Work) repeatsPast(watch Stopwatch, repeats int, lasting time.Duration) bool {
	return w.Repeats > 0 && w.Repeats >= repeats && watch.Past(w.RepeatingSince, lasting)
}

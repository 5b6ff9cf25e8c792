package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// Job is one piece of work in an agent's hands: a claim, a direct run or a turn. A turn and the claim that it serves are one.
type Job struct {
	Task     *records.Task  // nil for a turn that serves no claim
	Turn     *activity.Turn // nil for a task that no turn serves
	Instance string         // empty if it belongs to none
	Work     activity.Work
	activity.Verdict

	// seemsStalled is Stalled by the wall clock, with no gap, grace or hold allowed for.
	seemsStalled bool
}

// Activity is what an agent, or one of its jobs, is doing.
type Activity string

// The activities.
const (
	Idle    Activity = "idle"
	Waiting Activity = "waiting"
	Working Activity = "working"
	Looping Activity = "looping"
	Hung    Activity = "hung"
)

// Activity says what the job is doing.
func (j *Job) Activity() Activity {
	switch {
	case j.Overdue:
		return Hung
	case j.Looping:
		return Looping
	case j.Work.Waiting, j.Turn != nil && j.Turn.Waits():
		return Waiting
	default:
		return Working
	}
}

// Doing says in words what the job is doing, and for how long.
func (j *Job) Doing(c Clock) string {
	t := j.Task
	switch {
	case j.Looping && !j.Overdue:
		return j.Work.Loop(c)
	case j.Turn != nil:
		return j.Turn.Doing(c.Now)
	case t.IsRun:
		return fmt.Sprintf("in a run of %s for %s", t.Project, c.ago(t.ClaimedAt))
	}
	const maxStep = 80
	doing := fmt.Sprintf("on task %s for %s", t.ID, c.ago(t.ClaimedAt))
	if t.Step != "" {
		doing += fmt.Sprintf(", at the step %q", limits.Cut(t.Step, maxStep))
	}
	if does := t.Does(c.Policy); does != "" {
		doing += ", " + does
	}
	return doing
}

// Foreign reports a claim of another program's, which has no signs of life but its agent's heartbeat.
func (j *Job) Foreign() bool { return j.Task != nil && !j.Task.IsRun && !j.Task.ClaimedHere() }

// reports tells the work whose silence is a sign of trouble from direct runs, from waits whose waiter is there,
// and from calls that may be such waits.
func (j *Job) reports() bool {
	return (!j.Work.Waiting || j.seemsStalled) && !j.Work.Unanswered && (j.Task == nil || !j.Task.IsRun)
}

// gatherJobs lists and judges the agent's held tasks, and the turns of its instances.
func (m *Member) gatherJobs(c Clock) {
	m.Jobs = make([]*Job, 0, len(m.held))
	for _, task := range m.held {
		job := &Job{Task: task, Instance: task.Instance, Work: task.Work(c.Policy)}
		if job.Foreign() {
			job.Instance, job.Work = "", m.foreignWork(c, task)
		}
		m.Jobs = append(m.Jobs, job)
	}
	for _, instance := range m.Instances {
		for i := range instance.Turns {
			if instance.Turns[i].Agent == m.Agent.Name && !c.Lost(instance.Instance, m.Settings.InfraThreshold) {
				m.addTurn(&instance.Turns[i], instance.ID)
			}
		}
	}
	for _, job := range m.Jobs {
		job.Verdict = job.Work.Judge(c, c.Policy, m.Settings)
		job.seemsStalled = job.Work.Judge(activity.At(c.Now), c.Policy, m.Settings).Stalled()
	}
}

// addTurn leaves the clocks of a turn that serves a claim to that claim, which also knows of declared silences.
func (m *Member) addTurn(turn *activity.Turn, instance string) {
	served := -1
	if turn.Task != "" {
		served = slices.IndexFunc(m.Jobs, func(j *Job) bool {
			return j.Turn == nil && j.Task.ID == turn.Task && cmp.Or(j.Instance, instance) == instance &&
				j.Task.HeldWith(cmp.Or(turn.Token, j.Task.Token)) // a turn can outlive its claim, beside the next one
		})
	}
	if served < 0 {
		m.Jobs = append(m.Jobs, &Job{Turn: turn, Instance: instance, Work: turn.Work})
		return
	}
	job := m.Jobs[served]
	job.Turn, job.Instance = turn, instance
	job.Work.Repeats, job.Work.RepeatingSince = turn.Repeats, turn.RepeatingSince
	job.Work.Repeated, job.Work.Used = turn.Repeated, turn.Used
}

// foreignWork has no silence clock if the agent has never written a functional heartbeat.
func (m *Member) foreignWork(c Clock, t *records.Task) activity.Work {
	work := activity.Work{StepAt: t.ClaimedAt, HasTimeout: t.Timeout(c.Policy) > 0}
	if !m.Agent.Functional.IsZero() && m.Agent.Unreadable() == nil {
		work.AliveAt = m.LastActive(c, t)
	}
	return work
}

// LastActive returns the last sign of work on a task that the agent holds.
func (m *Member) LastActive(c Clock, t *records.Task) time.Time {
	switch {
	case t.ClaimedHere():
		return t.OwnerSeenAt()
	case t.ClaimedAt.Sub(c.Now) > skewTolerance: // a wrong clock must not keep a task with a dead agent
		return m.FunctionalBeat.At
	default:
		return records.Latest(t.ClaimedAt, m.FunctionalBeat.At)
	}
}

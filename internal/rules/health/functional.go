package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

const functional = records.FunctionalTier

// workVerdict judges an agent by the jobs that it has in one place. It is stuck there if all
// that should be reporting have stalled, whatever its polls say. decided is false if there are none.
func (m *Member) workVerdict(c Clock, jobs []*Job) (v Verdict, decided bool) {
	reporting := slices.DeleteFunc(slices.Clone(jobs), func(j *Job) bool { return !j.reports() })
	advancing := slices.DeleteFunc(slices.Clone(reporting), func(j *Job) bool { return j.seemsStalled })
	switch {
	case len(advancing) > 0:
		return busy(c, advancing, jobs), true
	case len(reporting) > 0:
		return m.stalled(c, reporting), true
	case len(jobs) > 0 && !m.Agent.FoundHung(): // the start of a run is no sign of life
		return busy(c, jobs, jobs), true
	default:
		return v, false
	}
}

// busy describes the oldest of the jobs that are well, and owns up to any that are not.
func busy(c Clock, well, all []*Job) Verdict {
	oldest := slices.MinFunc(well, func(a, b *Job) int { return a.Work.StepAt.Compare(b.Work.StepAt) })
	v := judged(functional, Healthy, "%s", oldest.Doing(c))
	stalled := slices.IndexFunc(all, (*Job).Stalled)
	switch {
	case stalled >= 0:
		v.Reason += "; other work has stalled: " + all[stalled].Doing(c)
	case len(all) > 1:
		v.Reason += fmt.Sprintf(", and %d more", len(all)-1)
	}
	return v
}

// stalled is the verdict on jobs that all seem overdue or looping. The one that was alive last decides.
func (m *Member) stalled(c Clock, jobs []*Job) Verdict {
	job := slices.MaxFunc(jobs, func(a, b *Job) int { return a.Work.AllowedUntil().Compare(b.Work.AllowedUntil()) })
	limit, onset := m.Settings.FunctionalThreshold, job.Work.AllowedUntil()
	v := judged(functional, Stuck, "%s", job.Doing(c))
	if c.Now.Sub(onset) > limit {
		v.Reason += "; " + noActivity(c, onset, limit)
	}
	if !m.Agent.FoundHung() && slices.ContainsFunc(jobs, func(j *Job) bool { return !j.Stalled() }) {
		return v.excused(c.excuse(onset, limit))
	}
	if job.Instance != "" {
		v.Cure = byEndingWork(c)
	}
	// An agent that still polls or listens is stuck, but not dead: its work is taken from it.
	return m.deadIfLong(c, v, records.Latest(onset, m.FunctionalBeat.At), min(job.Silence, c.Since(m.FunctionalBeat.At)))
}

func noActivity(c Clock, since time.Time, limit time.Duration) string {
	return fmt.Sprintf("no activity for %s (limit %s)", c.ago(since), human.Duration(limit))
}

// deadIfLong turns stuck into dead after stuck_dead, and after any cure has had its time. No later gap or hold takes that back.
func (m *Member) deadIfLong(c Clock, v Verdict, silentSince time.Time, silence time.Duration) Verdict {
	v.Silence = silence
	switch a := m.Agent; {
	case a.FoundHung() && a.VerdictTier == functional && a.Verdict == string(Dead):
		v.State, v.Cure = Dead, ""
	case v.Cure != "" && m.curing(c, silentSince, c.Policy.StuckDead):
	case silence > c.Policy.StuckDead && c.Past(silentSince, c.Policy.StuckDead):
		v.State, v.Cure, v.Reason = Dead, "", v.Reason+"; that is over "+human.Duration(c.Policy.StuckDead)
	}
	return v
}

// heartbeatVerdict judges an agent that has no work to show for itself, by its functional heartbeat.
func (m *Member) heartbeatVerdict(c Clock) Verdict {
	limit := m.Settings.FunctionalThreshold
	if m.FunctionalBeat.fromTheFuture(c, limit) {
		return m.FunctionalBeat.skewVerdict(functional, limit)
	}
	active := records.Latest(m.FunctionalBeat.At, m.Agent.UpSince)
	if c.Now.Sub(active) <= limit {
		return fresh
	}
	silent := "no activity ever"
	if !active.IsZero() {
		silent = noActivity(c, active, limit)
	}
	duty, dutySince := m.duty(c)
	switch {
	case duty != "":
		return m.neglect(c, judged(functional, Stuck, "%s; %s", duty, silent), active, dutySince)
	case m.Agent.FoundHung():
		hung := judged(functional, Stuck, "has not acted since it was found %s; %s", m.Agent.Verdict, silent)
		return m.neglect(c, hung, active, dutySince)
	case m.Settings.SuccessEvery > 0:
		return judged(functional, Healthy, "%s", m.lastSuccess(c))
	case m.Settings.OnDemand:
		return judged(functional, Healthy, "idle, and runs on demand")
	default:
		return judged(functional, Quiet, "nothing to do; %s", silent)
	}
}

// neglect times an agent that is silent although it has had something to do.
func (m *Member) neglect(c Clock, v Verdict, active, dutySince time.Time) Verdict {
	if active.IsZero() { // with no stamp to count from, count from when it had work
		active = records.Latest(cmp.Or(dutySince, m.Agent.VerdictAt), m.Agent.DeclaredAt)
	}
	onset, limit := active, m.Settings.FunctionalThreshold
	if len(m.unseen) == 0 {
		onset = records.Latest(active, dutySince)
	}
	switch {
	case onset.IsZero(): // stuck, for nobody knows how long
		return v
	case !m.Agent.FoundHung() && c.Now.Sub(onset) > limit && (c.Since(active) <= limit || !c.Past(onset, limit)):
		return v.excused(c.excuse(onset, limit))
	default:
		v.Cure = m.cureOfNeglect(c)
		return m.deadIfLong(c, v, active, c.Since(active))
	}
}

// duty says what the agent should be showing activity for, and since when.
func (m *Member) duty(c Clock) (what string, since time.Time) {
	if len(m.unseen) > 0 {
		for _, job := range m.unseen {
			since = records.Latest(since, job.Task.ClaimedAt)
		}
		return "holds " + human.Count(len(m.unseen), "task"), since
	}
	if m.awaited(c) {
		return "a task has waited " + c.ago(m.waitingSince) + " for it", m.waitingSince
	}
	return "", time.Time{}
}

func (m *Member) awaited(c Clock) bool {
	return m.Brake == "" && !m.waitingSince.IsZero() && c.Now.Sub(m.waitingSince) > m.Settings.FunctionalThreshold
}

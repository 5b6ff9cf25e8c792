package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// Instance is an open instance, and how one of its agents is doing there.
type Instance struct {
	*records.Instance
	Verdict
	// Hung means that the whole process is: its probe fails, or it has stopped listening.
	Hung bool
	// Overdue means that it has been in trouble for long enough to tell somebody.
	Overdue bool
}

func (i Instance) up() bool { return !i.Failed() && !i.LastSeen.IsZero() }

// Well reports whether the instance counts towards min_instances.
func (i Instance) Well() bool { return i.up() && i.State != Cooling }

// Lost lists the instances that have lately crashed or fallen silent, and have not come back.
func (m *Member) Lost(c Clock) []records.LostInstance {
	return slices.DeleteFunc(slices.Clone(m.Agent.LostInstances), func(lost records.LostInstance) bool {
		return c.Now.Sub(lost.At) > records.LostShownFor ||
			slices.ContainsFunc(m.Instances, func(i Instance) bool { return i.ID == lost.ID })
	})
}

// noteCooldowns marks the instances that are cooling. The agent is degraded if none that could work is spared.
func (m *Member) noteCooldowns(c Clock) {
	var able []*records.Instance
	for n := range m.Instances {
		i := &m.Instances[n]
		if i.Failed() {
			continue
		}
		able = append(able, i.Instance)
		cooldown, cooling := m.Agent.CooldownOf(i.Instance, c.Now)
		if cooling {
			i.State, i.Reason = Cooling, fmt.Sprintf("claims nothing for %s more (%s); %s",
				human.Rough(cooldown.Until.Sub(c.Now)), cooldown.Reason, i.Reason)
		}
	}
	m.Degraded = m.Agent.Degraded(m.Settings, c.Now, able...)
}

// functionalVerdict judges each instance, and gives the agent the verdict of the best.
func (m *Member) functionalVerdict(c Clock) Verdict {
	live := map[string]bool{}
	for _, instance := range m.Instances {
		if m.vouchesFor(c, instance.Instance) {
			live[instance.ID] = true
		}
	}
	jobsOn := m.placeJobs(live)
	byHeartbeat := m.heartbeatVerdict(c)

	var shown []Verdict // those that rest on evidence
	for n := range m.Instances {
		i := &m.Instances[n]
		v, decided := m.verdictOn(c, i, slices.Concat(jobsOn[i.ID], jobsOn[""]))
		if !decided {
			v = byHeartbeat
		}
		if live[i.ID] && (decided || v == fresh) {
			shown = append(shown, v)
		}
		if !decided && len(live) > 1 && !i.HungAt.IsZero() { // the heartbeat may well be another replica's
			v = judged(functional, Stuck, "has shown no life since it lost a task as hung, %s ago", c.ago(i.HungAt))
			if i.Overdue = true; m.curing(c, i.HungAt, 0) {
				v.Cure = cureOfLostWork(i.Instance)
			}
		}
		i.Verdict = Worse(m.instanceInfra(c, i.Instance), v)
		i.Hung = i.Hung || c.Withholding(i.Instance, m.Settings.InfraThreshold)
		i.Overdue = i.Overdue || i.Hung && i.State == Dead
	}
	if len(live) == 0 {
		if v, decided := m.workVerdict(c, jobsOn[""]); decided {
			return v
		}
	}
	if len(shown) == 0 {
		return byHeartbeat
	}
	best := shown[0]
	for _, v := range shown[1:] {
		if v.State.rank() < best.State.rank() || best == fresh && v.State == Healthy {
			best = v
		}
	}
	return best
}

// placeJobs sorts the jobs by their live instance. Those under "" count on every instance. Claims
// that say nothing of today's processes, being another program's or a predecessor's, go to m.unseen.
func (m *Member) placeJobs(live map[string]bool) map[string][]*Job {
	m.unseen = nil
	if len(m.Jobs) == 0 {
		return nil
	}
	jobsOn := map[string][]*Job{}
	for _, job := range m.Jobs {
		orphaned := job.Instance != "" && len(live) > 0 || job.Work.AllowedUntil().Before(m.Agent.UpSince)
		switch {
		case live[job.Instance]:
			jobsOn[job.Instance] = append(jobsOn[job.Instance], job)
		case job.Foreign(), job.Task != nil && job.reports() && job.seemsStalled && orphaned:
			m.unseen = append(m.unseen, job)
		case job.Instance == "" || len(live) == 0:
			jobsOn[""] = append(jobsOn[""], job)
		}
	}
	return jobsOn
}

// verdictOn judges an agent by its work and its listening on one instance. decided is false if it has neither.
func (m *Member) verdictOn(c Clock, i *Instance, jobs []*Job) (v Verdict, decided bool) {
	limit := m.Settings.FunctionalThreshold
	heard := lastHeard(i.Instance)
	if !heard.IsZero() && c.Now.Sub(heard) > limit {
		v = judged(functional, Stuck, "%s stopped listening %s ago (limit %s)", i.Label(), c.ago(heard), human.Duration(limit))
		if !m.Agent.FoundHung() && !c.Past(heard, limit) {
			return v.excused(c.excuse(heard, limit)), true
		}
		i.Hung, i.Overdue = true, c.Past(heard, c.Policy.StuckWarn)
		if i.RestartsHung {
			v.Cure = byRestart
		}
		return m.deadIfLong(c, v, heard, c.Since(heard)), true
	}
	v, decided = m.workVerdict(c, jobs)
	if !decided && c.Now.Sub(i.ListenedAt[m.Agent.Name]) <= limit {
		return judged(functional, Healthy, "idle, and listening"), true
	}
	i.Overdue = v.Failed() && slices.ContainsFunc(jobs, func(j *Job) bool { return j.Looping || j.Overdue && j.Warn != "" })
	return v, decided
}

// lastHeard returns when a process that listens last did, or last reported. It is zero for one that does not listen.
func lastHeard(i *records.Instance) (heard time.Time) {
	if len(i.ListenedAt) == 0 {
		return heard
	}
	for _, at := range i.ListenedAt {
		heard = records.Latest(heard, at)
	}
	for n := range i.Turns {
		heard = records.Latest(heard, i.Turns[n].AliveAt)
	}
	return heard
}

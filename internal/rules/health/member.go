package health

import (
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Member is an agent with its evidence and, after Judge, its verdicts.
type Member struct {
	Agent    *records.Agent
	Settings policy.Agent
	InFleet  bool
	Degraded fleet.Reason
	Brake    string        // why it is braked, which is no reason to move its role
	Role     *records.Role // nil if it has never moved

	InfraBeat, FunctionalBeat Reading
	Infra, Functional         Verdict
	Instances                 []Instance
	Jobs                      []*Job

	held         []*records.Task
	unseen       []*Job    // the claims that only its heartbeat speaks for
	waitingSince time.Time // of the task that has waited longest in its queues
}

// Lone returns a member that is known only by its heartbeats, how many tasks it holds, and since when one has waited.
func Lone(agent *records.Agent, settings policy.Agent, held int, waitingSince time.Time) *Member {
	return &Member{Agent: agent, Settings: settings, held: slices.Repeat([]*records.Task{{}}, held), waitingSince: waitingSince}
}

func (m *Member) waits(since time.Time) {
	if m != nil && (m.waitingSince.IsZero() || since.Before(m.waitingSince)) {
		m.waitingSince = since
	}
}

// Judge sets the verdicts.
func (m *Member) Judge(c Clock) {
	c = c.For(m)
	m.readBeats(c)
	m.gatherJobs(c)
	m.Infra, m.Functional = m.infraVerdict(c), m.functionalVerdict(c)
	m.noteCooldowns(c)
	if err := m.Agent.Unreadable(); err != nil {
		m.Infra = judged("", Unknown, "its record is unreadable: %v", err)
		m.Functional = m.Infra
	} else if m.mayBeAbsent(c) {
		m.Infra.State, m.Infra.Reason = fresh.State, "has no process, and needs none until a task waits for it"
		if m.Settings.SuccessEvery > 0 {
			m.Infra.Reason = "has no process, and needs none between its runs; " + m.lastSuccess(c)
		}
		if len(m.Jobs) == 0 {
			m.Functional = fresh
		}
	}
}

// mayBeAbsent reports an agent that stopped cleanly or never had a process, and that needs none:
// it is between its scheduled runs, or nothing waits for it and it has min_instances 0, which `lubdub watch` implies.
func (m *Member) mayBeAbsent(c Clock) bool {
	absent := m.Infra.Unproven && len(m.Instances) == 0 || m.Infra.Exited && m.Agent.ExitPlanned
	if m.Settings.SuccessEvery > 0 && m.Settings.MinInstances == nil {
		return absent && (m.Infra.Unproven || m.Agent.ExitUnasked)
	}
	needsNone := m.Settings.InstancesWanted() == 0 || m.Settings.MinInstances == nil && m.Agent.ExitFinal
	return needsNone && absent && (!m.awaited(c) || len(m.Jobs) > 0)
}

// Proven is the verdict that the monitor acts on. An agent that never had a
// sidecar fails the check, but that is no evidence that it has failed.
func (m *Member) Proven() Verdict {
	if m.Infra.Unproven {
		return m.Functional
	}
	v := Worse(m.Infra, m.Functional)
	if v.Exited && v.Failed() {
		v.Reason = m.Agent.ExitDetail // this text is stored, and "7s ago" would not stay true
	}
	return v
}

// Activity says what the agent is doing: the best that any of its work does.
func (m *Member) Activity() Activity {
	does := func(a Activity) bool {
		return slices.ContainsFunc(m.Jobs, func(j *Job) bool { return j.Activity() == a })
	}
	switch {
	case m.Functional.Failed() && does(Looping):
		return Looping
	case m.Functional.Failed():
		return Hung
	}
	for _, a := range []Activity{Working, Waiting, Looping, Hung} {
		if does(a) {
			return a
		}
	}
	return Idle
}

// Unattended reports an idle agent whose verdict would change if a task were waiting for it.
func (m *Member) Unattended(c Clock) bool {
	return len(m.Jobs) == 0 && (m.heartbeatVerdict(c) != fresh || m.mayBeAbsent(c))
}

// HeldTasks counts its claims.
func (m *Member) HeldTasks() (count int) {
	for _, task := range m.held {
		if !task.IsRun {
			count++
		}
	}
	return count
}

// Shortfall says that the agent has fewer well instances than it should, or "".
func (m *Member) Shortfall(c Clock) string {
	well, wanted := 0, m.Settings.InstancesWanted()
	for _, instance := range m.Instances {
		if instance.Well() {
			well++
		}
	}
	if wanted <= 1 || well >= wanted {
		return ""
	}
	lack := fmt.Sprintf("only %d of the %d instances that it should have are well", well, wanted)
	lost := m.Lost(c)
	for _, instance := range lost[len(lost)-min(len(lost), max(wanted-len(m.Instances), 0)):] {
		lack += "; " + instance.Detail
	}
	return lack
}

// BadInstances lists those that are stuck, or whose probe has failed for too long, while the agent is well without them.
func (m *Member) BadInstances() (bad []Instance) {
	if m.Proven().Failed() || !slices.ContainsFunc(m.Instances, Instance.up) {
		return nil
	}
	for _, instance := range m.Instances {
		if instance.Failed() && (instance.Hung || instance.Tier == functional) {
			bad = append(bad, instance)
		}
	}
	return bad
}

// Guard makes a Tx depend on the heartbeat that a verdict rests on.
func (m *Member) Guard(tx *records.Tx, v Verdict) {
	beat := &m.Agent.Infra
	if v.Tier == functional {
		beat = &m.Agent.Functional
	}
	tx.Guard(m.Agent, beat, &m.Agent.UpSince, &m.Agent.SetMode)
}

// Unfit says why the agent should not serve a role or be given work, or "".
func (m *Member) Unfit() string {
	v := m.Proven()
	switch {
	case m.Agent.Mode() != fleet.Active:
		return "is " + string(m.Agent.Mode())
	case v.Failed():
		return fmt.Sprintf("is %s: %s", v.State, v.Reason)
	case m.Degraded != "":
		return fmt.Sprintf("is cooling down (%s)", m.Degraded)
	}
	return ""
}

// Unavailable is Unfit, and also asks for proof that the agent's process is there.
func (m *Member) Unavailable() string {
	switch {
	case m == nil || !m.InFleet && m.Agent.Mode() != fleet.Retired:
		return "is not in the fleet"
	case m.Unfit() != "":
		return m.Unfit()
	case m.Brake != "":
		return "is braked: " + m.Brake
	case m.Infra.State != Healthy:
		return "is not known to be alive: " + m.Infra.Reason
	case len(m.Instances) > 0 && !slices.ContainsFunc(m.Instances, func(i Instance) bool { return !i.Hung }):
		return "runs in a process that does not answer: " + m.Instances[0].Reason
	}
	return ""
}

// ExcusedExit reports a planned exit so recent that a replacement may be on its way.
func (m *Member) ExcusedExit(now time.Time) bool { return m.Proven().Exited && m.Replacing(now) }

// Replacing reports whether one of its instances has just stopped as planned.
func (m *Member) Replacing(now time.Time) bool {
	return m.Agent.ExitPlanned && now.Sub(m.Agent.ExitAt) <= m.Settings.InfraThreshold
}

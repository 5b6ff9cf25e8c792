package failover

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// State is an agent's health: the worse of its two tiers.
type State string

// The states.
const (
	Healthy State = "healthy"
	Quiet   State = "quiet"   // no functional heartbeat, but nothing to do
	Unknown State = "unknown" // too early to tell, in a grace, or unreadable
	Stuck   State = "stuck"   // no functional heartbeat, with work to do
	Dead    State = "dead"
)

// Severity says how much a state matters to a check.
func (s State) Severity() fleet.Severity {
	switch s {
	case Healthy:
		return fleet.OK
	case Dead:
		return fleet.Critical
	default:
		return fleet.Warning
	}
}

// Verdict is a state and the reason for it.
type Verdict struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
}

// Signals is what [Evaluate] knows of one agent. A zero time is one that is missing.
type Signals struct {
	InfraHeartbeat      time.Time
	FunctionalHeartbeat time.Time
	UpSince             time.Time // when its process started, which starts the functional clock
	HeldTasks           int
	WaitingSince        time.Time     // of the task that has waited longest in its queues
	OnDemand            bool          // idleness is healthy
	InfraThreshold      time.Duration // default 120 s
	FunctionalThreshold time.Duration // default 90 s
}

// Evaluate judges one agent, with no I/O. Limits are exclusive: a heartbeat
// exactly as old as its threshold is fresh. [Check] applies the same rule, and
// also knows of exits, declared silences, graces and earlier verdicts.
func Evaluate(s Signals, now time.Time) Verdict {
	p := policy.Default()
	e := evidence{
		agent: &records.Agent{Infra: s.InfraHeartbeat, Functional: s.FunctionalHeartbeat, UpSince: s.UpSince},
		settings: policy.Agent{
			OnDemand:            s.OnDemand,
			InfraThreshold:      cmp.Or(s.InfraThreshold, p.InfraThreshold),
			FunctionalThreshold: cmp.Or(s.FunctionalThreshold, p.FunctionalThreshold),
		},
		held:         slices.Repeat([]*records.Task{{}}, max(s.HeldTasks, 0)),
		waitingSince: s.WaitingSince,
	}
	c := clock{now: now, policy: p}
	return worse(e.infraVerdict(c), e.functionalVerdict(c)).Verdict
}

// evidence is all that is known of one agent.
type evidence struct {
	agent        *records.Agent
	settings     policy.Agent
	held         []*records.Task
	waitingSince time.Time
	instances    []*records.Instance // the open ones
}

// verdict is a Verdict with what the monitor needs in order to act on it.
type verdict struct {
	Verdict
	tier     string
	silence  time.Duration // functional, less blind gaps
	exited   bool
	unproven bool // nothing has ever beaten, so there is no evidence of a failure
}

func (v verdict) failed() bool { return v.State == Stuck || v.State == Dead }

func judged(tier string, state State, format string, args ...any) verdict {
	return verdict{Verdict: Verdict{state, fmt.Sprintf(format, args...)}, tier: tier}
}

var fresh = verdict{Verdict: Verdict{Healthy, "heartbeats are fresh"}}

// worse returns the graver of two verdicts, or the first.
func worse(a, b verdict) verdict {
	order := []State{Healthy, Quiet, Unknown, Stuck, Dead}
	if slices.Index(order, b.State) > slices.Index(order, a.State) || a == fresh {
		return b
	}
	return a
}

// infraVerdict judges the process tier.
func (e *evidence) infraVerdict(c clock) verdict {
	const tier = records.InfraTier
	a, limit := e.agent, e.settings.InfraThreshold
	beat := e.infraBeat(c)
	convicted := a.VerdictTier == tier && a.VerdictBeat.Equal(a.InfraBeat())
	switch age := c.now.Sub(beat.at); {
	case !a.ExitAt.IsZero() && !a.ExitAt.Before(beat.at) && (convicted || !e.anyInstanceLive(c)):
		v := judged(tier, Dead, "%s, %s ago", a.ExitDetail, human.Rough(max(c.now.Sub(a.ExitAt), 0)))
		v.exited = true
		return v
	case beat.at.IsZero():
		v := judged(tier, Dead, "no sidecar has ever beaten for it")
		if c.now.Sub(a.DeclaredAt) < limit {
			v = judged(tier, Unknown, "declared %s ago; no sidecar has beaten for it yet", human.Rough(c.now.Sub(a.DeclaredAt)))
		}
		v.unproven = true
		return v
	case beat.ahead > 0 && !convicted:
		if v, settled := beat.verdict(tier, c, limit); settled {
			return v
		}
	case age <= limit && !convicted:
		return fresh
	}
	v := judged(tier, Dead, "no infra heartbeat for %s (limit %s)", human.Rough(c.now.Sub(beat.at)), human.Duration(limit))
	if !convicted && !c.convicts(beat.at, limit+e.lag(c)) {
		v.State, v.Reason = Unknown, v.Reason+", but "+c.excuse(beat.at, limit)
	}
	return v
}

func (e *evidence) anyInstanceLive(c clock) bool {
	return slices.ContainsFunc(e.instances, func(i *records.Instance) bool { return !c.lost(i, e.settings.InfraThreshold) })
}

func (e *evidence) lag(c clock) (longest time.Duration) {
	for _, instance := range e.instances {
		longest = max(longest, c.lag(instance))
	}
	return longest
}

// functionalVerdict judges the work tier.
func (e *evidence) functionalVerdict(c clock) verdict {
	const tier = records.FunctionalTier
	a, limit := e.agent, e.settings.FunctionalThreshold
	beat := e.functionalBeat(c)
	if v, settled := beat.verdict(tier, c, limit); settled {
		return v
	}
	active := records.Latest(beat.at, a.UpSince)
	silentSince := active
	for _, task := range e.held {
		silentSince = records.Latest(silentSince, declaredEnd(task))
	}
	if c.now.Sub(silentSince) <= limit {
		return fresh
	}

	silent := "no activity ever"
	if !active.IsZero() {
		silent = fmt.Sprintf("no activity for %s (limit %s)", human.Rough(c.now.Sub(silentSince)), human.Duration(limit))
	}
	convicted := a.FoundHung()
	duty, dutySince := e.duty(c)
	switch {
	case duty != "":
	case convicted:
		duty = "has not acted since it was found " + a.Verdict
	case e.settings.OnDemand:
		return judged(tier, Healthy, "idle, and runs on demand")
	default:
		return judged(tier, Quiet, "nothing to do; %s", silent)
	}

	v := judged(tier, Stuck, "%s; %s", duty, silent)
	if active.IsZero() { // with no stamp to count from, count from when it had work
		active = records.Latest(cmp.Or(dutySince, a.VerdictAt), a.DeclaredAt)
		silentSince = records.Latest(silentSince, active)
	}
	v.silence = c.silence(active, e.held)
	onset := silentSince
	if len(e.held) == 0 {
		onset = records.Latest(onset, dutySince)
	}
	switch {
	case convicted && a.VerdictTier == tier && a.Verdict == string(Dead):
		v.State = Dead
	case onset.IsZero(): // stuck, for nobody knows how long
		v.silence = 0
	case !convicted && c.now.Sub(onset) > limit && (v.silence <= limit || !c.convicts(onset, limit)):
		v.State, v.Reason = Unknown, v.Reason+", but "+c.excuse(onset, limit)
	case v.silence > c.policy.StuckDead && c.convicts(silentSince, c.policy.StuckDead):
		v.State, v.Reason = Dead, v.Reason+"; that is over "+human.Duration(c.policy.StuckDead)
	}
	return v
}

// duty says what work the agent should be showing activity for, and since when.
func (e *evidence) duty(c clock) (what string, since time.Time) {
	if len(e.held) > 0 {
		for _, task := range e.held {
			since = records.Latest(since, task.ClaimedAt)
		}
		return "holds " + human.Count(len(e.held), "task"), since
	}
	if waited := c.now.Sub(e.waitingSince); !e.waitingSince.IsZero() && waited > e.settings.FunctionalThreshold {
		return "a task has waited " + human.Rough(waited) + " for it", e.waitingSince
	}
	return "", time.Time{}
}

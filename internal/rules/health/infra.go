package health

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// infraVerdict judges the process tier.
func (m *Member) infraVerdict(c Clock) Verdict {
	const tier = records.InfraTier
	a, limit, beat := m.Agent, m.Settings.InfraThreshold, m.InfraBeat
	convicted := a.VerdictTier == tier && a.VerdictBeat.Equal(a.InfraBeat())
	exitedLast := !a.ExitAt.IsZero() && !a.ExitAt.Before(beat.At)
	vouches := func(i Instance) bool { return m.vouchesFor(c, i.Instance) }
	switch {
	case exitedLast && (convicted || !slices.ContainsFunc(m.Instances, vouches)):
		v := judged(tier, Dead, "%s, %s ago%s", a.ExitDetail, c.ago(a.ExitAt), m.probeFailure(c))
		v.Exited = true
		if a.ExitForRestart && m.restarting(c) && a.Verdict != string(Dead) {
			v.State, v.Cure = Stuck, restartUnderWay
		}
		return v
	case beat.At.IsZero():
		return m.neverBeaten(c)
	case !convicted && beat.fromTheFuture(c, limit):
		return beat.skewVerdict(tier, limit)
	case !convicted && c.Now.Sub(beat.At) <= limit:
		return fresh
	}
	v := judged(tier, Dead, "no infra heartbeat for %s (limit %s)%s", c.ago(beat.At), human.Duration(limit), m.probeFailure(c))
	if !convicted && !c.Past(beat.At, limit+m.lag(c)) {
		return v.excused(c.excuse(beat.At, limit))
	}
	watched := func(i Instance) bool { return i.RestartsHung && c.Withholding(i.Instance, limit) }
	if slices.ContainsFunc(m.Instances, watched) && m.curing(c, beat.At, limit) && a.Verdict != string(Dead) {
		v.State, v.Cure = Stuck, byRestart
	}
	return v
}

// neverBeaten gives an agent one threshold from its declaration, or from the start of its process.
func (m *Member) neverBeaten(c Clock) Verdict {
	expectedSince, since := m.Agent.DeclaredAt, "declared"
	for _, instance := range m.Instances {
		if instance.StartedAt.After(expectedSince) {
			expectedSince, since = instance.StartedAt, "started"
		}
	}
	v := judged(records.InfraTier, Dead, "no sidecar has ever beaten for it%s", m.probeFailure(c))
	if c.Now.Sub(expectedSince) < m.Settings.InfraThreshold {
		v = judged(records.InfraTier, Unknown, "%s %s ago; no sidecar has beaten for it yet%s",
			since, c.ago(expectedSince), m.probeFailure(c))
	}
	v.Unproven = true
	return v
}

// probeFailure completes a reason with why a sidecar that is running does not beat.
func (m *Member) probeFailure(c Clock) string {
	for _, instance := range m.Instances {
		if c.Withholding(instance.Instance, m.Settings.InfraThreshold) {
			return "; its sidecar runs, and says: " + instance.Withheld
		}
	}
	return ""
}

// vouchesFor reports whether an instance has beaten, and is not lost.
func (m *Member) vouchesFor(c Clock, i *records.Instance) bool {
	return (!i.LastSeen.IsZero() || i.Unreadable() != nil) && !c.Lost(i, m.Settings.InfraThreshold)
}

func (m *Member) lag(c Clock) (longest time.Duration) {
	for _, instance := range m.Instances {
		longest = max(longest, c.Lag(instance.Instance))
	}
	return longest
}

// instanceInfra judges the process tier of one instance.
func (m *Member) instanceInfra(c Clock, i *records.Instance) Verdict {
	const tier = records.InfraTier
	limit := m.Settings.InfraThreshold
	state := Unknown
	if c.Lost(i, limit) {
		state = Dead
	}
	switch {
	case i.Unreadable() != nil:
		return judged("", Unknown, "its record is unreadable: %v", i.Unreadable())
	case c.Withholding(i, limit):
		return judged(tier, state, "no beat for %s: %s", c.ago(records.Latest(i.LastSeen, i.StartedAt)), i.Withheld)
	case c.Now.Sub(i.LastSeen) > limit:
		return judged(tier, state, "no beat for %s (limit %s)", c.ago(records.Latest(i.LastSeen, i.StartedAt)),
			human.Duration(limit))
	default:
		return fresh
	}
}

// OfRelease judges the process tier by the instances of one release alone, and returns their latest beat.
func (m *Member) OfRelease(c Clock, release string) (v Verdict, beat time.Time) {
	only := Member{Settings: m.Settings}
	for _, instance := range m.Instances {
		if instance.Release == release {
			only.Instances, beat = append(only.Instances, instance), records.Latest(beat, instance.LastSeen)
		}
	}
	if beat.IsZero() {
		return judged(records.InfraTier, Dead, "no running instance of release %s%s", release, only.probeFailure(c)), beat
	}
	only.Agent = &records.Agent{Infra: beat}
	only.readBeats(c)
	return only.infraVerdict(c), beat
}

package failover

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/driver"
	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
)

// clock is the store's time, with the reasons to doubt what it seems to show.
type clock struct {
	now     time.Time
	policy  *policy.Policy
	gaps    records.Gaps
	holding bool // most instances are silent, so the monitor convicts nobody
}

// convicts reports whether more than limit has passed since a time, with no grace or hold to excuse it.
func (c clock) convicts(since time.Time, limit time.Duration) bool {
	return !c.holding && c.now.After(c.gaps.Deadline(since, limit, c.policy.Grace()))
}

// excuse says why a clock that has run out convicts nobody.
func (c clock) excuse(since time.Time, limit time.Duration) string {
	switch deadline := c.gaps.Deadline(since, limit, c.policy.Grace()); {
	case c.holding:
		return "most instances are silent"
	case !c.now.After(deadline):
		return "it has " + human.Rough(deadline.Sub(c.now)) + " of grace left after a blind gap"
	case c.gaps.Since(since):
		return "part of that was a blind gap"
	default:
		return "its sidecar has yet to read the new policy"
	}
}

// lag is the extra time owed to an instance that still sleeps out an older policy's longer interval.
func (c clock) lag(i *records.Instance) time.Duration {
	if interval := human.FromSeconds(i.IntervalSeconds); interval > c.policy.BeatInterval {
		return interval
	}
	return 0
}

// lost reports whether an instance has been silent for too long.
func (c clock) lost(i *records.Instance, limit time.Duration) bool {
	return i.Unreadable() == nil && (!i.Open || c.convicts(i.LastSeen, limit+c.lag(i)))
}

// silence returns how long it has been since activity, and since the end of
// every silence that the claims declared, less blind gaps.
func (c clock) silence(active time.Time, claims []*records.Task) time.Duration {
	silence := c.gaps.Awake(active, c.now)
	for _, task := range claims {
		if !declaredEnd(task).IsZero() {
			silence = min(silence, c.gaps.Awake(task.ExpectFrom, c.now)-declared(task))
		}
	}
	return silence
}

func declared(t *records.Task) time.Duration {
	if !t.ClaimedHere() {
		return 0
	}
	return human.FromSeconds(t.ExpectSeconds)
}

// declaredEnd returns when a claim's declared silence ends, or the zero time if it has none.
func declaredEnd(t *records.Task) time.Time {
	if declared(t) == 0 {
		return time.Time{}
	}
	return t.ExpectFrom.Add(declared(t))
}

// skewTolerance is how far a stamp can be ahead only because it was written while the snapshot was being read.
const skewTolerance = records.CallTimeout

// reading is a heartbeat as it counts.
type reading struct {
	at time.Time
	// ahead is how far in the future the stamp was: another program's clock is wrong.
	ahead time.Duration
	// sighted means that at is when the monitor first saw that stamp, so it counts for one threshold.
	sighted bool
}

func (c clock) read(stamp time.Time, seen records.Sighting) reading {
	switch ahead := stamp.Sub(c.now); {
	case !stamp.IsZero() && seen.Stamp.Equal(stamp):
		return reading{at: seen.At, ahead: stamp.Sub(seen.At), sighted: true}
	case ahead > skewTolerance:
		return reading{at: c.now, ahead: ahead}
	case ahead > 0:
		return reading{at: c.now}
	default:
		return reading{at: stamp}
	}
}

func (e *evidence) infraBeat(c clock) reading {
	return c.read(e.agent.InfraBeat(), e.agent.Skew[driver.InfraHeartbeat])
}

func (e *evidence) functionalBeat(c clock) reading {
	return c.read(e.agent.Functional, e.agent.Skew[driver.LastHeartbeat])
}

// verdict settles a tier whose stamp is from the future, unless it has gone stale.
func (r reading) verdict(tier string, c clock, limit time.Duration) (v verdict, settled bool) {
	if r.ahead == 0 || c.now.Sub(r.at) > limit {
		return v, false
	}
	v = judged(tier, Healthy, "its %s heartbeat is stamped %s in the future; check its writer's clock", tier, human.Rough(r.ahead))
	if !r.sighted && r.ahead > limit {
		v.State = Unknown // it could have been written at any time
	}
	return v, true
}

package health

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// skewTolerance is how far a stamp can be ahead only because it was written while the snapshot was being read.
const skewTolerance = driver.CallTimeout

// Reading is a heartbeat as it counts.
type Reading struct {
	At time.Time
	// Ahead is how far in the future the stamp was: another program's clock is wrong.
	Ahead time.Duration
	// sighted means that At is when the monitor first saw that stamp, so it counts for one threshold.
	sighted bool
}

func (c Clock) read(stamp time.Time, seen records.FutureStamp) Reading {
	ahead := stamp.Sub(c.Now)
	switch {
	case !stamp.IsZero() && seen.Stamp.Equal(stamp):
		return Reading{At: seen.At, Ahead: stamp.Sub(seen.At), sighted: true}
	case ahead > skewTolerance:
		return Reading{At: c.Now, Ahead: ahead}
	case ahead > 0:
		return Reading{At: c.Now}
	default:
		return Reading{At: stamp}
	}
}

func (m *Member) readBeats(c Clock) {
	m.InfraBeat = c.read(m.Agent.InfraBeat(), m.Agent.Skew[driver.InfraHeartbeat])
	m.FunctionalBeat = c.read(m.Agent.Functional, m.Agent.Skew[driver.LastHeartbeat])
}

// fromTheFuture reports a stamp that was ahead, and has not gone stale since.
func (r Reading) fromTheFuture(c Clock, limit time.Duration) bool {
	return r.Ahead > 0 && c.Now.Sub(r.At) <= limit
}

func (r Reading) skewVerdict(tier string, limit time.Duration) Verdict {
	state := Healthy
	if !r.sighted && r.Ahead > limit {
		state = Unknown // it could have been written at any time
	}
	return judged(tier, state, "its %s heartbeat is stamped %s in the future; check its writer's clock",
		tier, human.Rough(r.Ahead))
}

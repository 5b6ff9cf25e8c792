// Package health judges agents and their instances. It is pure: a [Snapshot] goes in, and verdicts come out.
//
// The infra tier asks whether the process is there. The functional tier asks
// whether it works: by the clocks of its work if it has any, else by its
// heartbeat. An agent has the worse of the two, and is as well as its best instance.
package health

import (
	"fmt"
	"slices"
	"time"
)

// State is how an agent or an instance is doing.
type State string

// The states, best first.
const (
	Healthy State = "healthy"
	Quiet   State = "quiet"
	Unknown State = "unknown"
	Stuck   State = "stuck"
	Dead    State = "dead"
	// Cooling is only an instance's: it is well, and a cooldown of its own keeps it from claiming.
	Cooling State = "cooling"
)

func (s State) rank() int { return slices.Index([]State{Healthy, Quiet, Unknown, Stuck, Dead}, s) }

// Verdict is a state and its reason, with what the monitor needs in order to act on it.
type Verdict struct {
	State  State
	Reason string
	Tier   string
	// Silence is how long a stuck agent has shown no activity, less blind gaps.
	Silence time.Duration
	Exited  bool
	// Cure says what lubdub will do about a hang by itself, if anything. Until that has failed, the hang is no death.
	Cure string
	// Unproven means that nothing has ever beaten, so there is no evidence of a failure.
	Unproven bool
}

// Failed reports whether the state is stuck or dead.
func (v Verdict) Failed() bool { return v.State == Stuck || v.State == Dead }

func judged(tier string, state State, format string, args ...any) Verdict {
	return Verdict{State: state, Reason: fmt.Sprintf(format, args...), Tier: tier}
}

// excused makes a verdict that a clock seems to call for unknown.
func (v Verdict) excused(why string) Verdict {
	v.State, v.Reason = Unknown, v.Reason+", but "+why
	return v
}

var fresh = Verdict{State: Healthy, Reason: "heartbeats are fresh"}

// Worse returns the graver of two verdicts, or else the one that has more to say.
func Worse(a, b Verdict) Verdict {
	if b.State.rank() > a.State.rank() || a == fresh {
		return b
	}
	return a
}

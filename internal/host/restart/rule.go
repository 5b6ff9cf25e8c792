// Package restart decides when a sidecar has to end its child and start it again.
//
// [Reason] is the rule, as a pure function. [Await] applies it to what the store and the
// sidecar's turns show. It acts only on what it has watched without a break: a freeze of the machine,
// or a store that is away or refuses writes, starts all its clocks again. The package ends no process itself.
package restart

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// Never is the age of what has not happened.
const Never = turns.Never

// Signs says how long ago things happened in a process.
type Signs struct {
	// Watched is how long it has been watched without a break. No other age counts beyond it.
	Watched time.Duration
	// ProbeFailed is the first of the present failures of a probe that once passed.
	ProbeFailed time.Duration
	// Lost is when it lost work as hung, unless it has polled or worked since.
	Lost time.Duration
	// Aborted is when it was told to end a turn that is still open.
	Aborted time.Duration
	// Listened is when its event loop last said that it is ready, unless it has stopped on purpose.
	Listened time.Duration
	// Advanced is the last sign of life of any claim, run or turn that is not looping.
	Advanced time.Duration
	// Working means that some work is within its clocks, though it may be silent. Work that waits does not count.
	Working bool
}

// Limits are the thresholds of a process.
type Limits struct{ Infra, Functional, StuckDead time.Duration }

// LimitsOf returns the most lenient thresholds of a process's agents.
func LimitsOf(p *policy.Policy, agents []string) Limits {
	limits := Limits{StuckDead: p.StuckDead}
	for _, name := range agents {
		agent := p.Agent(name)
		limits.Infra = max(limits.Infra, agent.InfraThreshold)
		limits.Functional = max(limits.Functional, agent.FunctionalThreshold)
	}
	return limits
}

// Reason says why a process has to be restarted, completing "it …", or is empty. Limits are exclusive.
func Reason(s Signs, limits Limits) string {
	past := func(age, limit time.Duration) bool { return min(age, s.Watched) > limit }
	lately := func(age time.Duration) bool { return age != Never && !past(age, limits.Functional) }
	switch {
	case s.Watched <= limits.Functional, lately(s.Advanced):
		return ""
	case past(s.ProbeFailed, limits.Infra):
		return fmt.Sprintf("has failed its probe for over %s", human.Duration(limits.Infra))
	case past(s.Listened, limits.StuckDead):
		return fmt.Sprintf("has not listened for over %s", human.Duration(limits.StuckDead))
	case s.Working, lately(s.Listened):
		return ""
	case past(s.Lost, limits.Functional):
		return "lost its work as hung, and has shown no life since"
	case past(s.Aborted, limits.Functional):
		return "was told to abort a turn, and has shown no life since"
	}
	return ""
}

// Grace is the time between SIGTERM and SIGKILL. The process has already had a functional threshold in which to show life.
func Grace(p *policy.Policy) time.Duration { return min(10*time.Second, p.FunctionalThreshold) }

// Streak counts the restarts in a row. The zero value has none.
type Streak struct{ restarts int }

// Pause notes a restart of a process that had run for a time, and returns
// the wait before its next start: none at first, and then a crash loop's.
func (s *Streak) Pause(ran time.Duration) time.Duration {
	if ran > time.Hour {
		s.restarts = 0
	}
	if s.restarts++; s.restarts == 1 {
		return 0
	}
	return records.CrashLoopPause(s.restarts - 2)
}

package health

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// Clock is the store's time, with the reasons to doubt what it seems to show. It is an activity.Stopwatch.
type Clock struct {
	Now     time.Time
	Policy  *policy.Policy
	Gaps    records.Gaps
	Servers map[string]records.Server
	Holding bool   // most instances are silent, so the monitor convicts nobody
	Doubt   string // why the store may have kept beats out, so that a check convicts nobody
}

// Past reports whether more than limit has counted since a time, with no grace, hold or doubt to excuse it.
func (c Clock) Past(since time.Time, limit time.Duration) bool {
	return !c.Holding && c.Doubt == "" && c.Now.After(c.Deadline(since, limit))
}

// Deadline returns when a clock runs out: at its limit with the gaps left out, or at the end of a grace.
func (c Clock) Deadline(since time.Time, limit time.Duration) time.Time {
	return c.Gaps.Deadline(since, limit, c.Policy.Grace())
}

// Since leaves out blind gaps.
func (c Clock) Since(start time.Time) time.Duration { return c.Gaps.Awake(start, c.Now) }

// excuse says why a clock that has run out convicts nobody.
func (c Clock) excuse(since time.Time, limit time.Duration) string {
	deadline := c.Deadline(since, limit)
	switch {
	case c.Doubt != "":
		return c.Doubt
	case c.Holding:
		return "most instances are silent"
	case !c.Now.After(deadline) && (deadline.Sub(c.Now) <= c.Policy.Grace() || !c.Gaps.Since(since)):
		return "it has " + human.Rough(deadline.Sub(c.Now)) + " of grace left after a blind gap"
	case c.Gaps.Since(since):
		return "part of that was a blind gap"
	default:
		return "its sidecar has yet to read the new policy"
	}
}

// ago says how long it has been since a time.
func (c Clock) ago(t time.Time) string { return human.Rough(max(c.Now.Sub(t), 0)) }

// Lag is the extra time owed to an instance that still sleeps out an older policy's longer interval.
func (c Clock) Lag(i *records.Instance) time.Duration {
	interval := human.FromSeconds(i.IntervalSeconds)
	if interval > c.Policy.BeatInterval {
		return interval
	}
	return 0
}

// Lost reports whether an instance has gone without a beat for too long.
func (c Clock) Lost(i *records.Instance, limit time.Duration) bool {
	c = c.through(i)
	return i.Unreadable() == nil && (!i.Open || c.Past(records.Latest(i.LastSeen, i.StartedAt), limit+c.Lag(i)))
}

// Withholding reports whether an instance's sidecar is there, and does not beat because its probe fails.
func (c Clock) Withholding(i *records.Instance, limit time.Duration) bool {
	return i.Withheld != "" && i.WithheldAt.After(i.LastSeen) && c.Now.Sub(i.WithheldAt) <= limit
}

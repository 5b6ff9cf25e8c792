package health

import (
	"cmp"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// A hang that lubdub cures by itself is no death. It ends hung work at stuck_dead, and a sidecar may restart a hung
// process. The agent is only stuck until those have had their time.

const (
	byRestart       = "its sidecar restarts it if it stays so"
	restartUnderWay = "its sidecar is restarting it"
)

func byEndingWork(c Clock) string {
	return "lubdub ends that work after " + human.Duration(c.Policy.StuckDead) + " of silence"
}

// cureOfLostWork is for an instance that has been silent since work was taken from it.
func cureOfLostWork(i *records.Instance) string {
	switch {
	case i.LostAt.IsZero():
		return ""
	case i.RestartsHung:
		return byRestart
	}
	return "lubdub has ended its work, and waits for it to claim again"
}

// cureOfNeglect is for an agent that is silent, with no work in its hands.
func (m *Member) cureOfNeglect(c Clock) (cure string) {
	if m.restarting(c) {
		return restartUnderWay
	}
	for _, i := range m.Instances {
		cure = cmp.Or(cure, cureOfLostWork(i.Instance))
	}
	return cure
}

// curing reports whether a cure may still come for a silence that would be a death at its limit.
// A process gets one functional threshold to heed the end of its work, and its sidecar another to restart it.
func (m *Member) curing(c Clock, silentSince time.Time, limit time.Duration) bool {
	patience := m.Settings.FunctionalThreshold
	if slices.ContainsFunc(m.Instances, func(i Instance) bool { return i.RestartsHung }) {
		patience *= 2
	}
	return !c.Past(silentSince, limit+patience) || m.restarting(c)
}

// restarting reports whether a sidecar is ending one of the agent's processes as hung, or has just done so.
func (m *Member) restarting(c Clock) bool {
	lately := func(at time.Time) bool { return !at.IsZero() && c.Since(at) <= m.Settings.InfraThreshold }
	return m.Agent.ExitForRestart && lately(m.Agent.ExitAt) ||
		slices.ContainsFunc(m.Instances, func(i Instance) bool { return lately(i.RestartedAt) })
}

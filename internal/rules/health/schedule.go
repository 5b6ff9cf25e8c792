package health

import (
	"fmt"

	"github.com/lubdub-go/lubdub/internal/base/human"
)

// Missed says that an agent with success_every has gone that long without a success, or is empty.
// That moves no role and releases nothing: it is for a person to find out why the work did not run.
func (m *Member) Missed(c Clock) string {
	period, since := m.Settings.SuccessEvery, m.Agent.SuccessDueFrom()
	if period == 0 || since.IsZero() || !c.For(m).Past(since, period) {
		return ""
	}
	return fmt.Sprintf("has had no success for %s (limit %s)", c.ago(since), human.Duration(period))
}

// BetweenRuns reports a scheduled agent that has no process, and needs none.
func (m *Member) BetweenRuns() bool {
	return m.Settings.SuccessEvery > 0 && len(m.Instances) == 0 && m.Infra.State == Healthy
}

func (m *Member) lastSuccess(c Clock) string {
	if m.Agent.SucceededAt.IsZero() {
		return "its first success is still to come"
	}
	return "its last success was " + c.ago(m.Agent.SucceededAt) + " ago"
}

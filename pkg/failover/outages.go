package failover

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
)

// outages is a monitor's memory of the passes that could not reach the store.
// A store that keeps coming and going leaves no long pause between passes, and
// can still swallow one beat after another.
type outages struct {
	from, latest time.Time // the failures that no gap accounts for, by the local clock
	passedAt     time.Time // this monitor's latest pass, by the store's
	askedAt      time.Time // when it last asked whether beats can be stored, by the store's
}

func (o *outages) noteFailure(start, end time.Time, p *policy.Policy) {
	if start.Sub(o.latest) > p.InfraThreshold {
		o.from = start
	}
	o.latest = end
}

// amountToGap reports whether the failures are spread widely enough to have hit more than one beat.
func (o *outages) amountToGap(w *records.Watch, interval time.Duration, p *policy.Policy) bool {
	noted := w.PassedAt.IsZero() || w.Gaps.Since(o.passedAt) // perhaps by another monitor
	return !noted && o.latest.After(o.from) && o.latest.Sub(o.from)+interval >= p.BeatInterval
}

// notePass takes the record of passes as it has just been stored.
func (o *outages) notePass(w *records.Watch) {
	if w.Gaps.Since(o.passedAt) {
		o.from = o.latest
	}
	o.passedAt = w.PassedAt
}

// hiddenGap says how the store has kept beats out although passes were recorded, or is empty.
func (m *Monitor) hiddenGap(ctx context.Context, s *plan.Snapshot, interval time.Duration) string {
	switch {
	case s.Watch.PassedAt.IsZero(), s.Watch.Overdue(s.Now, s.Policy):
		return ""
	case m.outages.amountToGap(&s.Watch, interval, s.Policy):
		return "the store has been coming and going"
	case s.Now.Sub(m.outages.askedAt) < s.Policy.BeatInterval, s.Watch.Gaps.Since(s.Now.Add(-s.Policy.BreakerPause)):
		return ""
	}
	// Another program's lock on an agent stops its beats, and no pass.
	late := s.LateAgents()
	if len(late) == 0 {
		return ""
	}
	m.outages.askedAt = s.Now
	if doubt, err := m.store.Doubt(ctx, s.View, late); err == nil && doubt.Refusing {
		return doubt.Why
	}
	return ""
}

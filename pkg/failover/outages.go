package failover

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
)

// outages is a monitor's memory of the passes that could not reach the store.
// A store that keeps coming and going leaves no long pause between passes, and
// can still swallow one beat after another.
type outages struct {
	from, latest time.Time // the failures that no gap accounts for, by the local clock
	passedAt     time.Time // this monitor's latest pass, by the store's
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

package failover

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// All stands for every subject in [Operator.Mute], and for every model in [Operator.ClearCooldowns].
// An empty name is refused, since it is more often a mistake.
const All = records.MuteAll

func nameOrAll(what, name string) error {
	if name == "" {
		return errs.Invalidf("the %s is empty", what).WithHint("Name one, or pass failover.All.")
	}
	return limits.Name(what, name)
}

// Mute keeps events about a subject, or [All], from being sent to webhooks for d, and
// returns when the mute ends. It never shortens one that is running, but zero ends it.
// Recovery goes on, and a receiver that saw a problem open still sees it resolve.
func (o *Operator) Mute(ctx context.Context, subject string, d time.Duration) (until time.Time, err error) {
	if err := nameOrAll("subject", subject); err != nil {
		return until, err
	}
	if d < 0 || d > human.MaxDuration {
		return until, errs.Invalidf("the time to mute for, %s, is out of range", d)
	}
	about := subject
	if subject == All {
		about = records.FleetSubject
	}
	var mute records.Mute
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		if err := o.expected.ofEnd("the mute", mute.Until, tx.Now); err != nil {
			return err
		}
		if d > 0 && mute.Until.After(tx.Now.Add(d)) {
			return nil
		}
		if !mute.Until.After(tx.Now) {
			mute.From = tx.Now
		}
		mute.Until = tx.Now.Add(d)
		tx.Save(&mute)
		recordAction(tx, about, "alerts are muted for %s", human.Duration(d))
		return nil
	}, records.One(&mute, subject))
	return mute.Until, err
}

// Mutes lists the mutes that are running, by subject.
func (o *Operator) Mutes(ctx context.Context) ([]fleet.Mute, error) {
	var all []records.Mute
	view, err := o.store.Read(ctx, records.Where(&all))
	return records.RunningMutes(all, view.Now), err
}

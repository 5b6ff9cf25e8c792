package webhook

import (
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	markInterval = time.Hour
	// leastAbandoned keeps a short retention from pruning the receivers of a monitor that cron runs.
	leastAbandoned = 24 * time.Hour
)

// prune marks this monitor's receivers as in use, and deletes those that no monitor has had for the retention.
func (s *Sender) prune(ctx context.Context) error {
	var all []records.Receiver
	var failing []records.Problem
	return s.store.Update(ctx, func(tx *records.Tx) error {
		for i := range all {
			record := &all[i]
			unseen := tx.Now.Sub(record.SeenAt)
			mine := slices.ContainsFunc(s.receivers, func(r *receiver) bool { return r.to.key() == record.Key })
			open := slices.IndexFunc(failing, func(p records.Problem) bool { return p.Key == failingKey(record.Key) })
			if open >= 0 && !mine && tx.Now.Sub(records.Latest(record.SeenAt, record.NotBefore)) > droppedAfter {
				tx.Resolve(&failing[open], "no monitor sends to it any more")
			}
			switch {
			case record.SeenAt.IsZero(), mine && unseen.Abs() >= markInterval:
				record.SeenAt = tx.Now
				tx.Save(record)
			case unseen > max(tx.Policy.Retention, leastAbandoned):
				tx.Delete(record, &record.SeenAt)
			}
		}
		return nil
	}, records.Where(&all), records.Where(&failing, driver.Is("code", string(fleet.CodeAlertsFailing))))
}

package views

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// News is what a webhook's next message is made from.
type News struct {
	records.View
	Receiver records.Receiver
	Problems []records.Problem // read before Events, which therefore have the last word
	Events   []records.Event
	Mutes    []records.Mute
}

// News reads a receiver's record, and the first events that follow a number, in one call.
func (r Reader) News(ctx context.Context, receiver string, after int64, limit int) (n News, err error) {
	following := driver.Select{Where: []driver.Cond{atLeast(driver.Seq, after+1)}, OrderBy: driver.Seq, Limit: limit}
	n.View, err = r.store.Read(ctx,
		records.One(&n.Receiver, receiver), records.Where(&n.Problems), records.Some(&n.Events, following),
		records.Where(&n.Mutes))
	return n, err
}

// SeqBefore returns the number that is followed by every event since a moment of this process's clock.
func (r Reader) SeqBefore(ctx context.Context, moment time.Time) (seq int64, view records.View, err error) {
	var latest, since []records.Event
	view, err = r.store.Read(ctx, records.Some(&latest, driver.Select{
		Where: []driver.Cond{atLeast(driver.Seq, int64(0))}, OrderBy: driver.Seq, Descending: true, Limit: 1,
	}))
	if err != nil {
		return 0, view, err
	}
	const stampPrecision = time.Millisecond
	start := view.Now.Add(-time.Since(moment) - stampPrecision)
	view, err = r.store.Read(ctx, records.Some(&since, driver.Select{
		Where: []driver.Cond{atLeast(driver.At, start)}, OrderBy: driver.Seq, Limit: 1,
	}))
	if len(latest) > 0 {
		seq = latest[0].Seq
	}
	if len(since) > 0 {
		seq = min(seq, since[0].Seq-1)
	}
	return seq, view, err
}

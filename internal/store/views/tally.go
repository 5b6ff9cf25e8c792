package views

import (
	"context"
	"errors"
	"slices"
	"sort"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

const (
	// worthTallying is how many tasks have to be waiting. Fewer are as quickly read one by one.
	worthTallying = 200
	// mostAtOnce keeps the write small. The next one takes the rest.
	mostAtOnce = 200_000
)

// sumsSince sums up each agent's attempts from a time on: from the tallies as far as they go, and
// then from the tasks. If that took many tasks, it tallies them for the next reader.
func (r Reader) sumsSince(ctx context.Context, start time.Time) (records.Sums, error) {
	var ledger records.Ledger
	view, err := r.store.Read(ctx, records.One(&ledger, records.LedgerKey))
	if err != nil {
		return nil, err
	}
	sums := records.Sums{}
	if ledger.Covers(start) {
		if err := r.addTallies(ctx, sums, &ledger, start); err != nil {
			return nil, err
		}
	}
	fresh, err := r.backlogSince(ctx, ledger.Untallied(start), view.Now)
	if err != nil {
		return nil, err
	}
	sums.AddSince(fresh.samples, start)
	_ = r.tally(ctx, &ledger, start, fresh) // a reader may have no right to write, and loses only time by that
	return sums, nil
}

// addTallies takes the oldest tally attempt by attempt, since the period may start within it.
func (r Reader) addTallies(ctx context.Context, sums records.Sums, ledger *records.Ledger, start time.Time) error {
	spans := slices.DeleteFunc(slices.Clone(ledger.Spans), func(s records.Span) bool { return s.Last.Before(start) })
	for len(spans) > 0 {
		var oldest records.Tally
		if _, err := r.store.Read(ctx, records.One(&oldest, spans[0].SamplesKey())); err != nil {
			return err
		}
		sums.AddSince(ledger.Listed(oldest.Samples()), start)
		// The open tally may have grown since the ledger was read, which only its samples can show.
		if spans = spans[1:]; len(spans) > 1 && !spans[0].First.Before(start) {
			if err := r.addWhole(ctx, sums, spans[:len(spans)-1]); err != nil {
				return err
			}
			spans = spans[len(spans)-1:]
		}
	}
	return nil
}

func (r Reader) addWhole(ctx context.Context, sums records.Sums, spans []records.Span) error {
	var keys []string
	for _, span := range spans {
		keys = append(keys, span.SumsKey())
	}
	var tallies []records.Tally
	_, err := r.store.Read(ctx, records.Some(&tallies, driver.Select{Keys: keys}))
	for i := range tallies {
		sums.Merge(tallies[i].Sums)
	}
	return err
}

// KeepTallies tallies the attempts that have ended since it last did, and drops the tallies that have
// outlived the retention. A monitor calls it now and then, so that nobody waits for statistics.
func (r Reader) KeepTallies(ctx context.Context) error {
	var ledger records.Ledger
	view, err := r.store.Read(ctx, records.One(&ledger, records.LedgerKey))
	if err != nil {
		return err
	}
	start := view.Now.Add(-view.Policy.Retention)
	fresh, err := r.backlogSince(ctx, ledger.Untallied(start), view.Now)
	if err == nil {
		err = r.tally(ctx, &ledger, start, fresh)
	}
	if err == nil && len(ledger.Spans) > 0 {
		err = r.store.Update(ctx, func(tx *records.Tx) error {
			tx.PruneTallies(&ledger, start)
			return nil
		}, records.One(&ledger, records.LedgerKey))
	}
	return err
}

// tally stores the part of a backlog that has settled, unless somebody else has.
func (r Reader) tally(ctx context.Context, ledger *records.Ledger, start time.Time, b backlog) error {
	if b.settledTasks < worthTallying {
		return nil
	}
	through := b.settledBy
	if len(b.samples) > mostAtOnce && b.samples[mostAtOnce].End < through.UnixMilli() {
		through = time.UnixMilli(b.samples[mostAtOnce].End + 1)
	}
	fresh := b.samples[:sort.Search(len(b.samples), func(i int) bool { return b.samples[i].End >= through.UnixMilli() })]
	var open records.Tally
	view, err := r.store.Read(ctx, records.One(&open, ledger.OpenSpan().SamplesKey()))
	if err != nil {
		return err
	}
	tx := records.NewTx(view)
	tx.AddTallies(ledger, open.Samples(), fresh, start, through)
	if err := r.store.Commit(ctx, tx); !errors.Is(err, driver.ErrConflict) {
		return err
	}
	return nil
}

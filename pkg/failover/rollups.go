package failover

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/rules/rollup"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/views"
)

const (
	rollUpEvery = time.Minute
	// settled is the age from which an attempt is sure to have been stored.
	settled = 3 * driver.CallTimeout
	// mostLoose bounds the loose rollups of one write.
	mostLoose = 200
)

// repeatRollUp runs beside the passes, since the first read of a long history takes seconds.
func (m *Monitor) repeatRollUp(ctx context.Context) {
	for timing.Sleep(ctx, rollUpEvery) {
		m.rollUp(ctx)
	}
}

// rollUpDue keeps a caller of Pass to the same pace.
func (m *Monitor) rollUpDue(now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	due := now.Sub(m.rolledAt).Abs() >= rollUpEvery
	if due {
		m.rolledAt = now
	}
	return due
}

// rollUp moves what has been counted into the rollups of hours and days. Readers lose only time if it fails.
func (m *Monitor) rollUp(ctx context.Context) {
	if m.options.DryRun {
		return
	}
	err := m.rollUpAttempts(ctx)
	for more := err == nil; more; {
		more, err = m.rollUpLoose(ctx)
	}
	if err != nil && !errors.Is(err, driver.ErrConflict) { // then another monitor is at it
		m.options.Logger.Debug("cannot roll up the statistics", "error", err)
	}
}

// rollUpAttempts writes one day at a time, so that no write is large.
func (m *Monitor) rollUpAttempts(ctx context.Context) error {
	var rolled records.Rolled
	view, err := m.store.Read(ctx, records.One(&rolled, records.RolledKey))
	if err != nil {
		return err
	}
	from, end := rolled.Until, view.Now.Add(-settled).Truncate(time.Second)
	rows, err := views.Of(m.store).Attempts(ctx, records.Latest(from, view.Now.Add(-view.RollupsKeptFor())))
	slices.SortFunc(rows, func(a, b rollup.Row) int { return a.At.Compare(b.At) })
	for err == nil && len(rows) > 0 && rows[0].At.Before(end) {
		until := records.RollupOf(records.Daily, rows[0].At).From.Add(records.Daily.Length())
		if until.After(end) {
			until = end
		}
		n, _ := slices.BinarySearchFunc(rows, until, func(row rollup.Row, t time.Time) int { return row.At.Compare(t) })
		err = m.addToRollups(ctx, rows[:n], func(_ *records.Tx, rolled *records.Rolled) error {
			if !rolled.Until.Equal(from) {
				return driver.ErrConflict
			}
			rolled.Until = until
			return nil
		})
		rows, from = rows[n:], until
	}
	return err
}

func (m *Monitor) rollUpLoose(ctx context.Context) (more bool, err error) {
	var loose []records.Rollup
	if _, err := m.store.Read(ctx, records.LooseRollups(&loose, mostLoose)); err != nil || len(loose) == 0 {
		return false, err
	}
	var rows []rollup.Row
	for i := range loose {
		rows = slices.AppendSeq(rows, loose[i].Rows.Rows())
	}
	err = m.addToRollups(ctx, rows, func(tx *records.Tx, _ *records.Rolled) error {
		for i := range loose {
			tx.Delete(&loose[i])
		}
		return nil
	})
	return err == nil && len(loose) == mostLoose, err
}

// addToRollups stores rows in their hours and days, and in the same write lets remove take them from where they were.
func (m *Monitor) addToRollups(ctx context.Context, rows []rollup.Row, remove func(*records.Tx, *records.Rolled) error) error {
	hours, keys := map[time.Time]bool{}, map[string]bool{}
	for _, row := range rows {
		hours[row.At.UTC().Truncate(time.Hour)] = true
	}
	for hour := range hours {
		keys[records.RollupOf(records.Hourly, hour).Key], keys[records.RollupOf(records.Daily, hour).Key] = true, true
	}
	var rolled records.Rolled
	var found []records.Rollup
	view, err := m.store.Read(ctx, records.One(&rolled, records.RolledKey),
		records.Some(&found, driver.Select{Keys: records.Keys(slices.Sorted(maps.Keys(keys)))}))
	if err != nil {
		return err
	}
	tx := records.NewTx(view)
	if err := remove(tx, &rolled); err != nil {
		return err
	}
	tx.RollUp(&rolled, rows, found)
	return m.store.Commit(ctx, tx)
}

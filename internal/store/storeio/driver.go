package storeio

import (
	"context"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Driver is a store whose calls have the deadline and the set-up that a Store's own have. It is what a monitor offers to others.
type Driver struct {
	driver.Store
	from Store
}

// Driver returns the store as one.
func (s Store) Driver() Driver { return Driver{s.handle.Store(), s} }

// Beat implements driver.Store.
func (d Driver) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	return write(ctx, d.from, driver.Store.Beat, beat)
}

// Take implements driver.Store.
func (d Driver) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	return write(ctx, d.from, driver.Store.Take, take)
}

// Commit implements driver.Store.
func (d Driver) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	return write(ctx, d.from, driver.Store.Commit, commit)
}

// Load implements driver.Store.
func (d Driver) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	return call(ctx, d.from, func(ctx context.Context) (driver.Snapshot, error) { return d.Store.Load(ctx, selects...) })
}

// LastOutage implements driver.Prober. A store that is none knows of no outage.
func (d Driver) LastOutage(ctx context.Context, agents []string) (driver.Outage, error) {
	prober, ok := d.Store.(driver.Prober)
	if !ok {
		return driver.Outage{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, driver.CallTimeout)
	defer cancel()
	return prober.LastOutage(ctx, agents)
}

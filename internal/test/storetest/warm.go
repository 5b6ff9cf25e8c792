package storetest

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Warm has Neo4j plan the usual statements, and changes no record of a fleet.
// A start or a change of schema empties its cache of plans, and on a busy machine
// one plan can outlast a call. Programs that keep running ride that out; a test
// that makes one call, or has thresholds of seconds, cannot.
func Warm(db *fleet.DB) {
	ctx, store, past := context.Background(), patient{storeio.Backend(db)}, time.Unix(1, 0)
	_, _ = store.Commit(ctx,
		driver.Commit{Deadline: past, Changes: []driver.Change{{Kind: driver.Mute, Key: "none", Expect: driver.Exists}}})
	_, _ = store.Beat(ctx, driver.Beat{Instance: "none", Agents: []string{"none"}})

	if prober, ok := store.Store.(driver.Prober); ok {
		ctx, cancel := unhurried(ctx)
		defer cancel()
		_, _ = prober.LastOutage(ctx, []string{"none"})
	}

	db = storeio.Wrap(rehearsal{store})
	quiet := slog.New(slog.DiscardHandler)
	_, _, _ = storeio.From(db).Take(ctx, records.View{Now: past}, []string{"none"}, records.Claim{ID: "none", Agent: "none"})
	_, _ = failover.Check(ctx, db, failover.CheckOptions{})
	_, _ = delegation.Enqueue(ctx, db, delegation.Request{Description: "none"})
	for _, dryRun := range []bool{false, true} { // a dry run goes on to the reads that follow a write
		if monitor, err := failover.NewMonitor(db, failover.MonitorOptions{Logger: quiet, DryRun: dryRun}); err == nil {
			_, _ = monitor.Pass(ctx)
		}
	}
	for _, instance := range []string{"", "none"} {
		for _, claimID := range []string{"", "none"} {
			_, _ = heartbeat.NewAgent(db, "none", heartbeat.WithInstance(instance)).Claim(ctx, heartbeat.WithClaimID(claimID))
		}
	}
	if writer, err := heartbeat.NewWriter(db, []string{"none"}); err == nil {
		_ = writer.Beat(ctx)
	}
}

// Patient returns a handle whose calls have all the time they need, for a test that changes the schema itself.
func Patient(db *fleet.DB) *fleet.DB { return storeio.Wrap(patient{storeio.Backend(db)}) }

type patient struct{ driver.Store }

func unhurried(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 7*time.Minute)
}

func (p patient) Beat(ctx context.Context, beat driver.Beat) (driver.Beaten, error) {
	ctx, cancel := unhurried(ctx)
	defer cancel()
	return p.Store.Beat(ctx, beat)
}

func (p patient) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	ctx, cancel := unhurried(ctx)
	defer cancel()
	return p.Store.Take(ctx, take)
}

func (p patient) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	ctx, cancel := unhurried(ctx)
	defer cancel()
	return p.Store.Load(ctx, selects...)
}

func (p patient) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	ctx, cancel := unhurried(ctx)
	defer cancel()
	return p.Store.Commit(ctx, commit)
}

// rehearsal is a store that commits nothing.
type rehearsal struct{ driver.Store }

func (rehearsal) Commit(context.Context, driver.Commit) (time.Time, error) {
	return time.Time{}, errors.New("this is a rehearsal")
}

//go:build linux

package faults

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/internal/seam"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// warm has a new Neo4j plan the usual statements, and changes no record. The
// store does that by itself within the default grace, but the suite's thresholds
// and grace last seconds, which a starved server can spend on one plan.
func warm(db *fleet.DB) {
	ctx, cancel := context.WithTimeout(context.Background(), longestOutage)
	defer cancel()
	store, past := records.Backend(db), time.Unix(1, 0)
	_, _ = store.Commit(ctx, seam.Commit{Deadline: past, Changes: []seam.Change{{Kind: seam.Mute, Key: "none", Expect: seam.Exists}}})
	_, _ = store.Beat(ctx, seam.Beat{Instance: "none", Agents: []string{"none"}})

	db = records.Wrap(rehearsal{store, ctx})
	quiet := slog.New(slog.DiscardHandler)
	_, _, _ = records.From(db).Take(ctx, records.View{Now: past}, []string{"none"}, records.Claim{ID: "none", Agent: "none"})
	_, _ = failover.Check(ctx, db, failover.CheckOptions{})
	_, _ = delegation.Enqueue(ctx, db, delegation.Request{Description: succeed})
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

// rehearsal is a store that has all the time it needs, and commits nothing.
type rehearsal struct {
	seam.Store
	patience context.Context
}

func (r rehearsal) Load(_ context.Context, selects ...seam.Select) (seam.Snapshot, error) {
	return r.Store.Load(r.patience, selects...)
}

func (r rehearsal) Take(_ context.Context, take seam.Take) (seam.Taken, error) {
	return r.Store.Take(r.patience, take)
}

func (rehearsal) Commit(context.Context, seam.Commit) (time.Time, error) {
	return time.Time{}, errors.New("this is a rehearsal")
}

package views_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// complete stores n tasks that agent a has just completed, which took 1 to n seconds.
func complete(f *fleettest.Fleet, n int) {
	now := f.Store.Now()
	var changes []driver.Change
	for i := 1; i <= n; i++ {
		changes = append(changes, driver.Change{Kind: driver.Task, Key: fmt.Sprint(now.Unix(), "-", i), Expect: driver.New,
			Set: driver.Props{
				driver.Status: "completed", driver.Own: true, driver.ClaimedBy: "a", driver.EndedAt: now,
				"claimed_at": now.Add(-time.Duration(i) * time.Second), "completed_at": now,
			}})
	}
	f.OK(errorOf(f.Store.Commit(f.Ctx, driver.Commit{Changes: changes})))
}

func ledgerOf(f *fleettest.Fleet) (ledger records.Ledger) {
	fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.One(&ledger, records.LedgerKey)))
	return ledger
}

func TestTalliesCountEachAttemptOnce(t *testing.T) {
	const day = 24 * time.Hour
	fleettest.Each(t, func(f *fleettest.Fleet) {
		stats := func(period time.Duration) views.AgentStats {
			all := fleettest.Must(reader(f).Stats(f.Ctx, period))
			require.Len(f, all, 1)
			return all[0]
		}
		f.Apply("policy: {retention: 168h}")
		f.Add("retried")
		f.OK(f.Claim("a").Fail(f.Ctx, errors.New("boom")))
		complete(f, 200)
		untallied := stats(time.Hour)
		assert.Empty(f, ledgerOf(f).Spans, "what has only just ended may not all be stored yet")
		f.Store.Advance(time.Minute)
		assert.Equal(f, untallied, stats(time.Hour))
		assert.Len(f, ledgerOf(f).Spans, 1, "a reader leaves a tally for the next")
		assert.Equal(f, untallied, stats(time.Hour))

		f.OK(f.Claim("a").Complete(f.Ctx, "done"))
		for _, pause := range []time.Duration{time.Hour, 25 * time.Hour, 25 * time.Hour, 25 * time.Hour} {
			f.Store.Advance(pause)
			complete(f, 200)
			f.Store.Advance(time.Minute)
			f.OK(reader(f).KeepTallies(f.Ctx))
		}
		require.Len(f, ledgerOf(f).Spans, 4)
		week := stats(7 * day)
		assert.Equal(f, []int{1002, 1001, 1}, []int{week.Runs, week.Completed, week.Failures})
		assert.Equal(f, []float64{100, 190, 200}, []float64{week.P50Seconds, week.P95Seconds, week.MaxSeconds})
		assert.Equal(f, 800, stats(75*time.Hour+30*time.Minute).Runs, "a period may start within a tally")
		assert.Equal(f, 200, stats(time.Hour).Runs)

		f.Store.Advance(5 * day)
		f.OK(reader(f).KeepTallies(f.Ctx))
		assert.Equal(f, 400, stats(7*day).Runs)
		var metas []records.Tally
		fleettest.Must(storeio.From(f.DB).Read(f.Ctx, records.Where(&metas, driver.Cond{Field: "sums", Op: driver.Present})))
		assert.Len(f, metas, 2, "the rest have outlived the retention")
	})
}

func TestAnAgentsPastIsWhatTheMonitorsFound(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		monitor := fleettest.Must(failover.NewMonitor(f.DB,
			failover.MonitorOptions{Interval: time.Minute, Logger: slog.New(slog.DiscardHandler)}))
		pass := func(then time.Duration) {
			fleettest.Must(monitor.Pass(f.Ctx))
			f.Store.Advance(then)
		}
		f.NothingFor("a")
		pass(time.Second) // between its first poll and its first beat
		writer := f.Up("a")
		pass(time.Minute)
		f.OK(writer.ReportExit(f.Ctx, heartbeat.Exit{Detail: "was killed"}))
		pass(time.Minute)
		f.Up("a")
		pass(time.Hour)
		f.Up("a")
		pass(time.Minute)
		f.OK(f.Op.SetMode(f.Ctx, "a", fleet.Retired))
		pass(time.Minute)
		pass(10 * time.Minute)

		var told []string
		for _, s := range fleettest.Must(reader(f).Agent(f.Ctx, "a")).States {
			told = append(told, fmt.Sprint(s.State, " ", s.To.Sub(s.From)))
		}
		assert.Equal(f, []string{"healthy 1m0s", "dead 1m0s", "unwatched 1h0m0s", "healthy 1m0s", "retired 1m0s",
			"unwatched 10m0s"}, told)
		assert.Equal(f, []views.AgentStats{{Agent: "a", Crashes: 1, Deaths: 1}},
			fleettest.Must(reader(f).Stats(f.Ctx, 2*time.Hour)))
		assert.Empty(f, fleettest.Must(reader(f).Stats(f.Ctx, time.Hour)))
	})
}

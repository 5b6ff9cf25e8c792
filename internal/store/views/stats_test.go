package views_test

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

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

package sidecar

import (
	"log/slog"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/monitor"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// newMonitor returns the monitor of --monitor, or nil if the store is itself a monitor's.
func newMonitor(db *fleet.DB, log *slog.Logger) (*monitor.Monitor, error) {
	if storeenv.ThroughMonitor(db) {
		log.Info("no second monitor is started, since the store is " + db.String())
		return nil, nil
	}
	passes := failover.MonitorOptions{Interval: time.Second, Logger: log}
	m, err := monitor.New(db, monitor.Options{Passes: passes, Alerts: webhook.Options{}.WithEnv(cli.Getenv)})
	if err != nil { // to stop would have the agents called dead
		log.Error("the monitor runs on, but sends no alerts and no pings", timing.ErrorAttrs(err)...)
		return monitor.New(db, monitor.Options{Passes: passes})
	}
	return m, nil
}

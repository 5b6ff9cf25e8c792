package sidecar

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// monitor is the monitor of --monitor, with its alerts and pings.
type monitor struct {
	*failover.Monitor
	sender *webhook.Sender
	log    *slog.Logger
	passed atomic.Bool // the latest pass succeeded
}

func newMonitor(db *fleet.DB, log *slog.Logger) (*monitor, error) {
	const interval = time.Second
	m := &monitor{log: log}
	var err error
	m.sender, err = webhook.New(db, webhook.Options{Interval: interval, Logger: log}.WithEnv(cli.Getenv))
	if err != nil { // to stop would have the agents called dead
		log.Error("the monitor runs on, but sends no alerts and no pings", timing.ErrorAttrs(err)...)
		m.sender, _ = webhook.New(db, webhook.Options{}) // the zero options are valid
	}
	m.Monitor, err = failover.NewMonitor(db, failover.MonitorOptions{Interval: interval, Logger: log, AfterPass: m.notePass})
	return m, err
}

func (m *monitor) notePass(_ failover.PassReport, err error) {
	m.passed.Store(err == nil)
	m.sender.NotePass(err)
}

// Pass makes a pass outside Run, and notes it as Run would.
func (m *monitor) Pass(ctx context.Context) (failover.PassReport, error) {
	report, err := m.Monitor.Pass(ctx)
	m.notePass(report, err)
	return report, err
}

func (m *monitor) alert(ctx context.Context) error {
	m.sender.Run(ctx)
	return nil
}

// lastAlerts tells of the exit that ends this program, which may have been the only monitor.
// It is brief, since whoever waits for the program is waiting to restart the agent.
func (m *monitor) lastAlerts() {
	if !m.passed.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := m.sender.Flush(ctx); err != nil {
		m.log.Warn("the last alerts are kept for the next monitor", timing.ErrorAttrs(err)...)
	}
}

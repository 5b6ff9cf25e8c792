// Package monitor wires a monitor: its passes, its alerts and pings, and the server beside them.
// `lubdub monitor`, `lubdub watch` and a sidecar's --monitor all run this one.
package monitor

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/monitor/webhook"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Options configures a Monitor. The zero value makes passes, and tells only the log.
type Options struct {
	Passes failover.MonitorOptions
	Alerts webhook.Options
	// Server, if there is one, answers on Listener for as long as Run runs.
	Server   Server
	Listener net.Listener
}

// Server is the HTTP API. It is an interface so that a program with no use for it need not link it.
type Server interface {
	Serve(context.Context, net.Listener) error
	NotePass(failover.PassReport, error)
	NoteDelivery(error)
}

// Monitor is safe for concurrent use.
type Monitor struct {
	db      *fleet.DB
	options Options
	log     *slog.Logger
	passes  *failover.Monitor
	alerts  *webhook.Sender
	passed  atomic.Bool // the latest pass succeeded
}

// New returns a Monitor. It does not contact the store.
func New(db *fleet.DB, o Options) (m *Monitor, err error) {
	m = &Monitor{db: db, options: o, log: cmp.Or(o.Passes.Logger, slog.Default())}
	o.Alerts.Interval, o.Alerts.Logger, o.Passes.AfterPass = o.Passes.Interval, m.log, m.notePass
	if o.Server != nil {
		o.Alerts.AfterSend = o.Server.NoteDelivery
	}
	if m.alerts, err = webhook.New(db, o.Alerts); err != nil {
		return nil, err
	}
	if m.passes, err = failover.NewMonitor(db, o.Passes); err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Monitor) notePass(report failover.PassReport, err error) {
	m.passed.Store(err == nil)
	m.alerts.NotePass(err)
	if m.options.Server != nil {
		m.options.Server.NotePass(report, err)
	}
}

// Run runs until ctx ends. If the passes cannot start or the server fails, all of it stops.
func (m *Monitor) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var beside sync.WaitGroup
	var serveErr error
	if server := m.options.Server; server != nil {
		beside.Go(func() {
			defer stop()
			serveErr = server.Serve(ctx, m.options.Listener)
		})
	}
	beside.Go(func() { m.alerts.Run(ctx) })
	err := m.passes.Run(ctx)
	stop()
	beside.Wait()
	return cmp.Or(err, serveErr)
}

// Once is an alternative to Run, for cron: one pass, and its alerts and its ping.
func (m *Monitor) Once(ctx context.Context) (failover.PassReport, error) {
	report, err := m.passes.Pass(ctx)
	if !m.options.Passes.DryRun {
		err = m.alerts.AfterOnePass(ctx, err)
	}
	return report, err
}

// Pass makes a pass now, beside Run or after it.
func (m *Monitor) Pass(ctx context.Context) (failover.PassReport, error) {
	report, err := m.passes.Pass(ctx)
	m.notePass(report, err)
	return report, err
}

// LastAlerts tells, after Run, of the exit that ends this program, which may have had the only monitor.
// It is brief, since whoever waits for the program is waiting to restart the agent.
func (m *Monitor) LastAlerts() {
	if !m.passed.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := m.alerts.Flush(ctx); err != nil {
		m.log.Warn("the last alerts are kept for the next monitor", timing.ErrorAttrs(err)...)
	}
}

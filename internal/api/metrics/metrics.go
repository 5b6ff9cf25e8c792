// Package metrics serves a monitor's Prometheus metrics.
//
// What describes the fleet is read from the store at each scrape and never
// kept, so a store that is away leaves lubdub_store_up 0 and no stale series.
package metrics

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Metrics is the /metrics page of one process. It is safe for concurrent use.
type Metrics struct {
	http.Handler
	passes, events, deliveries *prometheus.CounterVec
	lastPass                   prometheus.Gauge
}

// New returns the metrics of a fleet. It does not contact the store.
func New(db *fleet.DB) *Metrics {
	m := &Metrics{
		passes:     outcomes("lubdub_monitor_passes_total", "Passes of this monitor."),
		deliveries: outcomes("lubdub_webhook_deliveries_total", "Tries to deliver a webhook message."),
		events: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "lubdub_events_total", Help: "Events that this monitor's passes stored.",
		}, []string{"code", "change"}),
		lastPass: prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "lubdub_monitor_last_pass_timestamp_seconds",
			Help: "When this monitor's last good pass ended; 0 if there has been none.",
		}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.passes, m.events, m.deliveries, m.lastPass, fleetCollector{db},
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.Handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return m
}

// outcomes starts both of its series at zero, so that the first error shows as an increase.
func outcomes(name, help string) *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
	counter.WithLabelValues("ok")
	counter.WithLabelValues("error")
	return counter
}

func result(err error) string {
	if err != nil {
		return "error"
	}
	return "ok"
}

// NotePass counts a pass and its events.
func (m *Metrics) NotePass(report failover.PassReport, err error) {
	m.passes.WithLabelValues(result(err)).Inc()
	if err == nil {
		m.lastPass.SetToCurrentTime()
	}
	for _, event := range report.Events {
		m.events.WithLabelValues(label(string(event.Code)), string(event.Change)).Inc()
	}
}

// NoteDelivery counts a try to deliver a webhook message.
func (m *Metrics) NoteDelivery(err error) { m.deliveries.WithLabelValues(result(err)).Inc() }

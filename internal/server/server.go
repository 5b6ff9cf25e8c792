// Package server is a monitor's HTTP server: the API, the dashboard, the
// metrics and its own health.
//
// It holds no rule and no fact about the fleet. Each route calls the library,
// so any number of servers can front one store, and a request may be repeated
// on another. A store that is away gives 503, never an old answer.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/server/dashboard"
	"github.com/lubdub-go/lubdub/internal/server/metrics"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	maxConnections = 4096
	maxWaiting     = 2048    // long polls, which leaves connections for beats
	maxBody        = 8 << 20 // 1 MiB of text, with every byte escaped
	maxHeader      = 64 << 10

	headerTimeout  = 10 * time.Second
	readTimeout    = 30 * time.Second
	requestTimeout = 90 * time.Second // the longest wait, and the store's calls around it
	writeTimeout   = requestTimeout + readTimeout
	idleTimeout    = time.Minute
	shutdownGrace  = 5 * time.Second
)

// Options configures a Server. The zero value serves loopback, with no token.
type Options struct {
	// Token allows everything, and ReadToken only reading.
	Token, ReadToken string
	// AllowHosts are the names, besides localhost, by which a server with no token may be called.
	AllowHosts []string
	// Interval is the time between the passes that it is told of.
	Interval time.Duration
	Logger   *slog.Logger
}

// Server is the handler of every route. It is safe for concurrent use.
type Server struct {
	db       *fleet.DB
	operator *failover.Operator
	log      *slog.Logger
	gate     gate
	mux      *http.ServeMux
	api      huma.API
	metrics  *metrics.Metrics
	passes   passLog
	overview overviewCache

	waiting atomic.Int64
	// stopping ends when the server does, and long polls with it.
	stopping context.Context
	stop     context.CancelFunc
}

// New returns a Server. It does not contact the store.
func New(db *fleet.DB, o Options) (*Server, error) {
	gate, err := newGate(o)
	if err != nil {
		return nil, err
	}
	s := &Server{
		db: db, operator: failover.NewOperator(db), log: cmp.Or(o.Logger, slog.Default()), gate: gate,
		mux: http.NewServeMux(), metrics: metrics.New(db), passes: passLog{interval: o.Interval},
	}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.addRoutes()
	s.mux.Handle("GET /metrics", s.metrics)
	s.mux.Handle("GET /{$}", dashboard.Handler())
	s.mux.Handle("GET /assets/", dashboard.Handler())
	return s, nil
}

// NotePass takes the outcome of a pass, for /healthz and the metrics. It fits [failover.MonitorOptions.AfterPass].
func (s *Server) NotePass(report failover.PassReport, err error) {
	s.passes.note(err)
	s.metrics.NotePass(report, err)
}

// NoteDelivery takes the outcome of a try to deliver a webhook message, for the metrics.
func (s *Server) NoteDelivery(err error) { s.metrics.NoteDelivery(err) }

// Listen opens HOST:PORT, or a bare port on loopback. Without a token it refuses any but a loopback address.
func (s *Server) Listen(address string) (net.Listener, error) {
	resolved, err := s.gate.listenAddress(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, errs.Errorf("%w", err).WithHint("Choose another address with --listen.")
	}
	return listener, nil
}

// Serve answers on listener until ctx ends. It then ends the long polls, lets
// other requests finish for a few seconds, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, ConnState: limitConnections(maxConnections), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		s.stop()
		return errors.Join(fmt.Errorf("the HTTP server stopped: %w", err), server.Close())
	case <-ctx.Done():
	}
	s.stop()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // cuts off those that are left
	}
	<-failed
	return nil
}

// limitConnections closes a connection past the limit at once, where leaving it in the backlog would hang its client.
func limitConnections(limit int64) func(net.Conn, http.ConnState) {
	var open atomic.Int64
	return func(conn net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			if open.Add(1) > limit {
				_ = conn.Close()
			}
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		}
	}
}

// ServeHTTP admits a request and routes it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	canWrite, refusal := s.gate.admit(r)
	if refusal = cmp.Or(refusal, checkTarget(r)); refusal != nil {
		refusal.write(w)
		return
	}
	if _, pattern := s.mux.Handler(r); pattern == "" {
		w = unrouted{w}
	}
	ctx, cancel := context.WithTimeout(context.WithValue(r.Context(), canWriteKey{}, canWrite), requestTimeout)
	defer cancel()
	s.mux.ServeHTTP(w, r.WithContext(ctx))
}

type canWriteKey struct{}

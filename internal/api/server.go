// Package api is a monitor's HTTP server: the API, the dashboard, the
// metrics and its own health.
//
// It holds no rule and no fact about the fleet. Each route calls the library,
// so any number of servers can front one store, and a request may be repeated
// on another. A store that is away gives 503, never an old answer.
package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/lubdub-go/lubdub/internal/api/dashboard"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/api/metrics"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/urlstore"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Options configures a Server. The zero value serves its own user and root, on loopback.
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
	relay    relay

	agents *agentRoutes
	router http.Handler
	stop   context.CancelFunc // ends the long polls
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
	s.agents = &agentRoutes{API: host.NewVerbs(db, "", "")}
	s.agents.stopping, s.stop = context.WithCancel(context.Background())
	s.router = front.Router(s.mux, "See "+documentPath+".")
	s.addRoutes()
	s.relay.Driver, s.relay.store = storeio.From(db).Driver(), storeio.From(db)
	urlstore.Serve(s.mux, &s.relay)
	s.mux.Handle("GET "+metricsPath, s.metrics)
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
	if s.gate.tokenless() && !canTellCallers(listener) {
		s.gate.madeToken = rand.Text()
	}
	return listener, nil
}

// Link returns the dashboard's address. It has the token if the server had to make one.
func (s *Server) Link(listener net.Listener) string {
	link := "http://" + listener.Addr().String()
	if s.gate.madeToken != "" {
		link += "/#token=" + s.gate.madeToken
	}
	return link
}

// Serve answers on listener until ctx ends. It then ends the long polls, lets
// other requests finish for a few seconds, and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	const grace = 5 * time.Second
	context.AfterFunc(ctx, s.stop)
	defer s.stop()
	defer timing.Go(ctx, func(ctx context.Context) { s.relay.announce(ctx, listener) })()
	return front.Serve(ctx, listener, s, grace, s.log)
}

// ServeHTTP admits a request and routes it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	canWrite, refusal := s.gate.admit(r)
	if refusal != nil {
		refusal.Write(w)
		return
	}
	s.router.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), canWriteKey{}, canWrite)))
}

type canWriteKey struct{}

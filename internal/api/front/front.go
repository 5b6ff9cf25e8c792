// Package front is what stands before the routes of the monitor and of a sidecar's socket alike: limits, and refusals.
package front

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/errs"
)

// ReadTimeout is how long a request may take to arrive.
const ReadTimeout = 30 * time.Second

const (
	maxConnections = 4096
	maxHeader      = 64 << 10

	headerTimeout  = 10 * time.Second
	requestTimeout = 90 * time.Second // the longest wait, and the store's calls around it
	writeTimeout   = requestTimeout + ReadTimeout
	idleTimeout    = time.Minute
)

// Serve answers on listener until ctx ends. It then lets requests finish for as long as grace, and returns nil.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler, grace time.Duration, log *slog.Logger) error {
	server := &http.Server{
		Handler: handler, ConnState: limitConnections(maxConnections), MaxHeaderBytes: maxHeader,
		ReadHeaderTimeout: headerTimeout, ReadTimeout: ReadTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(fmt.Errorf("the HTTP server stopped: %w", err), server.Close())
	case <-ctx.Done():
	}
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if server.Shutdown(finishing) != nil {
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

// Router passes requests to mux, within the limits. elsewhere is the next step for a caller who finds no route.
func Router(mux *http.ServeMux, elsewhere string) http.Handler {
	noRoute := apierror.New(http.StatusNotFound, "not_found", "there is no such route\n%s", elsewhere)
	turnstile := input.NewTurnstile()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect an empty name away.
		if escaped := r.URL.EscapedPath(); path.Clean(escaped) != escaped {
			noRoute.Write(w)
			return
		}
		if err := input.Query(r); err != nil {
			apierror.Invalid("%s", errs.Text(err)).Write(w)
			return
		}
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{w, noRoute}
		}
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		r = r.WithContext(ctx)
		defer turnstile.Admit(r)()
		mux.ServeHTTP(w, r)
	})
}

// unrouted replaces the mux's plain-text 404 and 405.
type unrouted struct {
	http.ResponseWriter
	refusal *apierror.Error
}

func (u unrouted) Write(text []byte) (int, error) { return len(text), nil }

func (u unrouted) WriteHeader(status int) {
	if status == http.StatusMethodNotAllowed {
		allowed := u.Header().Get("Allow")
		u.refusal = apierror.New(status, "method_not_allowed", "this route does not take that method\nUse %s.", allowed)
	}
	u.refusal.Write(u.ResponseWriter)
}

// TooLarge refuses a body that is over the limit.
func TooLarge() *apierror.Error {
	return apierror.New(http.StatusRequestEntityTooLarge, "too_large",
		"the body is over the limit of %d MiB\nStore it elsewhere and pass a reference.", input.MaxBody>>20)
}

// TooSlow refuses a body that did not arrive.
func TooSlow() *apierror.Error {
	return apierror.New(http.StatusRequestTimeout, "timeout", "the body did not arrive within %s\nSend it again.", ReadTimeout)
}

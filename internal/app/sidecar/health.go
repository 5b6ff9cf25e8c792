package sidecar

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// turning reports whether the beat loop has not hung. Neither an outage nor bad
// settings count against it: a restart would mend neither, and would end the child.
func turning(status host.WriterStatus, now time.Time) bool {
	const longestTry = 6 * driver.CallTimeout
	return status.NextBeat.IsZero() || now.Sub(status.NextBeat) < longestTry
}

// serveHealth answers yes or no and tells nothing else, so it needs no token.
func (s *sidecar) serveHealth(ctx context.Context) error {
	address := s.listen
	if port := strings.TrimPrefix(address, ":"); !strings.ContainsAny(port, ":.") {
		address = "127.0.0.1:" + port
	}
	listener, err := new(net.ListenConfig).Listen(context.WithoutCancel(ctx), "tcp", address)
	if err != nil {
		return errs.Errorf("cannot serve the health endpoint: %w", err).WithHint("Give --listen a free HOST:PORT.")
	}
	s.log.Info("serving /healthz and /readyz", "address", listener.Addr().String())

	mux := http.NewServeMux()
	answer := func(path, trouble string, well func(host.WriterStatus) bool) {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			var status host.WriterStatus
			if writer := s.latestWriter.Load(); writer != nil {
				status = writer.Status()
			}
			if !well(status) {
				http.Error(w, trouble, http.StatusServiceUnavailable)
				return
			}
			_, _ = io.WriteString(w, "ok\n")
		})
	}
	answer("/healthz", "the beat loop has hung", func(status host.WriterStatus) bool { return turning(status, time.Now()) })
	answer("/readyz", "the latest beat was not stored", func(status host.WriterStatus) bool {
		return status.Err == nil && !status.LastBeat.IsZero() && turning(status, time.Now())
	})
	const patience = 5 * time.Second
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: patience,
		MaxHeaderBytes: 8 << 10}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}

package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/loop"
)

// pingSpacing is the least time between pings.
const pingSpacing = 20 * time.Second

// Pinger feeds a dead-man's switch: a service that raises an alarm when it is no longer called.
type Pinger struct {
	to     endpoint
	log    *slog.Logger
	passed chan struct{}
}

// NewPinger returns a Pinger for a URL.
func NewPinger(address string, log *slog.Logger) (*Pinger, error) {
	to, err := newEndpoint("the ping address", address)
	if err != nil {
		return nil, err
	}
	return &Pinger{to: to, log: log, passed: make(chan struct{}, 1)}, nil
}

// NotePass asks for a ping if the pass succeeded. It does not block.
func (p *Pinger) NotePass(err error) {
	if err == nil {
		select {
		case p.passed <- struct{}{}:
		default:
		}
	}
}

// Run pings after successful passes until ctx ends.
func (p *Pinger) Run(ctx context.Context) {
	pings := loop.NewFailureLog(p.log, "the ping failed", "pings succeed again")
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.passed:
		}
		pings.Note(ctx, p.Ping(ctx))
		loop.Sleep(ctx, pingSpacing)
		select {
		case <-p.passed: // too old to vouch for
		default:
		}
	}
}

// Ping calls the URL once.
func (p *Pinger) Ping(ctx context.Context) error {
	return p.to.call(ctx, http.MethodGet, http.Header{}, nil)
}

package webhook

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/timing"
)

// pingSpacing is the least time between pings.
const pingSpacing = 20 * time.Second

// pinger feeds a dead-man's switch: a service that raises an alarm when it is no longer called.
type pinger struct {
	to     endpoint
	log    *slog.Logger
	passed chan struct{}
}

func newPinger(address string, log *slog.Logger) (*pinger, error) {
	to, err := newEndpoint("the ping address", address)
	if err != nil {
		return nil, err
	}
	return &pinger{to: to, log: log, passed: make(chan struct{}, 1)}, nil
}

// notePass asks for a ping if the pass succeeded. It does not block.
func (p *pinger) notePass(err error) {
	if err == nil {
		select {
		case p.passed <- struct{}{}:
		default:
		}
	}
}

// run pings after successful passes until ctx ends.
func (p *pinger) run(ctx context.Context) {
	pings := timing.NewFailureLog(p.log, "the ping failed", "pings succeed again")
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.passed:
		}
		pings.Note(ctx, p.ping(ctx))
		timing.Sleep(ctx, pingSpacing)
		select {
		case <-p.passed: // too old to vouch for
		default:
		}
	}
}

func (p *pinger) ping(ctx context.Context) error {
	return p.to.call(ctx, http.MethodGet, http.Header{}, nil)
}

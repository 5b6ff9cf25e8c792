package heartbeat

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// waits are what a claim's handler is waiting for. The store is told again and again, so that a frozen waiter shows.
type waits struct {
	mu       sync.Mutex
	open     []string
	renewing bool

	telling chan struct{} // a lock, which keeps the reports in order
	told    bool          // the store may have a wait
}

// withWaits returns a handler's context, under which a wait is reported for its claim.
func withWaits(ctx context.Context, c *Claim) context.Context {
	c.waits.telling = make(chan struct{}, 1)
	return timing.WithWaiter(ctx, func(what string) func() {
		c.changeWaits(ctx, func(open []string) []string { return append(open, what) })
		return sync.OnceFunc(func() {
			c.changeWaits(ctx, func(open []string) []string {
				i := slices.Index(open, what)
				return slices.Delete(open, i, i+1)
			})
		})
	})
}

func (c *Claim) changeWaits(ctx context.Context, change func([]string) []string) {
	c.waits.mu.Lock()
	c.waits.open = change(c.waits.open)
	start := !c.waits.renewing
	c.waits.renewing = true
	c.waits.mu.Unlock()
	_ = c.tellOfWaits(ctx) // renewWaits repeats it
	if start {
		go c.renewWaits(ctx)
	}
}

// renewWaits runs until the handler's context ends. It writes while a wait is open, and until the end of one is stored.
func (c *Claim) renewWaits(ctx context.Context) {
	for pause := time.Second; timing.Sleep(ctx, min(pause, c.renewalPace(ctx))); {
		if pause = time.Second; !errors.Is(c.tellOfWaits(ctx), fleet.ErrUnavailable) {
			pause = c.renewalPace(ctx)
		}
	}
}

func (c *Claim) renewalPace(ctx context.Context) time.Duration {
	return agentapi.LimitsNow(ctx, c.api, c.ClaimedBy).RenewWait.Duration()
}

func (c *Claim) tellOfWaits(ctx context.Context) error {
	select {
	case c.waits.telling <- struct{}{}:
		defer func() { <-c.waits.telling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	report := agentapi.ProgressRequest{Waited: true}
	c.waits.mu.Lock()
	if len(c.waits.open) > 0 {
		report = agentapi.ProgressRequest{WaitingFor: c.waits.open[0]}
	}
	c.waits.mu.Unlock()
	if report.Waited && !c.waits.told {
		return nil
	}
	err := c.report(ctx, report)
	c.waits.told = err != nil || !report.Waited
	return err
}

package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ClaimOption configures one call of [Agent.Claim].
type ClaimOption func(*claimRequest)

type claimRequest struct {
	id        string
	mayRepeat bool
	wait      time.Duration
	// needsInstance fails the claim with errInstanceEnded, rather than have it belong to no instance.
	needsInstance bool
	// lull is given what to wait for in case the claim finds nothing.
	lull *lull
}

// WithClaimID names the claim, so that repeating it after a lost reply, even
// from another process, returns the same task. Use a new id for each task.
func WithClaimID(id string) ClaimOption {
	return func(r *claimRequest) { r.id, r.mayRepeat = id, id != "" }
}

// WithWait waits up to d for a task before giving up with [fleet.ErrNoTask].
func WithWait(d time.Duration) ClaimOption { return func(r *claimRequest) { r.wait = d } }

// Claim takes the next task from the agent's own queue, the queues of the roles
// that it holds, and the pool: highest priority first, then oldest. It returns
// [fleet.ErrNoTask] if there is none, or the agent is not active, or it is
// cooling down. Either way it counts as a functional heartbeat.
//
// If the reply is lost, the next Claim on this Agent finds the same task.
func (a *Agent) Claim(ctx context.Context, options ...ClaimOption) (*Claim, error) {
	request := claimRequest{lull: &lull{}}
	for _, option := range options {
		option(&request)
	}
	if err := cmp.Or(a.invalid, limits.OptionalName("claim id", request.id)); err != nil {
		return nil, err
	}
	giveUp := time.Now().Add(request.wait)
	for {
		claim, err := a.claimOnce(ctx, request)
		left := time.Until(giveUp)
		if !errors.Is(err, fleet.ErrNoTask) || left <= 0 {
			return claim, err
		}
		waiting := wake.Gated(ctx)
		a.await(waiting, *request.lull, 0, left)
		if waiting.Err() != nil {
			return nil, err
		}
	}
}

// unanswered is a claim that may have landed, or may yet until a time.
type unanswered struct {
	id    string
	until time.Time
}

// claimOnce gives a claim with no id of the caller's one of its own: that of an unanswered claim, if there is one.
func (a *Agent) claimOnce(ctx context.Context, request claimRequest) (*Claim, error) {
	if request.id != "" {
		return a.dequeue(ctx, request)
	}
	open, repeated := a.popUnanswered()
	mayStillLand := !time.Now().After(open.until)
	named := request
	named.id, named.mayRepeat = open.id, repeated
	claim, err := a.dequeue(ctx, named)
	switch {
	case errors.Is(err, fleet.ErrClaimLost): // it landed, and has since ended
		return a.claimOnce(ctx, request)
	case errors.Is(err, fleet.ErrUnavailable):
		a.pushUnanswered(unanswered{open.id, time.Now().Add(driver.CallTimeout)})
	case err != nil && mayStillLand:
		a.pushUnanswered(open)
	}
	return claim, err
}

// popUnanswered returns the latest unanswered claim, or else a new id.
func (a *Agent) popUnanswered() (open unanswered, found bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	last := len(a.unanswered) - 1
	if last < 0 {
		return unanswered{id: random.ID()}, false
	}
	open, a.unanswered = a.unanswered[last], a.unanswered[:last]
	return open, true
}

func (a *Agent) pushUnanswered(open unanswered) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unanswered = append(a.unanswered, open)
}

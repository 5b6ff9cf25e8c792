package heartbeat

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ClaimOption configures one call of [Agent.Claim].
type ClaimOption func(*claimSettings)

type claimSettings struct {
	id   string
	wait time.Duration
}

// WithClaimID names the claim, so that repeating it after a lost reply, even
// from another process, returns the same task. Use a new id for each task.
func WithClaimID(id string) ClaimOption { return func(s *claimSettings) { s.id = id } }

// WithWait waits up to d for a task before giving up with [fleet.ErrNoTask].
func WithWait(d time.Duration) ClaimOption { return func(s *claimSettings) { s.wait = d } }

// Claim takes the next task from the agent's own queue, the queues of the roles
// that it holds, and the pool: highest priority first, then oldest. It returns
// [fleet.ErrNoTask] if there is none, or the agent is not active, or it is
// cooling down. Either way it counts as a functional heartbeat.
//
// If the reply is lost, the next Claim on this Agent finds the same task.
func (a *Agent) Claim(ctx context.Context, options ...ClaimOption) (*Claim, error) {
	var s claimSettings
	for _, option := range options {
		option(&s)
	}
	if a.invalid != nil {
		return nil, a.invalid
	}
	request := a.claimRequest()
	request.ClaimID = s.id
	for giveUp := time.Now().Add(s.wait); ; {
		reply, err := a.claimOnce(ctx, a.api, request)
		switch {
		case err != nil:
			return nil, err
		case reply.Task != nil:
			return newClaim(a.api, reply), nil
		}
		if again, err := agentapi.AwaitUntil(ctx, a.api, a.name, reply.Idle, giveUp); !again {
			return nil, cmp.Or(err, reply.NoTask())
		}
	}
}

func (a *Agent) claimRequest() agentapi.ClaimRequest {
	return agentapi.ClaimRequest{Expect: agentapi.SecondsOf(a.expect), Tier: strings.TrimSpace(a.tier), Budget: a.budget}
}

// unanswered is a claim that may have landed, or may yet until a time.
type unanswered struct {
	id    string
	until time.Time
}

// claimOnce gives a claim with no id of the caller's one of its own: that of an unanswered claim, if there is one.
func (a *Agent) claimOnce(ctx context.Context, api agentapi.API, request agentapi.ClaimRequest) (agentapi.ClaimReply, error) {
	if request.ClaimID != "" {
		return api.Claim(ctx, a.name, request)
	}
	open, repeated := a.popUnanswered()
	mayStillLand := !time.Now().After(open.until)
	named := request
	named.ClaimID, named.FirstTry = open.id, !repeated
	reply, err := api.Claim(ctx, a.name, named)
	switch {
	case errors.Is(err, fleet.ErrClaimLost): // it landed, and has since ended
		return a.claimOnce(ctx, api, request)
	case errors.Is(err, fleet.ErrUnavailable):
		a.pushUnanswered(unanswered{open.id, time.Now().Add(driver.CallTimeout)})
	case reply.Task == nil && mayStillLand:
		a.pushUnanswered(open)
	}
	return reply, err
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

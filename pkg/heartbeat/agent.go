package heartbeat

import (
	"cmp"
	"context"
	"sync"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Agent acts for one named agent. It is safe for concurrent use.
type Agent struct {
	name string
	settings
	member *host.Member
	api    agentapi.API // for calls outside Work and Turns
	// invalid is what NewAgent could not return. Every verb does.
	invalid error

	mu         sync.Mutex
	unanswered []unanswered // claims that may have landed
}

// NewAgent returns an Agent. It does not contact the store: an agent is
// registered by its first act. A bad name or option fails every verb with [fleet.ErrInvalid].
func NewAgent(db *fleet.DB, name string, options ...Option) *Agent {
	s := newSettings(options)
	machine := "" // where to look for the agent's instance
	if !s.instanceSet {
		s.instance, machine = getenv("LUBDUB_INSTANCE"), s.host
	}
	a := &Agent{name: name, settings: s}
	a.member = &host.Member{Options: s.hostOptions(), DB: db, Agent: name, Named: s.instanceSet}
	a.invalid = cmp.Or(host.CheckClaim(name, a.claimRequest()), limits.OptionalName("instance id", s.instance), s.checkForAgent())
	if db == nil {
		a.invalid = cmp.Or(a.invalid, errNoDB)
		return a
	}
	a.api = host.Reach(db, s.instance, machine)
	return a
}

var errNoDB = errs.Invalidf("the agent has no DB").WithHint("Only its turns can do without one, under a sidecar.")

// Beat writes a functional heartbeat for work that is not a task.
// Call it when something has been done, never from a timer.
func (a *Agent) Beat(ctx context.Context) error {
	if a.invalid != nil {
		return a.invalid
	}
	return a.api.Beat(ctx, a.name)
}

// PickModel returns the first of the agent's models in a tier (simple, medium,
// complex or review) that is not cooling down, or [fleet.ErrNoModel].
func (a *Agent) PickModel(ctx context.Context, tier string) (string, error) {
	if a.invalid != nil {
		return "", a.invalid
	}
	return a.api.PickModel(ctx, a.name, tier)
}

// Inbox returns up to 1,000 of the agent's unread notifications, oldest first.
func (a *Agent) Inbox(ctx context.Context) ([]fleet.Notification, error) {
	if a.invalid != nil {
		return nil, a.invalid
	}
	return a.api.Inbox(ctx, a.name)
}

// MarkRead takes notifications out of the agent's inbox. It passes over ids that are not there.
func (a *Agent) MarkRead(ctx context.Context, ids ...string) error {
	if a.invalid != nil {
		return a.invalid
	}
	return a.api.MarkRead(ctx, a.name, agentapi.ReadRequest{IDs: ids})
}

package heartbeat

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Agent acts for one named agent. It is safe for concurrent use.
type Agent struct {
	store storeio.Store
	name  string
	settings
	// invalid is what NewAgent could not return. Every verb does.
	invalid error

	busyState atomic.Pointer[queueState] // the last read, while claims keep finding tasks
	presences presences

	mu         sync.Mutex
	queues     []string           // as of the last read
	unanswered []unanswered       // claims that may have landed
	lostRuns   map[runSlot]string // by what was asked, the id of a run whose write may have landed
}

// NewAgent returns an Agent. It does not contact the store: an agent is
// registered by its first act. A bad name or option fails every verb with [fleet.ErrInvalid].
func NewAgent(db *fleet.DB, name string, options ...Option) *Agent {
	s := newSettings(options)
	if !s.instanceSet {
		s.instance = getenv("LUBDUB_INSTANCE")
	}
	s.tier = human.Tidy(s.tier)
	if db == nil {
		return &Agent{name: name, settings: s, invalid: cmp.Or(limits.AgentName(name), errNoDB)}
	}
	agent := newAgent(storeio.From(db), name, s)
	agent.invalid = cmp.Or(agent.invalid, s.checkForAgent())
	return agent
}

var errNoDB = errs.Invalidf("the agent has no DB").WithHint("Only its turns can do without one, under a sidecar.")

func newAgent(store storeio.Store, name string, s settings) *Agent {
	invalid := cmp.Or(limits.AgentName(name), limits.OptionalName("instance id", s.instance), checkExpect(s.expect))
	if s.tier != "" {
		invalid = cmp.Or(invalid, checkTier(s.tier))
	}
	queues := queuesOf(name, store.Policy().Policy, nil)
	return &Agent{store: store, name: name, settings: s, invalid: invalid, queues: queues, lostRuns: map[runSlot]string{}}
}

// Beat writes a functional heartbeat for work that is not a task.
// Call it when something has been done, never from a timer.
func (a *Agent) Beat(ctx context.Context) error {
	if a.invalid != nil {
		return a.invalid
	}
	return a.store.Act(ctx, a.name, a.instance)
}

// PickModel returns the first of the agent's models in a tier (simple, medium,
// complex or review) that is not cooling down, or [fleet.ErrNoModel].
func (a *Agent) PickModel(ctx context.Context, tier string) (string, error) {
	tier = human.Tidy(tier)
	if err := cmp.Or(a.invalid, checkTier(tier)); err != nil {
		return "", err
	}
	var agent records.Agent
	view, err := a.store.Read(ctx, records.One(&agent, a.name))
	if err != nil {
		return "", err
	}
	return pickModel(view, &agent, tier)
}

func pickModel(view records.View, agent *records.Agent, tier string) (string, error) {
	pool := view.Policy.Agent(agent.Name).Models[tier]
	if len(pool) == 0 {
		return "", errs.Invalidf("%s has no %s models", agent.Name, tier).
			WithHint("List them under the agent's `models` in the fleet file.")
	}
	model, ok := agent.FirstModel(pool, view.Now)
	if !ok {
		return "", errs.New(fleet.ErrNoModel, "every %s model of %s is cooling down", tier, agent.Name)
	}
	return model, nil
}

func checkTier(tier string) error {
	if !slices.Contains(policy.Tiers(), tier) {
		return errs.Invalidf("%.64q is not a tier; use one of %s", tier, human.Join(policy.Tiers()))
	}
	return nil
}

// Inbox returns up to 1,000 of the agent's unread notifications, oldest first.
func (a *Agent) Inbox(ctx context.Context) ([]fleet.Notification, error) {
	if a.invalid != nil {
		return nil, a.invalid
	}
	var unread []records.Notification
	_, err := a.store.Read(ctx, records.Some(&unread, driver.Select{
		Where: []driver.Cond{driver.Is("agent", a.name), driver.Is("read", false)}, OrderBy: "created_at", Limit: 1000,
	}))
	inbox := make([]fleet.Notification, len(unread))
	for i := range unread {
		inbox[i] = unread[i].Notification
	}
	return inbox, err
}

// MarkRead takes notifications out of the agent's inbox. It passes over ids that are not there.
func (a *Agent) MarkRead(ctx context.Context, ids ...string) error {
	if a.invalid != nil {
		return a.invalid
	}
	var found []records.Notification
	return a.store.Update(ctx, func(tx *records.Tx) error {
		for _, notification := range found {
			notification.Read = true
			tx.Save(&notification)
		}
		return nil
	}, records.Some(&found, driver.Select{Keys: records.Keys(ids), Where: []driver.Cond{driver.Is("agent", a.name)}}))
}

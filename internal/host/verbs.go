package host

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Verbs is the agent API on a store, without turns. It is safe for concurrent use.
type Verbs struct {
	store storeio.Store
	// Claims belong to instance. With none, they belong to the agent's only live instance on machine, if that is set.
	instance, machine string
	// serves, unless it is nil, limits the agents.
	serves func() socket.Binding

	mu       sync.Mutex
	claimers map[claimerKey]*claimer
	claims   map[string]*claim // by task
}

var _ agentapi.API = (*Verbs)(nil)

// NewVerbs returns the verbs of a caller whose claims belong to instance. With no instance but a machine's name,
// they belong to the agent's only live instance there. It does not contact the store.
func NewVerbs(db *fleet.DB, instance, machine string) *Verbs {
	return &Verbs{
		store: storeio.From(db), instance: instance, machine: machine,
		claimers: map[claimerKey]*claimer{}, claims: map[string]*claim{},
	}
}

// Reach returns the API for single calls on a handle: its socket if it has no store, and otherwise [NewVerbs].
func Reach(db *fleet.DB, instance, machine string) agentapi.API {
	if client, noStore := agentapi.ClientOf(db); noStore != nil {
		return client
	}
	return NewVerbs(db, instance, machine)
}

// Binding implements [agentapi.API].
func (v *Verbs) Binding(context.Context) (socket.Binding, error) {
	binding := socket.Binding{Instance: v.instance}
	if v.serves != nil {
		binding = v.serves()
	}
	binding.Store = v.store.String()
	return binding, nil
}

// admit refuses a bad name and, in a Host, an agent or an instance that is not its own.
func (v *Verbs) admit(agent, instance string) error {
	if err := limits.AgentName(agent); err != nil || v.serves == nil {
		return err
	}
	if instance != "" && instance != v.instance {
		return errs.New(apierror.ErrNotServed, "this socket serves the instance %s, not %.200q", v.instance, instance).
			WithHint("Use the socket of that instance, or the monitor's API.")
	}
	return v.serves().Check(agent)
}

// Limits implements [agentapi.API].
func (v *Verbs) Limits(_ context.Context, agent string) (agentapi.Limits, error) {
	return agentapi.LimitsOf(v.store.Policy().Policy, agent), nil
}

// Beat implements [agentapi.API].
func (v *Verbs) Beat(ctx context.Context, agent string) error {
	if err := v.admit(agent, ""); err != nil {
		return err
	}
	return v.store.Act(ctx, agent, v.instance)
}

// Inbox implements [agentapi.API].
func (v *Verbs) Inbox(ctx context.Context, agent string) ([]fleet.Notification, error) {
	if err := v.admit(agent, ""); err != nil {
		return nil, err
	}
	var unread []records.Notification
	_, err := v.store.Read(ctx, records.Some(&unread, driver.Select{
		Where: []driver.Cond{driver.Is("agent", agent), driver.Is("read", false)}, OrderBy: "created_at", Limit: 1000,
	}))
	inbox := make([]fleet.Notification, len(unread))
	for i := range unread {
		inbox[i] = unread[i].Notification
	}
	return inbox, err
}

// MarkRead implements [agentapi.API].
func (v *Verbs) MarkRead(ctx context.Context, agent string, r agentapi.ReadRequest) error {
	if err := v.admit(agent, ""); err != nil {
		return err
	}
	var found []records.Notification
	return v.store.Update(ctx, func(tx *records.Tx) error {
		for _, notification := range found {
			notification.Read = true
			tx.Save(&notification)
		}
		return nil
	}, records.Some(&found, driver.Select{Keys: records.Keys(r.IDs), Where: []driver.Cond{driver.Is("agent", agent)}}))
}

// Role implements [agentapi.API]. Every move of a role changes the dispatch revision, which ends the wait.
func (v *Verbs) Role(ctx context.Context, primary string, q agentapi.RoleQuery) (fleet.Role, error) {
	if err := limits.AgentName(primary); err != nil {
		return fleet.Role{}, err
	}
	for giveUp := time.Now().Add(q.Wait); ; {
		var stored records.Role
		view, err := v.store.Read(ctx, records.One(&stored, primary))
		if err != nil {
			return fleet.Role{}, err
		}
		role, left := stored.Current(), time.Until(giveUp)
		if role.Epoch != q.Epoch || left <= 0 {
			return role, nil
		}
		v.store.Await(ctx, wake.Want{Revision: view.Dispatch.Revision, Every: timing.Interval}, left)
	}
}

// PickModel implements [agentapi.API].
func (v *Verbs) PickModel(ctx context.Context, name, tier string) (string, error) {
	tier = human.Tidy(tier)
	if err := cmp.Or(v.admit(name, ""), checkTier(tier)); err != nil {
		return "", err
	}
	var agent records.Agent
	view, err := v.store.Read(ctx, records.One(&agent, name))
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

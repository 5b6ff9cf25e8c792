package failover

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// CooldownRequest asks for a cooldown, as a failure would.
type CooldownRequest struct {
	Agent  string
	Reason fleet.Reason
	Model  string
	// RetryAfter replaces the reason's ladder.
	RetryAfter time.Duration
}

// AddCooldown cools an agent or one of its models, and returns the cooldown in force. It never shortens one.
func (o *Operator) AddCooldown(ctx context.Context, request CooldownRequest) (cooldown fleet.Cooldown, err error) {
	cause := records.Cause{Reason: human.Tidy(request.Reason), Model: request.Model, RetryAfter: request.RetryAfter}
	if err := cause.Check(); err != nil {
		return cooldown, err
	}
	if cause.NeedsModel() {
		return cooldown, errs.Invalidf("%s cools a model; name one", cause.Reason)
	}
	err = o.updateAgent(ctx, request.Agent, func(tx *records.Tx, a *records.Agent) error {
		cooldown = tx.Cool(a, cause)
		return nil
	})
	return cooldown, err
}

// ClearCooldowns ends the cooldown of one of an agent's models or, with
// [All], all that the agent has, and resets their ladders. It returns those that were running.
func (o *Operator) ClearCooldowns(ctx context.Context, agent, model string) (cleared []fleet.Cooldown, err error) {
	if err := nameOrAll("model", model); err != nil {
		return nil, err
	}
	if model == All {
		model = ""
	}
	err = o.updateAgent(ctx, agent, func(tx *records.Tx, a *records.Agent) error {
		var last time.Time
		cleared = []fleet.Cooldown{}
		for _, c := range a.Cooling(tx.Now) {
			if model == "" || c.Model == model {
				cleared, last = append(cleared, c), records.Latest(last, c.Until)
			}
		}
		changed := cmp.Or(o.expected.ofEnd("the cooldown", last, tx.Now), o.expected.ofCount("cooldown", len(cleared)))
		if changed != nil {
			return changed
		}
		tx.ClearCooldowns(a, model)
		recordAction(tx, agent, "%s cleared", human.Count(len(cleared), "cooldown"))
		return nil
	})
	return cleared, err
}

// Cooldowns lists the cooldowns that are running, by agent.
func (o *Operator) Cooldowns(ctx context.Context) ([]fleet.Cooldown, error) {
	var agents []records.Agent
	view, err := o.store.Read(ctx, records.CoolingAgents(&agents))
	slices.SortFunc(agents, func(a, b records.Agent) int { return cmp.Compare(a.Name, b.Name) })
	cooldowns := []fleet.Cooldown{}
	for _, agent := range agents {
		cooldowns = append(cooldowns, agent.Cooling(view.Now)...)
	}
	return cooldowns, err
}

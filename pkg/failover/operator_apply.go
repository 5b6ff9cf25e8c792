package failover

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/config/fleetfile"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Applied says what [Operator.Apply] did, or would do.
type Applied struct {
	Changed bool     `json:"changed"`
	Agents  []string `json:"agents"` // those that the file names
	// Changes is how the file differs from the policy that was in force, by key.
	Changes []PolicyChange `json:"changes"`
	DryRun  bool           `json:"dry_run,omitempty"`
}

// PolicyChange is one difference between two policies.
type PolicyChange struct {
	// Key is a path, such as policy.max_attempts, agents.main or agents.main.standby.
	Key string `json:"key"`
	// From and To are values in JSON, and empty where the key is absent. An agent's own value is {}.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

// Apply replaces the fleet's policy with a fleet file, in YAML or JSON, and
// registers the agents that it names. Running programs pick it up.
func (o *Operator) Apply(ctx context.Context, file []byte) (Applied, error) {
	return o.apply(ctx, file, false)
}

// Preview says what [Operator.Apply] would do, and writes nothing.
func (o *Operator) Preview(ctx context.Context, file []byte) (Applied, error) {
	return o.apply(ctx, file, true)
}

func (o *Operator) apply(ctx context.Context, file []byte, dryRun bool) (Applied, error) {
	p, err := fleetfile.Parse(file)
	if err != nil {
		return Applied{}, err
	}
	document := p.Document()
	applied := Applied{Agents: records.Keys(slices.Sorted(maps.Keys(p.Agents))), DryRun: dryRun}
	err = o.store.UntilSettled(ctx, func() error {
		var current records.StoredPolicy
		var agents []records.Agent
		view, err := o.store.ReadWithoutPolicy(ctx,
			records.One(&current, driver.PolicyKey), records.Some(&agents, driver.Select{Keys: applied.Agents}))
		if err != nil {
			return err
		}
		applied.Changes = []PolicyChange{}
		for _, change := range policy.Changes([]byte(current.Document), document) {
			applied.Changes = append(applied.Changes, PolicyChange(change))
		}
		before, unusable := current.Parse("")
		scheduled := func(agent string) bool { return unusable == nil && before.Agents[agent].SuccessEvery > 0 }
		tx := records.NewTx(view)
		applied.Changed = tx.SetPolicy(&current, document)
		if dryRun {
			return nil
		}
		if applied.Changed {
			recordAction(tx, records.FleetSubject, "a fleet file with %s was applied", human.Count(len(p.Agents), "agent"))
		}
		for _, agent := range records.AgentsNamed(applied.Agents, agents) {
			agent.DeclaredAt = cmp.Or(agent.DeclaredAt, tx.Now)
			if p.Agents[agent.Name].SuccessEvery > 0 && (!scheduled(agent.Name) || agent.ScheduledAt.IsZero()) {
				tx.Schedule(&agent)
			}
			tx.SaveAgent(&agent)
		}
		return o.store.Commit(ctx, tx)
	})
	return applied, err
}

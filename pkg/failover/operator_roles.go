package failover

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/plan"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// SwitchRole hands primary's role to an agent. With to empty it goes back to
// the primary if it is away, and otherwise to the first available standby. A
// role that was moved away by hand stays away until it is switched back, or its holder fails.
// An agent that is stuck, dead, cooling down or not active is refused with [fleet.ErrWrongState].
func (o *Operator) SwitchRole(ctx context.Context, primary, to string) (moved fleet.Role, err error) {
	if err := cmp.Or(limits.AgentName(primary), limits.OptionalName("agent name", to)); err != nil {
		return moved, err
	}
	var s health.Snapshot
	var role records.Role
	var problem records.Problem
	parts := append(s.Parts(), records.One(&problem, records.ProblemKey(fleet.CodeFailover, primary)),
		records.One(&role, primary))
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		if err := o.expected.ofRole(role.Current()); err != nil {
			return err
		}
		s.View = tx.View
		err := plan.Switch(tx, health.Gather(&s).Judge(s.Clock()), &role, &problem, to)
		moved = role.Current()
		return err
	}, parts...)
	return moved, err
}

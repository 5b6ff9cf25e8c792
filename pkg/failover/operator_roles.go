package failover

import (
	"cmp"
	"context"

	"github.com/lubdub-go/lubdub/internal/errs"
	"github.com/lubdub-go/lubdub/internal/limits"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// SwitchRole hands primary's role to an agent. With to empty it goes back to
// the primary if it is away, and otherwise to the first available standby. A
// role that was moved away by hand stays away until it is switched back, or its holder fails.
func (o *Operator) SwitchRole(ctx context.Context, primary, to string) (moved fleet.Role, err error) {
	if err := cmp.Or(limits.AgentName(primary), limits.OptionalName("agent name", to)); err != nil {
		return moved, err
	}
	var s snapshot
	var role records.Role
	var problem records.Problem
	parts := append(s.parts(), records.One(&problem, records.ProblemKey(fleet.CodeFailover, primary)), records.One(&role, primary))
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		s.View = tx.View
		r := s.roster()
		r.judge(s.clock())
		target, err := r.switchTarget(tx.Policy, &role, to)
		if err == nil {
			switchRole(tx, &role, &problem, target, r.names())
		}
		moved = role.Current()
		return err
	}, parts...)
	return moved, err
}

func (r *roster) switchTarget(p *policy.Policy, role *records.Role, to string) (string, error) {
	switch primary := r.byName[role.Primary]; {
	case primary == nil:
		return "", records.NoSuchAgent(role.Primary)
	case to != "" && r.byName[to] == nil:
		return "", records.NoSuchAgent(to)
	case to != "":
		return to, nil
	case role.Away():
		return role.Primary, nil
	default:
		standby, whyNone := r.firstAvailable(r.standbys(p, primary))
		if standby == "" {
			return "", errs.New(fleet.ErrWrongState, "no standby can take the role of %s: %s", role.Primary, whyNone).
				WithHint("Name an agent to hand it to.")
		}
		return standby, nil
	}
}

func switchRole(tx *records.Tx, role *records.Role, problem *records.Problem, to string, members []string) {
	if to == role.Current().Holder {
		if role.Away() {
			role.Manual = true
			tx.Save(role, &role.Epoch)
		}
		return
	}
	tx.MoveRole(role, to, "an operator switched it", true, members)
	switch {
	case role.Away():
		tx.Raise(problem, failoverFinding(role))
	case problem.Exists():
		tx.Resolve(problem, describeRole(role))
	default:
		tx.Record(fleet.CodeFailover, fleet.Info, role.Primary, fleet.Action, describeRole(role))
	}
}

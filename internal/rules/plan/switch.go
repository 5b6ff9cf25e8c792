package plan

import (
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Switch moves a role as an operator asks, and pins it there. problem is its FAILOVER, as read.
func Switch(tx *records.Tx, f *health.Fleet, role *records.Role, problem *records.Problem, to string) error {
	to, err := switchTarget(f, role, to)
	if err != nil {
		return err
	}
	if to == role.Current().Holder {
		if role.Away() {
			role.Manual = true
			tx.Save(role, &role.Epoch)
		}
		return nil
	}
	if unfit := f.ByName[to].Unfit(); unfit != "" { // the next pass would undo it
		return errs.New(fleet.ErrWrongState, "%s cannot take the role of %s: it %s", to, role.Primary, unfit).
			WithHint("See to that first, or name another agent.")
	}
	tx.MoveRole(role, to, "an operator switched it", true, f.Names())
	switch {
	case role.Away():
		tx.Raise(problem, failoverFinding(role))
	case problem.Exists():
		tx.Resolve(problem, describeRole(role))
	default:
		tx.Record(fleet.CodeFailover, fleet.Info, role.Primary, fleet.Action, describeRole(role))
	}
	return nil
}

func switchTarget(f *health.Fleet, role *records.Role, to string) (string, error) {
	primary := f.ByName[role.Primary]
	switch {
	case primary == nil:
		return "", records.NoSuchAgent(role.Primary)
	case to != "" && f.ByName[to] == nil:
		return "", records.NoSuchAgent(to)
	case to != "":
		return to, nil
	case role.Away():
		return role.Primary, nil
	}
	standby, whyNone := f.FirstStandby(primary, role.Primary)
	if standby == "" {
		return "", errs.New(fleet.ErrWrongState, "no standby can take the role of %s: %s", role.Primary, whyNone).
			WithHint("Name an agent to hand it to.")
	}
	return standby, nil
}

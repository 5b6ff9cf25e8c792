package failover

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// primaries lists the agents whose roles can move or have moved. A retired agent's queue still needs serving.
func (p *planner) primaries() (primaries []*member) {
	for _, m := range p.byName {
		if m.role != nil && m.role.Away() || (m.inFleet || m.agent.Mode() == fleet.Retired) && len(p.standbys(p.Policy, m)) > 0 {
			primaries = append(primaries, m)
		}
	}
	slices.SortFunc(primaries, func(a, b *member) int { return strings.Compare(a.agent.Name, b.agent.Name) })
	return primaries
}

// failbackWait doubles with each failover within the hour, so that a flapping primary is trusted less and less.
func failbackWait(p *policy.Policy, failovers int) time.Duration {
	const longest = 30 * time.Minute
	wait := p.FailbackAfter
	for ; failovers > 1 && wait < longest; failovers-- {
		wait = min(2*wait, longest)
	}
	return wait
}

// planRole moves a role to a standby or back, and keeps its two problems current.
func (p *planner) planRole(tx *records.Tx, primary *member) {
	name := primary.agent.Name
	role := records.Role{Role: fleet.Role{Primary: name}}
	if primary.role != nil {
		role = *primary.role
	}
	if err := role.Unreadable(); err != nil {
		p.take(fleet.CodeFailover, name) // neither confirmed nor resolved
		p.take(fleet.CodeNoStandby, name)
		p.unreadable(tx, "role", "role of "+name, err)
		return
	}
	epoch := role.Epoch
	unserved := p.placeRole(tx, primary, &role)
	if role.Exists() {
		tx.Save(&role, &role.Epoch)
	}

	// An operator's doing, or a restart in progress, is no problem.
	rested := primary.agent.Mode() == fleet.Paused || primary.agent.Mode() == fleet.Retired
	expected := rested || primary.excusedExit(p.Now)
	returning := primary.unfit() == "" && !role.Manual && !p.Policy.ManualFailback
	open := p.open[records.ProblemKey(fleet.CodeFailover, name)] != nil
	switch detail := describeRole(&role); {
	case role.Away() && (open && !rested || !expected && !returning):
		p.raise(tx, failoverFinding(&role))
	case open && !role.Away():
		tx.Resolve(p.take(fleet.CodeFailover, name), detail)
	case role.Epoch != epoch:
		tx.Record(fleet.CodeFailover, fleet.Info, name, fleet.Action, detail)
	}
	if unserved != "" && !expected {
		p.raise(tx, records.Finding{Code: fleet.CodeNoStandby, Severity: fleet.Critical, Subject: name, Detail: unserved + ". See `lubdub status`"})
	}
	if !tx.Empty() && primary.role != nil {
		tx.Guard(primary.role, &primary.role.Epoch)
	}
}

func describeRole(role *records.Role) string {
	if role.Away() {
		return fmt.Sprintf("%s serves the role (epoch %d), because %s", role.Holder, role.Epoch, role.Reason)
	}
	return fmt.Sprintf("the role is back with %s (epoch %d), because %s", role.Primary, role.Epoch, role.Reason)
}

func failoverFinding(role *records.Role) records.Finding {
	return records.Finding{
		Code: fleet.CodeFailover, Severity: fleet.Warning, Subject: role.Primary, Facet: role.Holder,
		Detail: describeRole(role) + ". To move it back now: lubdub role switch " + human.Quote(role.Primary),
	}
}

// placeRole moves the role if it has to. If nobody fit can hold it, it says why.
func (p *planner) placeRole(tx *records.Tx, primary *member, role *records.Role) (unserved string) {
	name, holder := primary.agent.Name, p.byName[role.Current().Holder]
	move := func(to, reason string) { tx.MoveRole(role, to, reason, false, p.names()) }
	if role.Away() {
		if wait, over := p.waitForPrimary(primary, role); over {
			move(name, fmt.Sprintf("it has been available for %s", human.Duration(wait)))
			return ""
		}
	}

	trouble := "no longer exists"
	if holder != nil {
		trouble = holder.unfit()
	}
	if trouble == "" {
		return ""
	}
	reason := role.Current().Holder + " " + trouble
	if holder != nil {
		tx.Guard(holder.agent, &holder.agent.SetMode)
	}
	if holder != nil && holder.proven().failed() {
		if v := holder.proven(); v.tier == records.FunctionalTier && len(holder.held) > 0 {
			reason += " (if such silences are normal, set `expect` for it)"
		}
		holder.guard(tx, holder.proven())
	}
	standby, whyNone := p.firstAvailable(p.standbys(p.Policy, primary))
	primaryFit := role.Away() && !role.AvailableSince.IsZero()
	switch {
	case p.clock.holding && holder != nil && holder.proven().failed() && !holder.proven().exited:
		p.take(fleet.CodeNoStandby, name) // neither confirmed nor resolved
	case standby != "":
		role.Died = role.Died || primary.proven().State == Dead
		move(standby, reason)
	case !primaryFit:
		return fmt.Sprintf("%s, and no standby can take the role: %s", reason, whyNone)
	case holder == nil || holder.proven().State == Dead || holder.agent.Mode() != fleet.Active:
		// A holder that is only slow keeps the role, or two slow agents would pass it to and fro.
		move(name, reason)
	}
	return ""
}

// waitForPrimary keeps count of how long the primary has been fit without a break, and says when that is long enough.
func (p *planner) waitForPrimary(primary *member, role *records.Role) (wait time.Duration, over bool) {
	v := primary.proven()
	role.Died = role.Died || v.State == Dead
	// A crash and a restart can both fall between two passes.
	crashed := !role.AvailableSince.IsZero() && primary.agent.ExitAt.After(role.AvailableSince) && !primary.agent.ExitPlanned
	if primary.unfit() != "" || v.State == Unknown || crashed {
		role.AvailableSince = time.Time{}
		return 0, false
	}
	if role.AvailableSince.IsZero() {
		role.AvailableSince = p.Now
	}
	wait = failbackWait(p.Policy, len(role.Failovers))
	end := role.AvailableSince.Add(wait)
	// An infra heartbeat stays fresh for longer than the wait, so it alone does not show that a revived agent has stayed up.
	stayedUp := !role.Died || primary.infra.unproven || !primary.infraBeat(p.clock).at.Before(end)
	return wait, !p.Now.Before(end) && stayedUp && !role.Manual && !p.Policy.ManualFailback && !p.clock.holding
}

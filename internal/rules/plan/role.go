package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// primaries lists the agents whose roles can move or have moved. A retired agent's queue still needs serving.
func (p *planner) primaries() (primaries []*health.Member) {
	for _, m := range p.fleet.ByName {
		away := m.Role != nil && m.Role.Away()
		if away || (m.InFleet || m.Agent.Mode() == fleet.Retired) && len(p.fleet.Standbys(m)) > 0 {
			primaries = append(primaries, m)
		}
	}
	slices.SortFunc(primaries, func(a, b *health.Member) int { return strings.Compare(a.Agent.Name, b.Agent.Name) })
	return primaries
}

// placement is what is to become of a role. The zero value leaves it where it is.
type placement struct {
	to, because string
	unserved    string // why nobody fit can hold it
	undecided   bool   // a hold keeps it from moving
}

// planRole moves a role to a standby or back, and keeps its two problems current.
func (p *planner) planRole(tx *records.Tx, primary *health.Member) {
	name := primary.Agent.Name
	role := records.Role{Role: fleet.Role{Primary: name}}
	if primary.Role != nil {
		role = *primary.Role
	}
	if err := role.Unreadable(); err != nil {
		p.problems.keep(name, fleet.CodeFailover, fleet.CodeNoStandby)
		p.problems.unreadable(tx, "role", "role of "+name, err)
		return
	}
	if role.Away() {
		p.watchPrimary(primary, &role)
	}
	holder := p.fleet.ByName[role.Current().Holder]
	place := p.place(primary, holder, &role)
	if place.to != "" {
		role.Died = role.Died || primary.Proven().State == health.Dead
		tx.MoveRole(&role, place.to, place.because, false, p.fleet.Names())
	}
	if role.Exists() {
		tx.Save(&role)
	}
	p.tellOfRole(tx, primary, &role, place)
	if tx.Empty() {
		return
	}
	// An operator's pin changes no epoch.
	tx.Guard(&role, &role.Epoch, &role.Manual)
	if holder != nil && holder.Proven().Failed() {
		holder.Guard(tx, holder.Proven())
	} else if holder != nil {
		tx.Guard(holder.Agent, &holder.Agent.SetMode)
	}
}

// place decides where a role belongs. holder is nil if it no longer exists.
func (p *planner) place(primary, holder *health.Member, role *records.Role) placement {
	if wait := failbackWait(p.Policy, len(role.Failovers)); role.Away() && p.mayFailBack(primary, role, wait) {
		return placement{to: role.Primary, because: "it has been available for " + human.Duration(wait)}
	}
	trouble := p.cannotServe(holder, role)
	if trouble == "" {
		return placement{}
	}
	because := role.Current().Holder + " " + trouble
	standby, whyNone := p.fleet.FirstStandby(primary, role.Current().Holder)
	switch {
	case p.clock.Holding && holder != nil && holder.Proven().Failed() && !holder.Proven().Exited:
		return placement{undecided: true}
	case standby != "":
		return placement{to: standby, because: because}
	case role.AvailableSince.IsZero():
		return placement{unserved: fmt.Sprintf("%s, and no standby can take the role: %s", because, whyNone)}
	case holder == nil || holder.Proven().State == health.Dead || holder.Agent.Mode() != fleet.Active:
		return placement{to: role.Primary, because: because}
	default: // a holder that is only slow keeps the role, or two slow agents would pass it to and fro
		return placement{}
	}
}

// cannotServe says why an agent should not go on holding a role, or "".
func (p *planner) cannotServe(holder *health.Member, role *records.Role) string {
	if holder == nil {
		return "no longer exists"
	}
	stalled := p.problems.isOpen(fleet.CodeQueueStalled, role.Primary) && p.clock.Past(role.Since, p.Policy.QueueStalled)
	switch v := holder.Proven(); {
	case holder.Brake != "" && holder.Agent.Mode() == fleet.Active:
		return "" // also if it has crashed on an abort: a standby would only take the runaway over
	case v.Failed() && v.Tier == records.FunctionalTier && holder.HeldTasks() > 0:
		return holder.Unfit() + " (if such silences are normal, set `expect` for it)"
	case holder.Unfit() == "" && stalled && holder.HeldTasks() == 0:
		return "holds nothing, and has taken no task from the queue for " + human.Duration(p.Policy.QueueStalled)
	default:
		return holder.Unfit()
	}
}

// watchPrimary keeps count of how long the primary of a role that is away has been fit without a break.
func (p *planner) watchPrimary(primary *health.Member, role *records.Role) {
	state := primary.Proven().State
	role.Died = role.Died || state == health.Dead
	// A crash and a restart can both fall between two passes.
	crashed := !role.AvailableSince.IsZero() && primary.Agent.ExitAt.After(role.AvailableSince) && !primary.Agent.ExitPlanned
	switch {
	case primary.Unfit() != "" || state == health.Unknown || crashed:
		role.AvailableSince = time.Time{}
	case role.AvailableSince.IsZero():
		role.AvailableSince = p.Now
	}
}

func (p *planner) mayFailBack(primary *health.Member, role *records.Role, wait time.Duration) bool {
	if role.AvailableSince.IsZero() || role.Manual || p.Policy.ManualFailback || p.clock.Holding {
		return false
	}
	end := role.AvailableSince.Add(wait)
	// An infra heartbeat stays fresh for longer than the wait, so it alone does not show that a revived agent has stayed up.
	stayedUp := !role.Died || primary.Infra.Unproven || primary.Infra.Exited || !primary.InfraBeat.At.Before(end)
	return !p.Now.Before(end) && stayedUp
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

// tellOfRole keeps FAILOVER and NO_STANDBY current. An operator's doing, or a restart in progress, is no problem.
func (p *planner) tellOfRole(tx *records.Tx, primary *health.Member, role *records.Role, place placement) {
	name := role.Primary
	rested := primary.Agent.Mode() == fleet.Paused || primary.Agent.Mode() == fleet.Retired
	expected := rested || primary.ExcusedExit(p.Now)
	returning := primary.Unfit() == "" && !role.Manual && !p.Policy.ManualFailback && place.to == ""
	open := p.problems.isOpen(fleet.CodeFailover, name)
	switch {
	case role.Away() && (open && !rested || !expected && !returning):
		p.problems.raise(tx, failoverFinding(role))
	case open && !role.Away():
		p.problems.resolve(tx, fleet.CodeFailover, name, describeRole(role))
	case place.to != "":
		tx.Record(fleet.CodeFailover, fleet.Info, name, fleet.Action, describeRole(role))
	}
	switch {
	case place.undecided:
		p.problems.keep(name, fleet.CodeNoStandby)
	case place.unserved != "" && !expected:
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeNoStandby, Severity: fleet.Critical, Subject: name, Detail: place.unserved + ". See `lubdub status`",
		})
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

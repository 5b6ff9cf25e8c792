package failover

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/human"
	"github.com/lubdub-go/lubdub/internal/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// claim is a held task with its owner, and its clocks.
type claim struct {
	*records.Task
	owner    *member           // nil if the agent is missing
	instance *records.Instance // nil if the claim names none, or it is missing
	named    bool              // the claim names an instance
	// active is the last sign of work. Another program's claim has only its agent's heartbeat.
	active, stepStart time.Time
}

func (p *planner) claimOn(t *records.Task) claim {
	c := claim{Task: t, owner: p.byName[t.ClaimedBy], active: t.ActiveAt, stepStart: t.StepStartedAt}
	if t.ClaimedHere() {
		c.instance, c.named = p.instances[t.Instance], t.Instance != ""
		return c
	}
	c.active, c.stepStart = t.ClaimedAt, t.ClaimedAt
	if t.ClaimedAt.Sub(p.Now) > skewTolerance {
		c.active = time.Time{} // a wrong clock must not keep a task with a dead agent
	}
	if c.owner != nil {
		c.active = records.Latest(c.active, c.owner.functionalBeat(p.clock).at)
	}
	return c
}

// release is a decision to take a task from its owner.
type release struct {
	records.Ending
	code fleet.Code
	// The facts, beyond the task's own, that the decision rests on.
	witness records.Record
	facts   []records.Field
}

func orphan(outcome records.Outcome, format string, args ...any) *release {
	return &release{Ending: records.Ending{Outcome: outcome, Why: fmt.Sprintf(format, args...)}, code: fleet.CodeTaskOrphan}
}

func (r *release) given(witness records.Record, facts ...records.Field) *release {
	r.witness, r.facts = witness, facts
	return r
}

// planTask releases a held task or warns of it.
func (p *planner) planTask(tx *records.Tx, held *records.Task) {
	if held.ID == "" {
		p.unreadable(tx, "task", "task held by "+cmp.Or(held.ClaimedBy, "nobody"), errors.New("id: it is missing, or not text"))
		return
	}
	if err := held.Unreadable(); err != nil {
		p.take(fleet.CodeTaskStuck, held.ID) // neither confirmed nor resolved
		p.unreadable(tx, "task", held.ID, err)
		return
	}
	c := p.claimOn(held)
	switch r := p.judgeClaim(c); {
	case r == nil:
		p.warnOf(tx, c)
	case held.IsRun:
		tx.Freeze(new(*held))
	default:
		// Any sign of life since the snapshot wins over the release.
		tx.GuardTask(held, &held.ActiveAt)
		if r.witness != nil {
			tx.Guard(r.witness, r.facts...)
		}
		tx.Resolve(p.take(fleet.CodeTaskStuck, held.ID), "the task was released")
		detail := tx.ReleaseWithEvent(new(*held), r.Ending, r.code)
		if r.code != fleet.CodeTaskOrphan && held.ClaimedBy != "" { // the agent may well be alive
			tx.Notify(held.ClaimedBy, "task_released", "task "+held.ID+" was "+detail, held.ID)
		}
	}
}

// judgeClaim returns why a task has to be released, or nil.
func (p *planner) judgeClaim(c claim) *release {
	if !c.IsRun {
		if r := p.ownerGone(c); r != nil {
			return r
		}
	}
	if timeout := c.Timeout(p.Policy); p.Overdue(c.Task) && p.clock.convicts(c.ClaimedAt, timeout) {
		end := records.Ending{Outcome: records.TimedOut, Why: records.Overran(timeout), Free: p.clock.gaps.Since(c.ClaimedAt)}
		return &release{Ending: end, code: fleet.CodeTaskTimeout}
	}
	if c.IsRun {
		return nil
	}
	if why := p.stuck(c, p.Policy.StuckDead, p.Policy.StepRelease); why != "" {
		r := &release{Ending: records.Ending{Outcome: records.Hung, Why: why}, code: fleet.CodeTaskStuck}
		if !c.ClaimedHere() && !p.overStep(c, p.Policy.StepRelease) {
			return r.given(c.owner.agent, &c.owner.agent.Functional)
		}
		return r
	}
	return p.ownerSilent(c)
}

// ownerGone finds what needs no clock: a reported exit, or an owner that is missing or retired.
func (p *planner) ownerGone(c claim) *release {
	exit := func(planned bool, detail string) *release {
		return &release{Ending: records.AfterExit(planned, detail), code: fleet.CodeTaskOrphan}
	}
	switch {
	case c.instance != nil && !c.instance.ExitedAt.IsZero():
		return exit(c.instance.ExitPlanned, c.instance.ExitDetail)
	case c.owner == nil:
		return orphan(records.Crashed, "there is no such agent").given(&records.Agent{Name: c.ClaimedBy})
	case c.owner.agent.Mode() == fleet.Retired:
		return orphan(records.Returned, "the agent is retired").given(c.owner.agent, &c.owner.agent.SetMode)
	case !c.named && c.owner.infra.exited && !c.active.After(c.owner.agent.ExitAt):
		return exit(c.owner.agent.ExitPlanned, c.owner.agent.ExitDetail).given(c.owner.agent, &c.owner.agent.Functional)
	}
	return nil
}

// ownerSilent finds a claim whose sidecar has gone quiet. Work that is recent,
// or that came after the sidecar went stale, shows that only the sidecar has died.
func (p *planner) ownerSilent(c claim) *release {
	limit := c.owner.settings.InfraThreshold
	if !p.clock.convicts(c.active, limit) {
		return nil
	}
	// In a grace the sidecar is not stale yet: it may only be waiting out its breaker.
	outlived := func(beat time.Time) bool { return c.active.After(p.clock.gaps.Deadline(beat, limit, p.Policy.Grace())) }
	switch infra := c.owner.infra; {
	case c.named && c.instance == nil:
		return orphan(records.Crashed, "its instance %s has never beaten", c.Instance).given(&records.Instance{ID: c.Instance})
	case c.named && p.clock.lost(c.instance, limit) && !outlived(c.instance.LastSeen):
		return orphan(records.Crashed, "%s has not beaten for %s", c.instance.Label(), human.Rough(p.Now.Sub(c.instance.LastSeen))).
			given(c.instance, &c.instance.LastSeen)
	case !c.named && infra.State == Dead && !infra.unproven && !infra.exited && !outlived(c.owner.infraBeat(p.clock).at):
		return orphan(records.Crashed, "the agent is dead: %s", infra.Reason).given(c.owner.agent, &c.owner.agent.Infra)
	case !c.ClaimedHere() && c.owner.functional.State == Dead:
		return orphan(records.Hung, "the agent is dead: %s", c.owner.functional.Reason).given(c.owner.agent, &c.owner.agent.Functional)
	}
	return nil
}

// stuck says which of a claim's own clocks is past its limit, or "".
func (p *planner) stuck(c claim, silenceLimit, stepLimit time.Duration) string {
	// An agent that has never written a functional heartbeat cannot fall silent.
	audible := c.ClaimedHere() || !c.owner.agent.Functional.IsZero() && c.owner.agent.Unreadable() == nil
	silence := p.clock.silence(c.active, []*records.Task{c.Task})
	switch {
	case audible && silence > silenceLimit && p.clock.convicts(records.Latest(c.active, declaredEnd(c.Task)), silenceLimit):
		return fmt.Sprintf("it has been silent for %s (limit %s)", human.Rough(silence), human.Duration(silenceLimit))
	case p.overStep(c, stepLimit):
		return fmt.Sprintf("it has been on the step %q for over %s", c.Step, human.Duration(stepLimit))
	}
	return ""
}

// overStep allows for one declared silence, so that a long wait is not a loop, but a loop cannot hide behind many.
func (p *planner) overStep(c claim, limit time.Duration) bool {
	limit += declared(c.Task)
	return !c.stepStart.IsZero() && p.clock.gaps.Awake(c.stepStart, p.Now) > limit && p.clock.convicts(c.stepStart, limit)
}

func (p *planner) warnOf(tx *records.Tx, c claim) {
	if c.IsRun || c.owner.agent.Mode() == fleet.Paused {
		return
	}
	why := p.stuck(c, p.Policy.StuckWarn, p.Policy.StepWarn)
	switch {
	case why != "":
		p.raise(tx, records.Finding{
			Code: fleet.CodeTaskStuck, Severity: fleet.Warning, Subject: c.ID,
			Detail: fmt.Sprintf("held by %s, and %s. To hand it on now: lubdub task release %s", c.ClaimedBy, why, human.Quote(c.ID)),
		})
		tx.GuardTask(c.Task)
	case p.clock.holding:
		p.take(fleet.CodeTaskStuck, c.ID) // a hold is no recovery
	}
}

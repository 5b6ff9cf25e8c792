package plan

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// claim is a held task or a direct run, with its owner.
type claim struct {
	*health.Job
	owner    *health.Member    // nil if the agent is missing
	instance *records.Instance // nil if the claim names none, or it is missing
}

// claims lists every held task, in the order of the read.
func (p *planner) claims() []claim {
	jobs := make(map[*records.Task]*health.Job, len(p.Held))
	for _, m := range p.fleet.ByName {
		for _, job := range m.Jobs {
			jobs[job.Task] = job
		}
	}
	claims := make([]claim, len(p.Held))
	for i := range p.Held {
		job := cmp.Or(jobs[&p.Held[i]], &health.Job{Task: &p.Held[i]})
		claims[i] = claim{job, p.fleet.ByName[job.Task.ClaimedBy], p.instances[job.Instance]}
	}
	return claims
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
func (p *planner) planTask(tx *records.Tx, c claim) {
	held := c.Task
	if held.ID == "" {
		p.problems.unreadable(tx, "task", "task held by "+cmp.Or(held.ClaimedBy, "nobody"),
			errors.New("id: it is missing, or not text"))
		return
	}
	if err := held.Unreadable(); err != nil {
		p.problems.keep(held.ID, fleet.CodeTaskStuck)
		p.problems.unreadable(tx, "task", held.ID, err)
		return
	}
	r := p.judgeClaim(c)
	if r == nil {
		p.warnOf(tx, c)
		return
	}
	tx.GuardSilence(held) // any sign of life since the snapshot wins over the release
	if r.witness != nil {
		tx.Guard(r.witness, r.facts...)
	}
	p.problems.resolve(tx, fleet.CodeTaskStuck, held.ID, "the task was released")
	if held.IsRun {
		tx.AbandonRun(new(*held), r.Ending, r.code)
		return
	}
	detail := tx.ReleaseWithEvent(new(*held), r.Ending, r.code)
	if r.code != fleet.CodeTaskOrphan && held.ClaimedBy != "" { // the agent may well be alive
		tx.Notify(held.ClaimedBy, "task_released", "task "+held.ID+" was "+detail, held.ID)
		p.lostWork[c.Instance] = p.lostWork[c.Instance] || c.Overdue
		if r.code == fleet.CodeTaskStuck || p.Now.Sub(held.ActiveAt) > p.Policy.Agent(held.ClaimedBy).FunctionalThreshold {
			tx.Lose(c.Instance)
		}
	}
}

// judgeClaim returns why a task has to be released, or nil.
func (p *planner) judgeClaim(c claim) *release {
	t := c.Task
	if r := p.ownerGone(c); r != nil {
		return r
	}
	switch timeout := t.Timeout(p.Policy); {
	case p.Overdue(t) && p.clock.Past(t.ClaimedAt, timeout):
		// A timeout that ran through a gap may be the outage's doing, so it uses no attempt.
		end := records.Ending{Outcome: records.TimedOut, Why: records.Overran(timeout), Free: p.clock.Gaps.Since(t.ClaimedAt)}
		return &release{Ending: end, code: fleet.CodeTaskTimeout}
	case c.End != "":
		r := &release{Ending: records.Ending{Outcome: records.Hung, Why: p.trouble(c, c.End)}, code: fleet.CodeTaskStuck}
		if c.Loop {
			r.Outcome = records.Looped
		}
		if c.Foreign() && c.Silent {
			return r.given(c.owner.Agent, &c.owner.Agent.Functional)
		}
		return r
	case t.IsRun && c.Instance == "":
		return nil
	default:
		return p.ownerSilent(c)
	}
}

// trouble says what a clock found, and where the work stood.
func (p *planner) trouble(c claim, found string) string {
	switch {
	case c.Turn != nil:
		return fmt.Sprintf("it %s, %s", found, c.Turn.Doing(p.Now))
	case c.Work.Waiting && c.Task.WaitingFor != "":
		return fmt.Sprintf("it %s, waiting for %s", found, c.Task.WaitingFor)
	case c.Task.Step != "":
		return fmt.Sprintf("it %s, on the step %q", found, c.Task.Step)
	default:
		return "it " + found
	}
}

// ownerGone finds what needs no clock: a reported exit, or an owner that is missing or retired.
func (p *planner) ownerGone(c claim) *release {
	exit := func(how records.Exit) *release {
		return &release{Ending: p.AfterExit(c.Task, how, &p.Watch), code: fleet.CodeTaskOrphan}
	}
	switch {
	case c.instance != nil && !c.instance.ExitedAt.IsZero():
		return exit(c.instance.Exit())
	case c.Task.IsRun:
		return nil
	case c.owner == nil:
		return orphan(records.Crashed, "there is no such agent").given(&records.Agent{Name: c.Task.ClaimedBy})
	}
	switch a := c.owner.Agent; {
	case a.Mode() == fleet.Retired:
		return orphan(records.Returned, "the agent is retired").given(a, &a.SetMode)
	case c.Instance == "" && c.owner.Infra.Exited && !c.owner.LastActive(p.clock, c.Task).After(a.ExitAt):
		return exit(a.LatestExit()).given(a, &a.Functional)
	}
	return nil
}

// ownerSilent finds a claim whose sidecar has gone quiet. Work that is recent,
// or that came after the sidecar went stale, shows that only the sidecar has died. Nothing
// would tell if the process died too, so no allowance keeps such a claim beyond stuck_dead.
func (p *planner) ownerSilent(c claim) *release {
	owner, limit, active := c.owner, c.owner.Settings.InfraThreshold, c.owner.LastActive(p.clock, c.Task)
	if !p.clock.Past(active, limit) {
		return nil
	}
	// In a grace the sidecar is not stale yet: it may only be waiting out its breaker.
	outlived := func(beat time.Time) bool {
		return active.After(p.clock.Deadline(beat, limit)) && !p.clock.Past(active, p.Policy.StuckDead)
	}
	named, sidecarSilent := c.Instance != "", owner.Infra.State == health.Dead && !owner.Infra.Unproven && !owner.Infra.Exited
	switch {
	case named && c.instance == nil:
		return orphan(records.Crashed, "its instance %s has never beaten", c.Instance).given(&records.Instance{ID: c.Instance})
	case named && p.clock.Lost(c.instance, limit) && !outlived(c.instance.LastSeen):
		silence := human.Rough(p.Now.Sub(c.instance.LastSeen))
		return orphan(records.Crashed, "%s has not beaten for %s", c.instance.Label(), silence).
			given(c.instance, &c.instance.LastSeen)
	case !named && sidecarSilent && !outlived(owner.InfraBeat.At):
		return orphan(records.Crashed, "the agent is dead: %s", owner.Infra.Reason).given(owner.Agent, &owner.Agent.Infra)
	case c.Foreign() && owner.Functional.State == health.Dead:
		return orphan(records.Hung, "the agent is dead: %s", owner.Functional.Reason).given(owner.Agent, &owner.Agent.Functional)
	}
	return nil
}

func (p *planner) warnOf(tx *records.Tx, c claim) {
	t := c.Task
	switch {
	case c.owner == nil || c.owner.Agent.Mode() == fleet.Paused:
	case c.Warn != "":
		remedy := "To hand it on now: lubdub task release " + human.Quote(t.ID)
		if c.Overdue {
			remedy = "lubdub hands it on after " + human.Duration(p.Policy.StuckDead) + " of silence. " + remedy
		}
		if t.IsRun {
			remedy = "If such runs are normal, give the agent a `timeout_seconds`"
		}
		p.problems.raise(tx, records.Finding{
			Code: fleet.CodeTaskStuck, Severity: fleet.Warning, Subject: t.ID,
			Detail: fmt.Sprintf("held by %s, and %s. %s", t.ClaimedBy, p.trouble(c, c.Warn), remedy),
		})
		tx.GuardTask(t)
	case p.clock.Holding, c.Turn != nil && c.Slow:
		p.problems.keep(t.ID, fleet.CodeTaskStuck) // neither a hold nor the allowance of a turn's next call is a recovery
	}
}

package records

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Tally stores what an agent's turns on an instance have come to. ahead turns the tally's times into the store's.
func (tx *Tx) Tally(a *Agent, instance string, tally activity.Tally, ahead time.Duration) {
	tx.Count(a, Counts{Turns: tally.Turns, TurnErrors: tally.Errors, Tokens: tally.Tokens})
	for _, turn := range tally.Latest {
		turn.Instance, turn.StartedAt, turn.EndedAt = instance, turn.StartedAt.Add(ahead), turn.EndedAt.Add(ahead)
		a.LatestTurns = activity.KeepLatest(append(slices.Clip(a.LatestTurns), turn))
	}
	for _, nudge := range tally.Nudges {
		tx.Record(fleet.CodeTurnNudged, fleet.Info, a.Name, fleet.Action, "turn "+nudge.Turn+" is nudged: "+nudge.Text)
	}
	for _, abort := range tally.Aborts {
		severity := fleet.Warning
		if abort.ClaimLost { // whatever took the claim has told of it
			severity = fleet.Info
		}
		tx.RecordAbort(abort, severity)
	}
	for _, refusal := range tally.Refusals {
		overtaken := slices.ContainsFunc(tally.Successes, func(s activity.Success) bool {
			return s.Model == refusal.Model && s.BeganAt.After(refusal.At)
		})
		if !overtaken {
			tx.refused(a, refusal, refusal.At.Add(ahead))
		}
	}
	for _, success := range tally.Successes {
		tx.answered(a, success.Model, success.BeganAt.Add(ahead))
	}
	tx.SaveAgent(a)
}

// RecordAbort tells that a turn has been told to end.
func (tx *Tx) RecordAbort(abort activity.Abort, severity fleet.Severity) {
	tx.Record(fleet.CodeTurnAborted, severity, abort.Agent, fleet.Action, "turn "+abort.Turn+" is aborted: "+abort.Reason)
}

// refused starts the cooldown that a failed task would, as of when the vendor refused.
func (tx *Tx) refused(a *Agent, refusal activity.Refusal, at time.Time) {
	cause := Cause{Reason: fleet.Reason(refusal.Reason), Model: refusal.Model}
	if refusal.RetryAfter > 0 {
		cause.RetryAfter = at.Add(refusal.RetryAfter).Sub(tx.Now)
		if cause.RetryAfter <= 0 {
			return
		}
	}
	model := tx.Cool(a, cause).Model
	a.Cooldowns = slices.Clone(a.Cooldowns)
	for i := range a.Cooldowns {
		if a.Cooldowns[i].Model == model && !a.Cooldowns[i].isRest() {
			a.Cooldowns[i].Began = at
		}
	}
	// Credit and logins are an account's, and an agent that lists no models is not known to have another.
	isAccounts := cause.Reason != fleet.ReasonRateLimit && isVendors(cause.Reason)
	if model != "" && isAccounts && len(tx.Policy.Agent(a.Name).Models) == 0 {
		refusal.Model = ""
		tx.refused(a, refusal, at)
	}
}

// answered ends a vendor's cooldown of a model that was called after it began, and lets the vendor's ladders start again.
func (tx *Tx) answered(a *Agent, model string, calledAt time.Time) {
	if running, cooling := a.cooldown(model, tx.Now); cooling {
		if !isVendors(running.Reason) || !calledAt.After(running.Began) {
			return
		}
		a.dropCooldowns(func(c Cooldown) bool {
			sameRefusal := c.Model == "" && c.Reason == running.Reason && !c.Began.IsZero() && c.Began.Equal(running.Began)
			return (c.Model == model || sameRefusal) && !c.isRest()
		})
		tx.Redispatch()
		tx.Record(fleet.CodeCooldown, fleet.Info, a.Name, fleet.Action,
			cmp.Or(model, "the agent")+" has been answered again, which ends its cooldown")
	}
	if rungs := a.ModelLadders[model]; rungs != nil {
		a.ModelLadders = with(a.ModelLadders, model, withoutVendors(rungs))
		maps.DeleteFunc(a.ModelLadders, func(_ string, rungs Rungs) bool { return len(rungs) == 0 })
	}
	if _, cooling := a.cooldown("", tx.Now); !cooling {
		a.Ladders = withoutVendors(a.Ladders)
	}
}

// isVendors reports whether a reason is a vendor's refusal, which is no fault of the agent's.
func isVendors(reason fleet.Reason) bool {
	l, _ := ladderOf(reason)
	return l.free
}

func withoutVendors(rungs Rungs) Rungs {
	rungs = maps.Clone(rungs)
	maps.DeleteFunc(rungs, func(reason fleet.Reason, _ int) bool { return isVendors(reason) })
	return rungs
}

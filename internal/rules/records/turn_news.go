package records

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// AddTurnNews stores what an agent's turns on an instance have come to. ahead turns the news's times into the store's.
func (tx *Tx) AddTurnNews(a *Agent, instance *Instance, news activity.AgentNews, ahead time.Duration) {
	counts := Counts{Turns: news.Turns, TurnErrors: news.Errors}
	for _, turn := range news.Latest {
		turn.Instance, turn.Host, turn.PID = instance.ID, instance.Host, cmp.Or(turn.PID, instance.PID)
		turn.StartedAt, turn.EndedAt = turn.StartedAt.Add(ahead), turn.EndedAt.Add(ahead)
		a.LatestTurns = activity.KeepLatest(append(slices.Clip(a.LatestTurns), turn))
	}
	tx.extendStreaks(a, news, ahead)
	if slices.ContainsFunc(news.Latest, func(turn activity.Ended) bool { return turn.Outcome == activity.OutcomeOK }) {
		tx.noteSuccess(a.Name)
	}
	for _, nudge := range news.Nudges {
		tx.Record(fleet.CodeTurnNudged, fleet.Info, a.Name, fleet.Action, "turn "+nudge.Turn+" is nudged: "+nudge.Why())
	}
	for _, abort := range news.Aborts {
		severity := fleet.Warning
		if abort.ClaimLost { // whatever took the claim has told of it
			severity = fleet.Info
		} else {
			counts.Aborts++
		}
		tx.recordAbort(abort, severity)
	}
	tx.Count(a, counts)
	for _, refusal := range news.Refusals {
		overtaken := slices.ContainsFunc(news.Successes, func(s activity.Success) bool {
			return s.Model == refusal.Model && s.BeganAt.After(refusal.At)
		})
		if !overtaken {
			tx.refused(a, refusal, refusal.At.Add(ahead))
		}
	}
	for _, success := range news.Successes {
		tx.answered(a, success.Model, success.BeganAt.Add(ahead))
	}
	tx.SaveAgent(a)
}

// extendStreaks brakes an agent whose turns keep being aborted as loops. One more after the brake puts it on again, for longer.
func (tx *Tx) extendStreaks(a *Agent, news activity.AgentNews, ahead time.Duration) {
	if news.Succeeded {
		if a.LoopedTurns.Count >= activity.LoopsInARow {
			a.Ladders = maps.Clone(a.Ladders)
			delete(a.Ladders, fleet.ReasonAgentError)
		}
		a.FailedTurns, a.LoopedTurns = activity.Streak{}, activity.Streak{}
	}
	a.FailedTurns = a.FailedTurns.Plus(news.Failures.Shifted(ahead))
	for _, abort := range news.LoopAborts {
		if a.LoopedTurns = abort.After(a.LoopedTurns, ahead); a.LoopedTurns.Count >= activity.LoopsInARow {
			tx.Brake(a, fmt.Sprintf("%d of its turns in a row were aborted as loops", a.LoopedTurns.Count))
		}
	}
}

// TurnsOf returns the ids of an agent's stored turns.
func (i *Instance) TurnsOf(agent string) (ids []string) {
	for _, turn := range i.Turns {
		if turn.Agent == agent {
			ids = append(ids, turn.ID)
		}
	}
	return ids
}

// AbortTurn asks an instance to end one of its open turns, unless that has been told to already.
func (tx *Tx) AbortTurn(i *Instance, agent, id string) {
	switch n := slices.IndexFunc(i.Turns, func(turn activity.Turn) bool { return turn.Agent == agent && turn.ID == id }); {
	case n >= 0 && i.Turns[n].Aborted == "":
		i.Turns = slices.Clone(i.Turns)
		i.Turns[n].Aborted = activity.ByOperator
	case n < 0 && !slices.Contains(i.AbortTurns[agent], id):
		i.AbortTurns = with(i.AbortTurns, agent, append(slices.Clip(i.AbortTurns[agent]), id))
	default:
		return
	}
	tx.recordAbort(activity.Abort{Agent: agent, Turn: id, Reason: activity.ByOperator}, fleet.Info)
	tx.Save(i)
}

func (tx *Tx) recordAbort(abort activity.Abort, severity fleet.Severity) {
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
		if a.Cooldowns[i].Model == model && !a.Cooldowns[i].ofInstances() {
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
			return (c.Model == model || sameRefusal) && !c.ofInstances()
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

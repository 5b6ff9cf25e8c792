package records

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Cooldown keeps an agent from claiming or, with a Model, from using that model.
type Cooldown struct {
	Model  string       `json:"model,omitempty"`
	Reason fleet.Reason `json:"reason,omitempty"`
	Until  time.Time    `json:"until"`
	// Began is when it was earned. Only a call from then on can show that a vendor has relented.
	Began time.Time `json:"began,omitzero"`

	// With a Culprit it is an instance cooldown, which spares those that took no part. It holds for
	// the Instance that earned it or, once that has ended, for those that start from Since on.
	Culprit  string    `json:"culprit,omitempty"`
	Instance string    `json:"instance,omitempty"`
	Since    time.Time `json:"since,omitzero"`
}

// Rungs counts, by reason, the cooldowns since the last success.
type Rungs map[fleet.Reason]int

type target int

const (
	coolsAgent target = iota
	coolsModel
	coolsEither // the model if one is named
)

type ladder struct {
	reason fleet.Reason
	cools  target
	free   bool // the failure uses no attempt
	rungs  []time.Duration
}

func ladders() []ladder {
	const s, m, h = time.Second, time.Minute, time.Hour
	faults := []time.Duration{5 * m, 15 * m, 45 * m, 2 * h, 4 * h}
	return []ladder{
		{fleet.ReasonAgentError, coolsAgent, false, faults},
		{fleet.ReasonModelError, coolsModel, false, faults},
		{fleet.ReasonAgentSilence, coolsAgent, false, []time.Duration{2 * m}},
		{fleet.ReasonModelSilence, coolsModel, false, []time.Duration{30 * m, h, 2 * h, 4 * h}},
		{fleet.ReasonCrashLoop, coolsAgent, false, []time.Duration{10 * s, 30 * s, 2 * m, 5 * m}},
		{fleet.ReasonRateLimit, coolsEither, true, []time.Duration{m, 5 * m, 15 * m, h}},
		{fleet.ReasonAuthFailed, coolsEither, true, []time.Duration{5 * m, 15 * m, h}},
		{fleet.ReasonOutOfCredits, coolsEither, true, []time.Duration{h, 3 * h, 8 * h}},
		{fleet.ReasonOrgDisabled, coolsAgent, true, []time.Duration{2 * h, 6 * h, 8 * h}},
		{fleet.ReasonBillingCycle, coolsAgent, true, []time.Duration{24 * h}},
	}
}

func ladderOf(reason fleet.Reason) (ladder, bool) {
	all := ladders()
	if i := slices.IndexFunc(all, func(l ladder) bool { return l.reason == reason }); i >= 0 {
		return all[i], true
	}
	return ladder{rungs: []time.Duration{0}}, false
}

// length returns how long the nth cooldown in a row lasts, from 0.
func (l ladder) length(n int) time.Duration { return l.rungs[min(n, len(l.rungs)-1)] }

// Reasons lists the reasons that a failure can name.
func Reasons() []fleet.Reason {
	var reasons []fleet.Reason
	for _, l := range ladders() {
		reasons = append(reasons, l.reason)
	}
	return reasons
}

// Cause is what a failure or an operator says about a cooldown.
type Cause struct {
	Reason     fleet.Reason
	Model      string
	RetryAfter time.Duration // a vendor's word, which replaces the ladder
}

// Check refuses an unknown reason, a bad model name and a negative time.
func (c Cause) Check() error {
	if _, known := ladderOf(c.Reason); !known {
		return errs.Invalidf("%.64q is not a cooldown reason; use one of %s", c.Reason, human.Join(Reasons()))
	}
	if c.RetryAfter < 0 || c.RetryAfter > human.MaxDuration {
		return errs.Invalidf("the retry time %s is out of range", c.RetryAfter)
	}
	return limits.OptionalName("model", c.Model)
}

// NeedsModel reports whether the reason is about a model, and the cause names none.
func (c Cause) NeedsModel() bool {
	l, _ := ladderOf(c.Reason)
	return l.cools == coolsModel && c.Model == ""
}

// Cool starts a cooldown or, where one is running, moves its end only for a
// vendor's later time or a graver reason. It returns the cooldown in force.
func (tx *Tx) Cool(a *Agent, cause Cause) fleet.Cooldown {
	l, _ := ladderOf(cause.Reason)
	if l.cools == coolsAgent {
		cause.Model = ""
	}
	rungs := a.Ladders
	if cause.Model != "" {
		rungs = a.ModelLadders[cause.Model]
	}
	length := cmp.Or(cause.RetryAfter, l.length(rungs[l.reason]))
	next := Cooldown{Model: cause.Model, Reason: cause.Reason, Began: tx.Now, Until: tx.Now.Add(length)}

	if running, cooling := a.cooldown(cause.Model, tx.Now); cooling {
		current, _ := ladderOf(running.Reason)
		graver := l.rungs[0] > current.rungs[0]
		if !next.Until.After(running.Until) || !graver && cause.RetryAfter == 0 {
			return a.public(running)
		}
		if !graver {
			next.Reason = running.Reason
		}
	} else if rungs = with(rungs, l.reason, rungs[l.reason]+1); cause.Model == "" {
		a.Ladders = rungs
	} else {
		a.ModelLadders = with(a.ModelLadders, cause.Model, rungs)
	}
	a.dropCooldowns(func(c Cooldown) bool { return c.Model == next.Model && !c.ofInstances() })
	tx.addCooldown(a, next)
	return a.public(next)
}

func (tx *Tx) addCooldown(a *Agent, next Cooldown) {
	a.dropCooldowns(func(c Cooldown) bool { return !c.Until.After(tx.Now) })
	a.Cooldowns = append(a.Cooldowns, next)
	tx.Redispatch()
	who := cmp.Or(next.Model, next.holdsFor(), "the agent")
	tx.Record(fleet.CodeCooldown, fleet.Info, a.Name, fleet.Action,
		fmt.Sprintf("%s cools for %s: %s", who, human.Rough(next.Until.Sub(tx.Now)), next.Reason))
}

// with returns a copy of m with one entry set. Records share their maps with the snapshot.
func with[M ~map[K]V, K comparable, V any](m M, key K, value V) M {
	changed := M{}
	maps.Copy(changed, m)
	changed[key] = value
	return changed
}

// without returns a copy of m that lacks one entry.
func without[M ~map[K]V, K comparable, V any](m M, key K) M {
	changed := maps.Clone(m)
	delete(changed, key)
	return changed
}

func (a *Agent) dropCooldowns(drop func(Cooldown) bool) {
	a.Cooldowns = slices.DeleteFunc(slices.Clone(a.Cooldowns), drop)
}

// ClearCooldowns ends one model's cooldown and ladders or, with no model, all that the agent has.
func (tx *Tx) ClearCooldowns(a *Agent, model string) {
	a.dropCooldowns(func(c Cooldown) bool { return model == "" || c.Model == model })
	if model == "" {
		a.Ladders, a.ModelLadders, a.FailedTasks, a.Streaks, a.CrashedAt = nil, nil, nil, nil, time.Time{}
		a.Brake, a.LoopedTurns = Brake{Stopped: a.Brake.Stopped}, activity.Streak{}
	} else {
		a.ModelLadders = without(a.ModelLadders, model)
	}
	tx.Redispatch()
}

// forgiveOldRelease drops what was the old code's fault.
func (tx *Tx) forgiveOldRelease(a *Agent) {
	before := len(a.Cooldowns)
	a.Ladders, a.FailedTasks, a.Streaks, a.CrashedAt = maps.Clone(a.Ladders), nil, nil, time.Time{}
	for _, reason := range []fleet.Reason{fleet.ReasonAgentError, fleet.ReasonCrashLoop} {
		a.dropCooldowns(func(c Cooldown) bool { return c.Reason == reason })
		delete(a.Ladders, reason)
	}
	if len(a.Cooldowns) != before {
		tx.Redispatch()
	}
}

func (a *Agent) cooldown(model string, now time.Time) (Cooldown, bool) {
	for _, c := range a.Cooldowns {
		if c.Model == model && c.Until.After(now) && !c.ofInstances() {
			return c, true
		}
	}
	return Cooldown{}, false
}

func (a *Agent) public(c Cooldown) fleet.Cooldown {
	return fleet.Cooldown{
		Agent: a.Name, Model: c.Model, Reason: cmp.Or(c.Reason, fleet.ReasonPersisted), Until: c.Until,
		Instance: c.Instance, Only: c.holdsFor(),
	}
}

// Cooling lists the cooldowns that are running, the agent's own first.
func (a *Agent) Cooling(now time.Time) (running []fleet.Cooldown) {
	for _, c := range a.Cooldowns {
		if c.Until.After(now) {
			running = append(running, a.public(c))
		}
	}
	slices.SortStableFunc(running, func(a, b fleet.Cooldown) int { return cmp.Compare(a.Model, b.Model) })
	return running
}

// FirstModel returns the first of the models that is not cooling.
func (a *Agent) FirstModel(models []string, now time.Time) (string, bool) {
	for _, model := range models {
		if _, cooling := a.cooldown(model, now); !cooling {
			return model, true
		}
	}
	return "", false
}

// Degraded returns why the agent can take no work on any of the instances, or "" if it can.
// With none it speaks of a process that is not known, which no instance cooldown spares.
func (a *Agent) Degraded(settings policy.Agent, now time.Time, instances ...*Instance) fleet.Reason {
	if len(a.Cooldowns) == 0 {
		return ""
	}
	if own, cooling := a.cooldown("", now); cooling {
		return a.public(own).Reason
	}
	if c, cooling := a.cooldownOfAll(instances, now); cooling {
		return c.Reason
	}
	models := settings.AllModels()
	if _, free := a.FirstModel(models, now); len(models) > 0 && !free {
		return fleet.ReasonNoModel
	}
	return ""
}

// CoolingAgents reads the agents that have, or lately had, a cooldown.
func CoolingAgents(into *[]Agent) Part {
	return Where(into, driver.Cond{Field: "lubdub_cooldowns", Op: driver.Present})
}

package records

import (
	"maps"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const (
	// streakLimit is how many different tasks may fail in a row before the process is the likelier fault.
	streakLimit = 3
	// maxStreaks keeps small an agent whose instances fail once and are then lost.
	maxStreaks = 64
	// crashLoopWithin is how close two crashes have to be to make a loop.
	crashLoopWithin = time.Hour
)

// Streak is what has gone wrong on one instance since its last success. The json tags are the stored format.
type Streak struct {
	Label     string    `json:"label"`
	Tasks     []string  `json:"tasks,omitempty"` // that failed since its last cooldown
	Cooldowns int       `json:"rests,omitempty"`
	At        time.Time `json:"at"`
}

func (c Cooldown) ofInstances() bool { return c.Culprit != "" }

func (c Cooldown) spares(i *Instance) bool {
	switch {
	case !c.ofInstances() || i.StartedAt.IsZero():
		return false
	case c.Since.IsZero():
		return i.ID != c.Instance
	default:
		return i.StartedAt.Before(c.Since)
	}
}

// holdsFor says in words whom an instance cooldown holds for. For any other cooldown it is "".
func (c Cooldown) holdsFor() string {
	if c.Since.IsZero() {
		return c.Culprit
	}
	return "any successor of " + c.Culprit
}

// CooldownOf returns the instance cooldown that holds longest for an instance, if any does.
func (a *Agent) CooldownOf(i *Instance, now time.Time) (longest Cooldown, cooling bool) {
	for _, c := range a.Cooldowns {
		if c.ofInstances() && !c.spares(i) && c.Until.After(Latest(now, longest.Until)) {
			longest, cooling = c, true
		}
	}
	return longest, cooling
}

func (a *Agent) cooldownOfAll(instances []*Instance, now time.Time) (cooldown Cooldown, cooling bool) {
	if len(instances) == 0 {
		return a.CooldownOf(&Instance{}, now)
	}
	for _, i := range instances {
		cooldown, cooling = a.CooldownOf(i, now)
		if !cooling {
			break
		}
	}
	return cooldown, cooling
}

// runningForInstances returns the position of an instance cooldown that is running for a reason, or -1.
func (a *Agent) runningForInstances(reason fleet.Reason, now time.Time) int {
	return slices.IndexFunc(a.Cooldowns, func(c Cooldown) bool {
		return c.ofInstances() && c.Reason == reason && c.Until.After(now)
	})
}

// noteFailure counts a failed task against the agent and against the instance that held it, which has no id if
// there was none. When either has a streak, the instances that took part cool. If one is not known, the agent cools.
func (tx *Tx) noteFailure(a *Agent, task string, on *Instance) {
	a.FailedTasks = including(a.FailedTasks, task)
	if on.ID == "" {
		if len(a.FailedTasks) >= streakLimit {
			a.FailedTasks = nil
			tx.Cool(a, Cause{Reason: fleet.ReasonAgentError})
		}
		return
	}
	own := a.Streaks[on.ID]
	own.Label, own.Tasks, own.At = on.Label(), including(own.Tasks, task), tx.Now
	a.setStreak(on.ID, own)

	switch {
	case len(own.Tasks) >= streakLimit:
		a.FailedTasks = nil
		tx.coolInstance(a, on.ID)
	case len(a.FailedTasks) >= streakLimit:
		inStreak := func(task string) bool { return slices.Contains(a.FailedTasks, task) }
		for _, id := range slices.Sorted(maps.Keys(a.Streaks)) {
			if slices.ContainsFunc(a.Streaks[id].Tasks, inStreak) {
				tx.coolInstance(a, id)
			}
		}
		a.FailedTasks = nil
	}
}

func including(tasks []string, task string) []string {
	if slices.Contains(tasks, task) {
		return tasks
	}
	return append(slices.Clip(tasks), task)
}

func (a *Agent) setStreak(instance string, streak Streak) {
	a.Streaks = with(a.Streaks, instance, streak)
	if len(a.Streaks) > maxStreaks {
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(a.Streaks)), func(id string) bool { return id == instance })
		delete(a.Streaks, slices.MinFunc(others, func(x, y string) int { return a.Streaks[x].At.Compare(a.Streaks[y].At) }))
	}
}

// coolInstance ends an instance's streak with a cooldown. The instance climbs a ladder of
// its own as well as the agent's, since its neighbours' successes reset that one.
func (tx *Tx) coolInstance(a *Agent, instance string) {
	const reason = fleet.ReasonAgentError
	streak := a.Streaks[instance]
	streak.Tasks = nil
	cooling := slices.ContainsFunc(a.Cooldowns, func(c Cooldown) bool { return c.Instance == instance && c.Until.After(tx.Now) })
	if !cooling {
		if a.runningForInstances(reason, tx.Now) < 0 { // instances that fail together climb one rung
			a.Ladders = with(a.Ladders, reason, a.Ladders[reason]+1)
		}
		l, _ := ladderOf(reason)
		until := tx.Now.Add(l.length(max(streak.Cooldowns, a.Ladders[reason]-1)))
		tx.addCooldown(a, Cooldown{Reason: reason, Until: until, Culprit: streak.Label, Instance: instance})
		streak.Cooldowns++
	}
	a.setStreak(instance, streak)
}

// endStreak goes with a success, which does not read the agent: it conflicts unless the streaks are as they were in a.
func (tx *Tx) endStreak(a *Agent, instance string) {
	name := nameOf(a, &a.Streaks)
	tx.changeTo(a).Facts[name] = a.raw[name]
	if _, failing := a.Streaks[instance]; failing {
		a.Streaks = without(a.Streaks, instance)
		tx.Save(a)
	}
}

// passCooldownsOn hands the cooldown of an instance that has ended to its successors, so that a restart is no way out.
func (tx *Tx) passCooldownsOn(a *Agent, ended *Instance) {
	a.Streaks, a.Cooldowns = without(a.Streaks, ended.ID), slices.Clone(a.Cooldowns)
	for i := range a.Cooldowns {
		if a.Cooldowns[i].Instance == ended.ID {
			a.Cooldowns[i].Since = tx.Now
		}
	}
}

// noteCrash cools the successors of an instance that crashed soon after another, with no completion between.
func (tx *Tx) noteCrash(a *Agent, crashed *Instance) {
	const reason = fleet.ReasonCrashLoop
	switch running := a.runningForInstances(reason, tx.Now); {
	case tx.Now.Sub(a.CrashedAt) > crashLoopWithin:
		a.Ladders = without(a.Ladders, reason)
	case running < 0:
		l, _ := ladderOf(reason)
		until := tx.Now.Add(l.length(a.Ladders[reason]))
		tx.addCooldown(a, Cooldown{Reason: reason, Until: until, Culprit: crashed.Label(), Since: tx.Now})
		a.Ladders = with(a.Ladders, reason, a.Ladders[reason]+1)
	case !a.Cooldowns[running].spares(crashed):
		// It crashed without claiming anything, so a process that has stayed up meanwhile is not of its kind.
		a.Cooldowns = slices.Clone(a.Cooldowns)
		a.Cooldowns[running].Culprit, a.Cooldowns[running].Since = crashed.Label(), tx.Now
	}
	a.CrashedAt = tx.Now
}

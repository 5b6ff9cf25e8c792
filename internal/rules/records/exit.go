package records

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Exit is how a process ended.
type Exit struct {
	Planned bool // it is no crash: the process ended cleanly, or was told to
	Unasked bool // though planned, nobody had told it to end
	Final   bool // if it is planned, no other process is expected
	Detail  string
	at      time.Time
}

// Exit returns the instance's exit, if ExitedAt says that it has had one.
func (i *Instance) Exit() Exit {
	return Exit{Planned: i.ExitPlanned, Unasked: i.ExitUnasked, Detail: i.ExitDetail, at: i.ExitedAt}
}

// LatestExit returns the latest exit of any of the agent's instances.
func (a *Agent) LatestExit() Exit {
	return Exit{Planned: a.ExitPlanned, Unasked: a.ExitUnasked, Detail: a.ExitDetail, at: a.ExitAt}
}

// Exit closes an instance, notes the exit on its agents, and ends the claims and runs
// that it held. For one that has exited already, it only ends what is left.
func (tx *Tx) Exit(instance *Instance, exit Exit, agents []Agent, held []Task, watch *Watch) {
	if instance.ExitedAt.IsZero() {
		tx.noteExit(instance, exit, agents)
	}
	for _, task := range held {
		switch end := tx.AfterExit(&task, instance.Exit(), watch); {
		case task.IsRun:
			tx.AbandonRun(&task, end, fleet.CodeTaskOrphan)
		case task.ClaimedHere():
			tx.ReleaseWithEvent(&task, end, fleet.CodeTaskOrphan)
		}
	}
}

func (tx *Tx) noteExit(instance *Instance, exit Exit, agents []Agent) {
	exit.Detail = instance.Label() + " " + exit.Detail
	instance.Open, instance.ClosedAt, instance.ExitedAt = false, tx.Now, tx.Now
	instance.ExitPlanned, instance.ExitUnasked, instance.ExitDetail = exit.Planned, exit.Unasked, exit.Detail
	tx.Save(instance, &instance.LastSeen)
	tx.Redispatch() // a claim of its that is still on the way must not land
	outcome := activity.OutcomeLost
	if exit.Planned && !exit.Unasked {
		outcome = activity.OutcomeAborted
	}
	for _, agent := range agents {
		agent.ExitAt, agent.ExitPlanned, agent.ExitUnasked, agent.ExitDetail = tx.Now, exit.Planned, exit.Unasked, exit.Detail
		agent.ExitForRestart, agent.ExitFinal = !instance.RestartedAt.IsZero(), exit.Final && exit.Planned
		tx.passCooldownsOn(&agent, instance)
		tx.judgeByExit(&agent, instance)
		tx.AddTurnNews(&agent, instance, activity.CutShort(instance.Turns, agent.Name, tx.Now, outcome, exit.Detail), 0)
		if !exit.Planned {
			tx.Count(&agent, Counts{Crashes: 1})
			tx.noteCrash(&agent, instance)
		}
		tx.Save(&agent)
	}
	if !exit.Planned && instance.RestartedAt.IsZero() { // a restart has its own event
		tx.NoteLoss(instance, agents, exit.Detail)
	}
}

// AfterExit is how a claim ends when its process has exited. An exit that nobody asked for
// uses an attempt whatever its status, or a task that ends its process would come back for ever.
func (v View) AfterExit(t *Task, exit Exit, watch *Watch) Ending {
	if !exit.Planned || exit.Unasked {
		return Ending{Outcome: Crashed, Why: exit.Detail}
	}
	v.Now = exit.at
	return v.AfterStop(t, exit.Detail, watch)
}

// AfterStop is how a claim ends when its process was told to stop. That costs
// nothing, unless the work had hung: then the stop was the cure, as a liveness probe's is.
func (v View) AfterStop(t *Task, why string, watch *Watch) Ending {
	watched := watchedUntil{watch.Gaps, v.Now}
	if watch.Overdue(v.Now, v.Policy) && !watch.Overdue(t.ActiveAt, v.Policy) { // a gap that no monitor has recorded yet
		watched.now = watch.PassedAt
	}
	silence := t.Work(v.Policy).Judge(watched, v.Policy, v.Policy.Agent(t.ClaimedBy)).Silence
	if silence <= v.Policy.StuckWarn {
		return Ending{Outcome: Returned, Why: why}
	}
	return Ending{Outcome: Hung, Why: fmt.Sprintf("%s, after the work had been silent for %s", why, human.Rough(silence))}
}

// watchedUntil is a stopwatch that leaves out the blind gaps.
type watchedUntil struct {
	gaps Gaps
	now  time.Time
}

func (w watchedUntil) Since(start time.Time) time.Duration { return w.gaps.Awake(start, w.now) }

func (w watchedUntil) Past(start time.Time, limit time.Duration) bool { return w.Since(start) > limit }

package records

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Restart notes that a sidecar is about to end a hung instance, provided that it is still as it was read.
func (tx *Tx) Restart(instance *Instance, agents []Agent, reason string) {
	tx.Guard(instance, &instance.LostAt, &instance.ActedAt, &instance.ExitedAt)
	tx.stamp(instance, &instance.RestartedAt)
	detail := fmt.Sprintf("%s %s, so its sidecar restarts it. Nothing needs doing, unless that keeps happening",
		instance.Label(), reason)
	for _, agent := range agents {
		tx.Count(&agent, Counts{Restarts: 1})
		tx.Save(&agent)
		tx.Record(fleet.CodeRestarted, fleet.Warning, agent.Name, fleet.Action, detail)
	}
}

// PromiseRestart notes that an instance's sidecar will restart it if it hangs, so that nobody else is asked to.
func (tx *Tx) PromiseRestart(instance *Instance) { tx.set(instance, &instance.RestartsHung, true) }

// CrashLoopPause is a rung of a crash loop's ladder, counted from 0.
func CrashLoopPause(rung int) time.Duration {
	l, _ := ladderOf(fleet.ReasonCrashLoop)
	return l.length(rung)
}

// Lose notes that an instance, if there is one, has had work taken from it.
func (tx *Tx) Lose(instance string) {
	if instance != "" {
		i := &Instance{ID: instance}
		tx.stamp(i, &i.LostAt)
	}
}

// Recover notes that an instance which lost work as hung has shown life.
func (tx *Tx) Recover(instance string) {
	i := &Instance{ID: instance}
	tx.unset(i, &i.HungAt, &i.LostAt)
}

// NoteAct notes that an instance, if there is one, has done something that no task shows.
func (tx *Tx) NoteAct(instance string) {
	if instance != "" {
		i := &Instance{ID: instance}
		tx.stamp(i, &i.ActedAt)
		tx.Recover(instance)
	}
}

package records

import (
	"fmt"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Restart notes that a sidecar is about to end a hung instance, provided that it is still as it was read.
func (tx *Tx) Restart(instance *Instance, agents []Agent, reason string) {
	tx.Guard(instance, &instance.LostAt, &instance.ActedAt, &instance.ExitedAt)
	for _, agent := range agents {
		tx.Count(&agent, Counts{Restarts: 1})
		tx.Save(&agent)
		tx.Record(fleet.CodeRestarted, fleet.Warning, agent.Name, fleet.Action, fmt.Sprintf("%s %s", instance.Label(), reason))
	}
}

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
// NoteAct records that an instance has done work, unless it is empty.
func (tx *Tx) NoteAct(instance string) {
	if instance != "" {
		i := &Instance{ID: instance}
		tx.stamp(i, &i.ActedAt)
		tx.Recover(instance)
	}
}

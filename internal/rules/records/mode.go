package records

import (
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// SetMode changes an agent's mode, with an event that gives the detail. The caller saves the agent.
func (tx *Tx) SetMode(a *Agent, mode fleet.Mode, detail string) {
	a.RemovedFrom = ""
	if a.Mode() == mode {
		return
	}
	if a.Mode() == fleet.Paused || a.Mode() == fleet.Retired {
		a.UpSince = tx.Now // it was not expected to work meanwhile
		if !a.ScheduledAt.IsZero() {
			tx.Schedule(a)
		}
	}
	a.SetMode = mode
	tx.Redispatch()
	tx.Record(fleet.CodeOperator, fleet.Info, a.Name, fleet.Action, detail)
}

// RetireRemoved retires the agents that an instance has taken off its roster, except
// those that an open instance still covers. Otherwise they would age into a false death.
func (tx *Tx) RetireRemoved(from *Instance, removed []Agent, open []Instance) {
	for _, agent := range removed {
		covered := slices.ContainsFunc(open, func(i Instance) bool { return i.Covers(agent.Name) })
		mode := agent.Mode()
		if covered || mode == fleet.Retired {
			continue
		}
		tx.SetMode(&agent, fleet.Retired, fmt.Sprintf("it was retired, because %s no longer has it", from.Label()))
		agent.RemovedFrom = mode
		tx.Save(&agent, &agent.SetMode, &agent.UpSince)
	}
}

// welcomeBack undoes RetireRemoved. An agent that an operator retired stays so.
func (tx *Tx) welcomeBack(a *Agent, to *Instance) {
	if a.RemovedFrom != "" && a.Mode() == fleet.Retired {
		tx.SetMode(a, a.RemovedFrom, fmt.Sprintf("it is %s again, because %s has it", a.RemovedFrom, to.Label()))
	}
}

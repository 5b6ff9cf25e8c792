package records

import (
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// LostInstance is an instance that crashed or fell silent, as its agent remembers it. The json tags are the stored format.
type LostInstance struct {
	ID      string    `json:"id"`
	Host    string    `json:"host,omitempty"`
	PID     int       `json:"pid,omitempty"`
	Release string    `json:"release,omitempty"`
	At      time.Time `json:"at"`
	Detail  string    `json:"detail"` // names the instance, and what became of it
}

const (
	// LostShownFor is how long a report names a lost instance.
	LostShownFor = 24 * time.Hour
	maxLost      = 5
	// maxToldOfLoss is how many of an instance's agents get an event. A gateway can have thousands.
	maxToldOfLoss = 10
)

// NoteLoss names an instance that has crashed or fallen silent, in an event and on its agents, which it changes in place.
// The event is only info: if the loss matters, AGENT_DEAD or INSTANCES_LOW says so. It guards no agent, so
// that the losses of one pass do not conflict.
func (tx *Tx) NoteLoss(i *Instance, agents []Agent, detail string) {
	loss := LostInstance{ID: i.ID, Host: i.Host, PID: i.PID, Release: i.Release, At: tx.Now, Detail: detail}
	for n := range agents[:min(len(agents), maxToldOfLoss)] {
		a := &agents[n]
		a.LostInstances = append(slices.DeleteFunc(slices.Clone(a.LostInstances), func(l LostInstance) bool {
			return l.ID == i.ID || tx.Now.Sub(l.At) > LostShownFor
		}), loss)
		a.LostInstances = a.LostInstances[max(len(a.LostInstances)-maxLost, 0):]
		name := nameOf(a, &a.LostInstances)
		tx.changeTo(a).Set[name] = changedProps(a)[name]
		tx.Record(fleet.CodeInstanceLost, fleet.Info, a.Name, fleet.Action, detail)
	}
}

package records

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Role is stored from its first move on. Before that the primary holds it, in epoch 0.
type Role struct {
	stored
	fleet.Role
	Failovers      []time.Time `stored:"failovers,omitzero"` // the latest, within the last hour
	AvailableSince time.Time   `stored:"available_since,omitzero"`
	Died           bool        `stored:"died,omitzero"` // the primary has been dead while the role was away
	EventID        string      `stored:"event_id,omitzero"`
	LeftAt         time.Time   `stored:"left_at,omitzero"`
}

func (r *Role) identity() (driver.Kind, *string) { return driver.Role, &r.Primary }

// Current returns the role as callers see it.
func (r *Role) Current() fleet.Role {
	role := r.Role
	role.Holder = cmp.Or(role.Holder, role.Primary)
	return role
}

// Away reports whether an agent other than the primary holds the role.
func (r *Role) Away() bool { return r.Current().Holder != r.Primary }

// Failover is a FailoverEvent node: one absence of a role from its primary.
type Failover struct {
	stored
	ID          string    `stored:"id"`
	Status      string    `stored:"status"`
	IsActive    bool      `stored:"is_active"`
	ActivatedAt time.Time `stored:"activated_at,omitzero"`
	Reason      string    `stored:"reason"`
	TriggeredBy string    `stored:"triggered_by"`
	Primary     string    `stored:"lubdub_primary"`
	Standby     string    `stored:"lubdub_standby"`
}

func (f *Failover) identity() (driver.Kind, *string) { return driver.Failover, &f.ID }

// maxNotified bounds the notices of one move, which has to stay one small write.
const maxNotified = 100

// MoveRole hands a role to an agent, in a new epoch, and tells the fleet.
func (tx *Tx) MoveRole(r *Role, to, reason string, manual bool, members []string) {
	kind, summary := "failover", fmt.Sprintf("%s now serves the role of %s: %s", to, r.Primary, reason)
	notified := []string{r.Primary, r.Current().Holder, to}
	switch {
	case to == r.Primary:
		kind, summary = "failback", fmt.Sprintf("%s has its role back: %s", r.Primary, reason)
		tx.endFailover(r)
	case !r.Away():
		tx.startFailover(r, to, reason, manual)
	default:
		event := &Failover{ID: r.EventID}
		tx.set(event, &event.Standby, to)
	}
	r.Holder, r.Since, r.Reason, r.Manual = to, tx.Now, reason, manual && to != r.Primary
	r.Epoch++
	tx.Save(r)
	tx.Redispatch()

	notified = append(notified, members[:min(len(members), maxNotified)]...)
	slices.Sort(notified)
	for _, agent := range slices.Compact(notified) {
		tx.Notify(agent, kind, summary, "")
	}
}

// maxFailovers keeps a flapping role's record small. Even a failback wait of 1 ns doubles to its limit in fewer.
const maxFailovers = 64

func (tx *Tx) startFailover(r *Role, to, reason string, manual bool) {
	event := Failover{
		ID: random.ID(), Status: "active", IsActive: true, ActivatedAt: tx.Now,
		Reason: reason, TriggeredBy: "manual", Primary: r.Primary, Standby: to,
	}
	r.Failovers = slices.DeleteFunc(slices.Clone(r.Failovers), func(t time.Time) bool { return tx.Now.Sub(t) > time.Hour })
	if !manual {
		event.TriggeredBy, r.Failovers = "auto", append(r.Failovers[max(0, len(r.Failovers)-maxFailovers+1):], tx.Now)
	}
	tx.Save(&event)
	r.EventID, r.LeftAt = event.ID, tx.Now
}

// What an ended Failover has besides its fields.
const failoverEnded, failoverLasted = "deactivated_at", "duration_seconds"

func (tx *Tx) endFailover(r *Role) {
	tx.change(driver.Failover, r.EventID).Set = driver.Props{
		driver.Status: "resolved", "is_active": false, failoverEnded: tx.Now, driver.EndedAt: tx.Now,
		failoverLasted: int64(tx.Now.Sub(r.LeftAt).Round(time.Second).Seconds()),
	}
	r.EventID, r.LeftAt, r.AvailableSince, r.Died = "", time.Time{}, time.Time{}, false
}

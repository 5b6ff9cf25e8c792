package failover

import (
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Expected names the state that an action is meant for, as the person saw it. An empty field expects nothing.
type Expected struct {
	// Status and Token are those of the task or run. The token tells one owner from the next.
	Status fleet.TaskStatus
	Token  *int64
	// Mode and State are the agent's. The state counts for a change of mode.
	Mode  fleet.Mode
	State State
	// Epoch is the role's.
	Epoch *int64
	// Until is the end of the hold, of the mute, or of the last of the cooldowns to clear.
	Until time.Time
	// Count is how many cooldowns or stops the action ends at most.
	Count *int64
}

// If returns an Operator whose actions fail with [fleet.ErrWrongState], and change
// nothing, if the task, run, agent, role, hold, mute, cooldown or stop is no longer as expected.
func (o *Operator) If(expected Expected) *Operator {
	return &Operator{store: o.store, expected: expected}
}

func changed(format string, args ...any) error {
	return errs.New(fleet.ErrWrongState, format, args...).
		WithHint("Nothing was done. Look again, and repeat it if it still fits.")
}

func (e Expected) ofTask(t *fleet.Task) error {
	switch {
	case (e.Status == "" || e.Status == t.Status) && (e.Token == nil || *e.Token == t.Token):
		return nil
	case t.Status == fleet.InProgress:
		return changed("task %s has changed: it is now held by %s, with token %d", t.ID, t.ClaimedBy, t.Token)
	}
	return changed("task %s has changed: it is now %s, with token %d", t.ID, t.Status, t.Token)
}

func (e Expected) ofAgent(name string, mode fleet.Mode) error {
	if e.Mode != "" && e.Mode != mode {
		return changed("%s has changed: it is now %s, not %s", name, mode, e.Mode)
	}
	return nil
}

// ofState judges the agent afresh, and makes tx depend on its heartbeats.
func (e Expected) ofState(tx *records.Tx, s *health.Snapshot, name string) error {
	if e.State == "" {
		return nil
	}
	s.View = tx.View
	for _, m := range health.Gather(s).Choose([]string{name}) {
		if now := reportOnAgent(m, s.Clock(), CheckOptions{}); now.State != e.State {
			return changed("%s has changed: it is now %s, not %s", name, now.State, e.State)
		}
		tx.Guard(m.Agent, &m.Agent.Infra, &m.Agent.UpSince)
	}
	return nil
}

func (e Expected) ofCount(what string, count int) error {
	if e.Count != nil && int64(count) > *e.Count {
		return changed("another %s has begun meanwhile", what)
	}
	return nil
}

func (e Expected) ofRole(role fleet.Role) error {
	if e.Epoch != nil && *e.Epoch != role.Epoch {
		return changed("the role of %s has moved: %s now holds it, in epoch %d", role.Primary, role.Holder, role.Epoch)
	}
	return nil
}

// ofEnd admits what has ended by itself: there is nothing left to do to it.
func (e Expected) ofEnd(what string, until, now time.Time) error {
	if !e.Until.IsZero() && until.After(now) && !until.Equal(e.Until) {
		return changed("%s has changed: it now lasts until %s", what, until.UTC().Format(time.DateTime+"Z"))
	}
	return nil
}

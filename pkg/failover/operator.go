package failover

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Operator does what a person asks of a fleet. Each change is one write, with
// an event. One that names an unknown agent or task fails with [fleet.ErrNotFound].
// It is safe for concurrent use.
type Operator struct {
	store    storeio.Store
	expected Expected
}

// NewOperator returns an Operator. It does not contact the store.
func NewOperator(db *fleet.DB) *Operator { return &Operator{store: storeio.From(db)} }

func recordAction(tx *records.Tx, subject, format string, args ...any) {
	tx.Record(fleet.CodeOperator, fleet.Info, subject, fleet.Action, fmt.Sprintf(format, args...))
}

// updateAgent is an update that needs an agent to exist.
func (o *Operator) updateAgent(
	ctx context.Context, name string, decide func(*records.Tx, *records.Agent) error, more ...records.Part,
) error {
	if err := limits.AgentName(name); err != nil {
		return err
	}
	var agent records.Agent
	return o.store.Update(ctx, func(tx *records.Tx) error {
		if !agent.Exists() {
			return records.NoSuchAgent(name)
		}
		if err := o.expected.ofAgent(name, agent.Mode()); err != nil {
			return err
		}
		err := decide(tx, &agent)
		tx.Save(&agent)
		return err
	}, append(more, records.One(&agent, name))...)
}

// Policy returns the policy in force, as a fleet file in JSON.
func (o *Operator) Policy(ctx context.Context) (json.RawMessage, error) {
	view, err := o.store.Read(ctx)
	if err != nil {
		return nil, err
	}
	return view.Policy.Document(), nil
}

// SetTimeout changes an agent's timeout_seconds in the stored policy, until the next Apply. Zero removes it.
func (o *Operator) SetTimeout(ctx context.Context, agent string, timeout time.Duration) error {
	if timeout < 0 || timeout > human.MaxDuration {
		return errs.Invalidf("the timeout %s is out of range", timeout)
	}
	var current records.StoredPolicy
	return o.updateAgent(ctx, agent, func(tx *records.Tx, _ *records.Agent) error {
		document, err := policy.SetTimeout([]byte(current.Document), agent, timeout)
		if err == nil && tx.SetPolicy(&current, document) {
			recordAction(tx, agent, "its timeout was set to %s", human.Duration(timeout))
		}
		return err
	}, records.One(&current, driver.PolicyKey))
}

// SetMode pauses, drains, resumes or retires an agent. Retiring releases its tasks, with no attempt used.
// Making it active also undoes [Operator.Stop].
func (o *Operator) SetMode(ctx context.Context, agent string, mode fleet.Mode) error {
	modes := []fleet.Mode{fleet.Active, fleet.Draining, fleet.Paused, fleet.Retired}
	if mode = human.Tidy(mode); !slices.Contains(modes, mode) {
		return errs.Invalidf("%.64q is not a mode; use one of %s", mode, human.Join(modes))
	}
	var held []records.Task
	var s health.Snapshot
	parts := []records.Part{records.HeldTasks(&held, driver.Is(records.ClaimedByProp, agent))}
	if o.expected.State != "" {
		parts = append(parts, s.PartsFor([]string{agent})...)
	}
	return o.updateAgent(ctx, agent, func(tx *records.Tx, a *records.Agent) error {
		if err := o.expected.ofState(tx, &s, agent); err != nil {
			return err
		}
		for _, task := range held {
			if mode == fleet.Retired && !task.IsRun {
				tx.ReleaseWithEvent(&task, records.Ending{Outcome: records.Returned, Why: "the agent was retired"},
					fleet.CodeOperator)
			}
		}
		if mode == fleet.Active && a.Brake.Stopped {
			if err := o.expected.ofCount("stop", 1); err != nil {
				return err
			}
			tx.Resume(a)
		}
		tx.SetMode(a, mode, "it was set to "+string(mode))
		return nil
	}, parts...)
}

// EndHold ends a FLEET_SILENT hold, so that the next pass acts on the silent instances. It reports whether there was one.
func (o *Operator) EndHold(ctx context.Context) (ended bool, err error) {
	var hold records.Hold
	var problem records.Problem
	err = o.store.Update(ctx, func(tx *records.Tx) error {
		if err := o.expected.ofEnd("the hold", hold.Until, tx.Now); err != nil {
			return err
		}
		if ended = hold.Until.After(tx.Now); ended {
			hold.Until = tx.Now
			tx.Save(&hold)
			tx.Resolve(&problem, "an operator ended the hold")
		}
		return nil
	}, records.One(&problem, records.ProblemKey(fleet.CodeFleetSilent, records.FleetSubject)),
		records.One(&hold, records.HoldKey))
	return ended, err
}

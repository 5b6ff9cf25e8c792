package storeio

import (
	"context"
	"maps"
	"slices"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// Take claims the first ready task of the queues, if view still says who may claim what.
func (s Store) Take(
	ctx context.Context, view records.View, queues []string, c records.Claim,
) (records.Task, driver.Outcome, error) {
	take := c.Take(view, queues)
	take.Deadline = view.Now.Add(driver.CallTimeout)
	taken, err := write(ctx, s, driver.Store.Take, take)
	return records.TaskOf(taken), taken.Outcome, err
}

// Complete finishes a task in one write, if t still stands as it was read, and brings t up to date.
func (s Store) Complete(ctx context.Context, t *records.Task, result, model string, agent records.Agent) error {
	tx := records.NewTx(records.View{Policy: s.Policy().Policy})
	tx.Complete(t, result, model, agent)
	return s.commitAsOwner(ctx, tx, t)
}

// Progress records a report in the same way.
func (s Store) Progress(ctx context.Context, t *records.Task, report records.Report) error {
	tx := records.NewTx(records.View{})
	tx.Progress(t, report)
	return s.commitAsOwner(ctx, tx, t)
}

// commitAsOwner needs no deadline: the owner's word is good for as long as its token is.
func (s Store) commitAsOwner(ctx context.Context, tx *records.Tx, t *records.Task) error {
	now, err := s.commit(ctx, driver.Commit{Changes: tx.Changes()})
	if err == nil {
		tx.Applied(t, now)
	}
	return err
}

// MayTakeReserved reports whether a claimer may have a reserved task. One that has not tried it, and takes from its
// queue, comes first. Then comes a standby, and last one that has tried it. Those who are busy are waited for.
func (s Store) MayTakeReserved(ctx context.Context, t *records.Task, agent, instance string, asStandby bool) (bool, error) {
	switch tried := t.WasTriedBy(agent, instance, asStandby); {
	case !tried && !asStandby:
		return true, nil
	case tried && asStandby:
		return false, nil
	}
	var instances []records.Instance
	var role records.Role
	view, err := s.Read(ctx, records.OpenInstances(&instances), records.One(&role, t.Queue))
	if err != nil {
		return false, err
	}
	ahead := view.Candidates(t, &role, instances)
	maps.DeleteFunc(ahead, func(_ string, c records.Candidate) bool { return asStandby && c.Standby })
	if len(ahead) == 0 {
		return true, nil
	}
	var agents []records.Agent
	view, err = s.Read(ctx, records.Some(&agents, driver.Select{Keys: slices.Sorted(maps.Keys(ahead))}))
	claims := func(a records.Agent) bool { return view.Claims(&a, ahead[a.Name].Instances) }
	return err == nil && !slices.ContainsFunc(agents, claims), err
}

// Touch writes a functional heartbeat and nothing else, registering the agent if it is new.
func (s Store) Touch(ctx context.Context, name string) error { return s.Act(ctx, name, "") }

// Act is Touch for work that was done by an instance, unless that is empty.
func (s Store) Act(ctx context.Context, name, instance string) error {
	var agent records.Agent
	return s.Update(ctx, func(tx *records.Tx) error {
		tx.SaveAgent(&agent)
		tx.StampFunctional(name)
		tx.NoteAct(instance)
		return nil
	}, records.One(&agent, name))
}

package records_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// scene is a store in memory on a stopped clock, with the agent main on the instance i.
type scene struct {
	*testing.T
	store storeio.Store
	now   time.Time
}

func newScene(t *testing.T) *scene {
	s := &scene{t, storeio.From(storeio.Wrap(memdriver.New())), time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)}
	s.update(func(tx *records.Tx) {
		tx.Arrive(&records.Instance{ID: "i"}, records.Instance{Host: "web", PID: 7, Agents: []string{"main"}}, nil)
	})
	return s
}

func (s *scene) ctx() context.Context { return driver.WithTime(s.Context(), s.now) }
func (s *scene) wait(d time.Duration) { s.now = s.now.Add(d) }

func (s *scene) read(parts ...records.Part) records.View {
	s.Helper()
	view, err := s.store.Read(s.ctx(), parts...)
	require.NoError(s, err)
	return view
}

// decide returns the Tx that a rule fills in, without committing it.
func (s *scene) decide(rule func(*records.Tx), parts ...records.Part) *records.Tx {
	s.Helper()
	tx := records.NewTx(s.read(parts...))
	rule(tx)
	return tx
}

func (s *scene) update(rule func(*records.Tx), parts ...records.Part) *records.Tx {
	s.Helper()
	tx := s.decide(rule, parts...)
	require.NoError(s, s.store.Commit(s.ctx(), tx))
	return tx
}

func (s *scene) task() *records.Task {
	var task records.Task
	s.read(records.One(&task, "t"))
	return &task
}

func (s *scene) agent() *records.Agent {
	var agent records.Agent
	s.read(records.One(&agent, "main"))
	return &agent
}

func (s *scene) add() {
	s.update(func(tx *records.Tx) { tx.AddTask(fleet.Task{ID: "t", Description: "do it", AssignedTo: "main"}) })
}

func (s *scene) take(view records.View, expect time.Duration) driver.Outcome {
	s.Helper()
	claim := records.Claim{ID: random.ID(), Agent: "main", Instance: "i", Expect: expect}
	_, outcome, err := s.store.Take(s.ctx(), view, []string{"main"}, claim)
	require.NoError(s, err)
	return outcome
}

// claimed adds the task t and claims it, with a standing allowance of expect.
func claimed(t *testing.T, expect time.Duration) *scene {
	s := newScene(t)
	s.add()
	require.Equal(t, driver.Took, s.take(s.read(), expect))
	return s
}

func (s *scene) progress(report records.Report) {
	s.Helper()
	require.NoError(s, s.store.Progress(s.ctx(), s.task(), report))
}

func (s *scene) exit(exit records.Exit, watch records.Watch) *records.Tx {
	var instance records.Instance
	var held []records.Task
	var agents []records.Agent
	return s.update(func(tx *records.Tx) { tx.Exit(&instance, exit, agents, held, &watch) },
		records.One(&instance, "i"), records.HeldTasks(&held), records.Where(&agents))
}

func codes(tx *records.Tx) (all []fleet.Code) {
	for _, event := range tx.Events {
		all = append(all, event.Code)
	}
	return all
}

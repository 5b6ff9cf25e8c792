package records_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAGuardOnAnythingButAStoredFieldOfItsRecordPanics(t *testing.T) {
	var task, another records.Task
	var agent records.Agent
	for name, field := range map[string]records.Field{
		"another record's": &another.Token, "another kind's": &agent.Infra, "one that is not stored": &task.History,
		"an embedded struct": &task.Task, "a value": task.Token, "a name": "token",
	} {
		assert.Panics(t, func() { records.NewTx(records.View{}).Guard(&task, field) }, name)
	}
	assert.NotPanics(t, func() { records.NewTx(records.View{}).Guard(&task, &task.Token, &task.Bounces) })
}

func TestACommitNeedsWhatItChangesAndNamesToBeAsRead(t *testing.T) {
	for name, row := range map[string]struct {
		decide    func(*records.Tx, *records.Agent)
		conflicts bool
	}{
		"another field": {func(tx *records.Tx, a *records.Agent) { a.Status = "busy"; tx.Save(a) }, false},
		"the same":      {func(tx *records.Tx, a *records.Agent) { a.Release = "v3"; tx.Save(a) }, true},
		"a fact":        {func(tx *records.Tx, a *records.Agent) { a.Status = "busy"; tx.Save(a, &a.Release) }, true},
		"a guard":       {func(tx *records.Tx, a *records.Agent) { tx.Guard(a, &a.Release); tx.Redispatch() }, true},
		"a delete":      {func(tx *records.Tx, a *records.Agent) { tx.Delete(a, &a.Release) }, true},
		"a put":         {func(tx *records.Tx, a *records.Agent) { a.Release = "v3"; tx.Put(a) }, false},
	} {
		s := newScene(t)
		late := s.decide(func(tx *records.Tx) { row.decide(tx, s.agent()) })
		s.update(func(tx *records.Tx) {
			agent := s.agent()
			agent.Release = "v2"
			tx.Save(agent)
		})
		if err := s.store.Commit(s.ctx(), late); row.conflicts {
			assert.ErrorIs(t, err, driver.ErrConflict, name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}

func TestADecisionGoesStale(t *testing.T) {
	s := newScene(t)
	tx := s.decide((*records.Tx).Redispatch)
	s.wait(driver.CallTimeout + time.Nanosecond)
	assert.ErrorIs(t, s.store.Commit(s.ctx(), tx), driver.ErrConflict)
}

func TestAClaimThatWasDecidedBeforeAChangeOfWhoMayClaimDoesNotLand(t *testing.T) {
	for name, change := range map[string]func(*scene){
		"an exit": func(s *scene) { s.exit(records.Exit{Planned: true}, records.Watch{}) },
		"a cooldown": func(s *scene) {
			s.update(func(tx *records.Tx) { tx.Cool(s.agent(), records.Cause{Reason: fleet.ReasonRateLimit}) })
		},
		"a clear": func(s *scene) { s.update(func(tx *records.Tx) { tx.ClearCooldowns(s.agent(), "") }) },
		"a role's move": func(s *scene) {
			role := records.Role{Role: fleet.Role{Primary: "main"}}
			s.update(func(tx *records.Tx) { tx.MoveRole(&role, "ops", "a test", false, nil) })
		},
	} {
		s := newScene(t)
		s.add()
		before := s.read()
		change(s)
		assert.Equal(t, driver.LookAgain, s.take(before, 0), name)
		require.Equal(t, driver.Took, s.take(s.read(), 0), name)
	}
}

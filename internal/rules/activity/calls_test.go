package activity_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestUsageCountsOnceForACall(t *testing.T) {
	s := newScene()
	used := fleet.Usage{Input: 1, Cached: 2, CacheWrite: 3, Output: 4}
	var burst []report
	for n := range 1000 {
		id := fmt.Sprint(n)
		burst = append(burst, report{Event: "model", Call: id}, report{Event: "result", Call: id, Usage: used})
	}
	s.tell(burst...)
	s.tell(burst...)
	s.tell(report{Event: "result", Call: "told later"}, report{Event: "result", Call: "told later", Tokens: 7})
	s.tell(report{Event: "end", Tokens: 30}, report{Event: "end", Tokens: 30})
	assert.EqualValues(t, 10_037, s.latest().Tokens)

	s.tell(burst...)
	s.tell(report{Event: "result", Call: "late", Usage: used}, report{Event: "result", Call: "late", Usage: used})
	assert.Equal(t, "none", s.state())
}

func TestTryingAgainIsNotLife(t *testing.T) {
	for name, failure := range map[string]report{
		"a refusal":       {Event: "refused", Error: "no answer"},
		"a failed result": {Event: "result", Outcome: "error"},
	} {
		s := newScene()
		for range 9 {
			s.tell(report{Event: "model", Model: "m", ExpectSeconds: 100})
			s.pass(2 * time.Minute)
			s.tell(failure)
		}
		assert.Equal(t, "overdue", s.state(), name)
		s.pass(time.Second)
		require.Len(t, s.Aborts(), 1, name)
		assert.Contains(t, s.Aborts()[0].Reason, "retrying a call to m for 18m", name)
	}

	s := newScene()
	for range 100 {
		s.tell(report{Event: "model"})
		s.pass(time.Second)
		s.tell(report{Event: "refused", RetryAfterSeconds: 600})
		s.pass(10 * time.Minute)
	}
	assert.Equal(t, "working", s.state(), "a vendor's own retry time stops the clocks")
	s.tell(report{Event: "model"}, report{Event: "output"})
	s.pass(4 * time.Minute)
	assert.Equal(t, "working", s.state(), "an answer starts them again")
}

func TestAWaitEndsOnlyWithWhatItWaitsFor(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "wait", Call: "w", For: "a part"}, report{Event: "model", Call: "m"}, report{Event: "result", Call: "m"})
	s.tell(report{Event: "tool", Call: "t"})
	s.pass(10 * time.Hour)
	assert.Equal(t, "waiting for a part for 10h", s.turns()[0].Doing(s.now))
	s.tell(report{Event: "result", Call: "t"}, report{Event: "result", Call: "w"})
	s.pass(2 * time.Minute)
	assert.Equal(t, "overdue", s.state())
}

func TestAWaitHidesNoLoopAndEndsOne(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "wait", Call: "beside"})
	s.cycle("a", 20, 0, 10*time.Second)
	assert.Equal(t, "looping", s.state())
	s.tell(report{Event: "wait", Call: "approval"})
	assert.Equal(t, "waiting", s.state())
}

func TestAWaiterThatHasFrozenIsHung(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "tool", Call: "t"}, report{Event: "wait", Call: "t"})
	for range 600 {
		s.Fold(s.now, s.policy, activity.Batch{Open: []string{"r"}})
		s.pass(30 * time.Second)
	}
	s.pass(time.Minute)
	assert.Equal(t, "waiting", s.state())
	s.pass(time.Second)
	assert.Equal(t, "overdue", s.state())
	s.pass(14 * time.Minute)
	assert.Equal(t, "aborted", s.state())

	for listens, want := range map[bool]string{false: "overdue", true: "waiting"} {
		s = newScene()
		s.tell(report{Event: "start"})
		s.list("r")
		s.pass(20 * time.Second)
		s.tell(report{Event: "wait", Call: "w"})
		for range 10 {
			if s.pass(30 * time.Second); listens {
				s.Fold(s.now, s.policy, activity.Batch{Listening: []string{"a"}})
			}
		}
		assert.Equal(t, want, s.state(), "it was last listed before its wait")
	}
}

func TestWorkThatCannotBeSeenHasOnlyTheStepClock(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "model", Model: "m", Unseen: true})
	s.pass(2 * time.Hour)
	assert.Equal(t, "working", s.state())
	assert.Equal(t, "in a call to m for 2h, where its runtime shows no sign of life", s.turns()[0].Doing(s.now))
	s.pass(4 * time.Minute)
	assert.Equal(t, "aborted", s.state())
	for _, overdue := range []bool{false, true} {
		s.pass(time.Minute)
		assert.Equal(t, overdue, s.turns()[0].Judge(activity.At(s.now), s.policy, s.policy.Agent("a")).Overdue, "if it goes on")
	}

	s = newScene()
	s.tell(report{Event: "model", Unseen: true}, report{Event: "output"})
	s.pass(5 * time.Minute)
	assert.Equal(t, "overdue", s.state(), "life could be seen after all")
}

func TestASessionThatGoesOnAfterItsEndIsANewTurn(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "start", Hook: true}, report{Event: "end", Hook: true})
	s.pass(time.Second)
	s.tell(report{Event: "result", Call: "late", Hook: true}, report{Event: "tool", Call: "old", AgeSeconds: 5, Hook: true})
	assert.Equal(t, "none", s.state())
	s.tell(report{Event: "tool", Call: "next", Hook: true})
	assert.Equal(t, "working", s.state())
}

func TestTurnsOfAProxy(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "tool", Call: "t", Proxy: true})
	s.list()
	s.pass(24 * time.Hour)
	assert.Equal(t, "overdue", s.state(), "it may wait for a person")
	s.tell(report{Turn: "next", Event: "model", Call: "m", Proxy: true},
		report{Turn: "next", Event: "result", Call: "m", Outcome: "error", Proxy: true})
	s.pass(time.Second)
	assert.Len(t, s.turns(), 1, "its client has moved on")
	s.pass(5 * time.Minute)
	assert.Equal(t, "none", s.state())
	assert.Equal(t, "error", s.latest().Outcome)

	s.tell(report{Event: "result", Call: "t", Proxy: true})
	assert.Equal(t, "working", s.state(), "a late answer")
	s.tell(report{Turn: "own", Event: "model"}, report{Turn: "double", Event: "model", Proxy: true})
	require.Len(t, s.turns(), 1)
	assert.Equal(t, "own", s.turns()[0].ID)
}

func TestAnInterruptedSessionTakesItsSubAgentsAlong(t *testing.T) {
	for outcome, want := range map[string]string{"ok": "working", "aborted": "none"} {
		s := newScene()
		s.tell(report{Turn: "session", Event: "start", Hook: true}, report{Parent: "session", Event: "tool", Hook: true},
			report{Turn: "session", Event: "end", Outcome: outcome, Hook: true})
		assert.Equal(t, want, s.state(), outcome)
	}
}

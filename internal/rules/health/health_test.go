package health_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/health"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

const minute = time.Minute

var now = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

// scene is the agents a and b, which beat and poll, in the instance "one".
type scene struct{ health.Snapshot }

func newScene() *scene {
	s := &scene{}
	s.Now, s.Policy = now, policy.Default()
	s.Policy.Agents = map[string]policy.Agent{"a": {Standby: []string{"b"}}, "b": {}}
	s.Agents = []records.Agent{{Name: "a", Infra: now, Functional: now}, {Name: "b", Infra: now, Functional: now}}
	s.start("one", "a", "b")
	return s
}

func (s *scene) start(id string, agents ...string) *records.Instance {
	s.Instances = append(s.Instances, records.Instance{
		ID: id, Host: id, PID: 7, Agents: agents, Open: true, StartedAt: ago(time.Hour), LastSeen: now,
	})
	return &s.Instances[len(s.Instances)-1]
}

func (s *scene) claim(instance string, silent time.Duration) *records.Task {
	at := ago(silent)
	s.Held = append(s.Held, records.Task{
		Task:    fleet.Task{ID: fmt.Sprint("t", len(s.Held)), Status: fleet.InProgress, ClaimedBy: "a", ClaimedAt: at},
		ClaimID: "c", Claimant: "a", ClaimStamp: at, ActiveAt: at, Instance: instance,
	})
	return &s.Held[len(s.Held)-1]
}

func (s *scene) inTool(d time.Duration) *activity.Turn {
	one := &s.Instances[0]
	one.ListenedAt = map[string]time.Time{"a": now, "b": now}
	one.Turns = append(one.Turns, activity.Turn{
		ID: "r", Agent: "a", Phase: activity.InTool, Subject: "bash", PhaseAt: ago(d),
		Work: activity.Work{AliveAt: ago(d), StepAt: ago(d), AllowedFrom: ago(d), Allowance: 30 * minute},
	})
	return &one.Turns[len(one.Turns)-1]
}

func (s *scene) judged() *health.Fleet { return health.Gather(&s.Snapshot).Judge(s.Clock()) }

func TestAnAgentIsJudgedByItsWork(t *testing.T) {
	for name, c := range map[string]struct {
		set  func(*scene)
		want string
	}{
		"a claim within its limit": {func(s *scene) { s.claim("one", 90*time.Second) }, "healthy working: on task t0 for 1m30s"},
		"polls hide no silence": {func(s *scene) {
			s.claim("one", 2*minute)
		}, "stuck hung: on task t0 for 2m; no activity for 2m"},
		"nor of an unowned claim": {func(s *scene) { s.claim("", 2*minute) }, "stuck hung"},
		"but they show life":      {func(s *scene) { s.claim("one", 16*minute) }, "stuck hung"},
		"silent and not polling":  {func(s *scene) { s.Agents[0].Functional = s.claim("one", 17*minute).ActiveAt }, "dead hung"},
		"being cured":             {func(s *scene) { s.Agents[0].Functional = s.claim("one", 16*minute).ActiveAt }, "stuck hung"},
		"one of two claims moves": {
			func(s *scene) { s.claim("one", 2*minute); s.claim("one", 0) },
			"healthy working: on task t1 for 0s; other work has stalled: on task t0",
		},
		"a predecessor's claim": {func(s *scene) { s.claim("", 5*minute); s.Agents[0].UpSince = ago(3 * minute) }, "healthy"},
		"a standing expect": {
			func(s *scene) {
				s.claim("one", 11*minute)
				s.Policy.Agents["a"] = policy.Agent{Expect: 10 * minute}
			}, "healthy working",
		},
		"a wait":          {func(s *scene) { s.claim("one", 99*minute).OwnerWaitedAt = now }, "healthy waiting"},
		"a frozen waiter": {func(s *scene) { s.claim("one", 99*minute).OwnerWaitedAt = ago(2 * minute) }, "stuck hung"},
		"a wait hides no hang": {
			func(s *scene) { s.claim("one", 0).OwnerWaitedAt = now; s.claim("one", 2*minute) }, "stuck hung",
		},
		"a direct run": {
			func(s *scene) {
				s.claim("", 30*minute).IsRun, s.Agents[0].Functional = true, time.Time{}
			}, "healthy working: in a run",
		},
		"a blind gap": {
			func(s *scene) {
				s.claim("one", 5*minute)
				s.Watch.Gaps = records.Gaps{{Start: ago(5 * minute), End: now}}
			}, "unknown",
		},
		"a quiet tool": {func(s *scene) { s.inTool(31 * minute) }, "healthy working: in the tool bash for 31m"},
		"a hung tool":  {func(s *scene) { s.inTool(32 * minute) }, "stuck hung: in the tool bash for 32m"},
		"slow polling": {func(s *scene) { s.inTool(0).Phase = activity.Polling }, "healthy waiting: polling with bash"},
		"only listening": {func(s *scene) {
			s.inTool(0).Agent, s.Agents[0].Functional = "b", time.Time{}
		}, "healthy idle: idle, and listening"},
		"a loop": {
			func(s *scene) {
				turn := s.inTool(0)
				turn.Repeats, turn.RepeatingSince = 10, ago(2*minute)
			}, "stuck looping: looping for 2m",
		},
		"a loop that feeds its claim": {
			func(s *scene) {
				turn := s.inTool(0)
				turn.Task, turn.Repeats, turn.RepeatingSince = s.claim("one", 0).ID, 10, ago(2*minute)
			}, "stuck looping",
		},
		"listening has stopped": {
			func(s *scene) {
				s.inTool(2 * minute)
				s.Instances[0].ListenedAt = map[string]time.Time{"a": ago(2 * minute)}
			},
			"stuck hung: process 7 on one stopped listening 2m ago",
		},
	} {
		s := newScene()
		c.set(s)
		a := s.judged().ByName["a"]
		assert.Contains(t, fmt.Sprintf("%s %s: %s", a.Proven().State, a.Activity(), a.Proven().Reason), c.want, name)
	}
}

func TestANeighbourIsJudgedByItsOwnWork(t *testing.T) {
	s := newScene()
	s.inTool(time.Hour)
	f := s.judged()
	assert.Equal(t, health.Healthy, f.ByName["b"].Proven().State)
	standby, _ := f.FirstStandby(f.ByName["a"], "a")
	assert.Equal(t, "b", standby)
}

func TestNoRoleMovesWithinAProcessWhoseProbeFails(t *testing.T) {
	s := newScene()
	s.claim("one", 100*time.Second)
	one := &s.Instances[0]
	one.LastSeen, one.Withheld, one.WithheldAt = ago(100*time.Second), "the probe timed out", now
	f := s.judged()
	standby, why := f.FirstStandby(f.ByName["a"], "a")
	assert.Empty(t, standby)
	assert.Contains(t, why, "the probe timed out")
}

func TestASlowFirstStartIsToldFromAMissingSidecar(t *testing.T) {
	s := newScene()
	slow := s.start("slow", "c")
	slow.StartedAt, slow.LastSeen, slow.Withheld, slow.WithheldAt = ago(minute), time.Time{}, "connection refused", now
	c := s.judged().ByName["c"]
	assert.True(t, c.InFleet)
	assert.Equal(t, health.Unknown, c.Infra.State)
	assert.Contains(t, c.Infra.Reason, "its sidecar runs, and says: connection refused")

	slow.StartedAt = ago(3 * minute)
	assert.Equal(t, health.Dead, s.judged().ByName["c"].Infra.State)
	assert.Empty(t, s.judged().ByName["c"].BadInstances(), "there is no good one beside it")
}

func TestAnAgentIsAsWellAsItsBestInstance(t *testing.T) {
	s := newScene()
	s.start("two", "a")
	s.claim("one", 2*minute)
	a := s.judged().ByName["a"]
	assert.Equal(t, health.Healthy, a.Proven().State)
	if assert.Len(t, a.BadInstances(), 1) {
		assert.Equal(t, "one", a.BadInstances()[0].ID)
	}

	s.Agents[0].Functional = ago(2 * minute)
	assert.Equal(t, health.Stuck, s.judged().ByName["a"].Proven().State, "an instance that shows no life is no evidence")
}

func TestMinInstances(t *testing.T) {
	s := newScene()
	s.Policy.Agents["a"] = policy.Agent{MinInstances: new(2)}
	s.start("two", "a")
	assert.Empty(t, s.judged().ByName["a"].Shortfall(s.Clock()))
	s.Instances[1].LastSeen = ago(3 * minute)
	assert.Contains(t, s.judged().ByName["a"].Shortfall(s.Clock()), "only 1 of the 2")

	state := func(agent records.Agent, waited time.Duration) health.State {
		s := newScene()
		agent.Name, s.Policy.Agents["c"] = "c", policy.Agent{MinInstances: new(0)}
		s.Agents = append(s.Agents, agent)
		s.Heads = []records.Task{{Task: fleet.Task{AssignedTo: "c", CreatedAt: ago(waited)}}}
		c := s.judged().ByName["c"]
		return health.Worse(c.Infra, c.Functional).State
	}
	stopped := records.Agent{Infra: ago(time.Hour), ExitAt: ago(time.Hour), ExitPlanned: true}
	assert.Equal(t, health.Healthy, state(stopped, 90*time.Second))
	assert.Equal(t, health.Dead, state(stopped, 91*time.Second))
	assert.Equal(t, health.Healthy, state(records.Agent{Functional: ago(time.Hour)}, 0), "a person who once completed a task")
	stopped.ExitPlanned = false
	assert.Equal(t, health.Dead, state(stopped, 0), "a crash is no scale to zero")
}

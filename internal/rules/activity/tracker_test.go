package activity_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type report = activity.Report

// scene is a Tracker on a clock of its own, which is judged at every step.
type scene struct {
	*activity.Tracker
	now    time.Time
	policy *policy.Policy
	calls  int
	nudges []activity.Nudge
}

func newScene() *scene {
	return &scene{Tracker: activity.NewTracker(), now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), policy: policy.Default()}
}

func (s *scene) pass(d time.Duration) {
	s.now = s.now.Add(d)
	s.Judge(s.now, s.policy, true)
}

// tell sends reports, by default of the turn r of the agent a.
func (s *scene) tell(reports ...report) {
	for _, r := range reports {
		r.Agent, r.Turn = cmp.Or(r.Agent, "a"), cmp.Or(r.Turn, "r")
		s.nudges = append(s.nudges, s.Fold(s.now, s.policy, activity.Batch{Reports: []report{r}})...)
	}
}

func (s *scene) list(open ...string) {
	s.Fold(s.now, s.policy, activity.Batch{Listening: []string{"a"}, Open: append([]string{}, open...)})
}

// cycle calls a tool for each letter, times over. Each call takes tool, and is followed by think.
func (s *scene) cycle(letters string, times int, tool, think time.Duration) {
	for _, letter := range strings.Repeat(letters, times) {
		s.calls++
		s.tell(report{Event: "tool", Call: fmt.Sprint(s.calls), Tool: "bash", Digest: string(letter)})
		s.pass(tool)
		s.tell(report{Event: "result", Call: fmt.Sprint(s.calls), Digest: "same"})
		s.pass(think)
	}
}

func (s *scene) turns() []activity.Turn { return s.Summary(s.now, s.policy) }

// latest takes the news, and returns the turn of the agent a that ended last.
func (s *scene) latest() activity.Ended {
	ended := s.TakeNews().Agents["a"].Latest
	return ended[len(ended)-1]
}

// state says how the oldest turn would be read from the store.
func (s *scene) state() string {
	if len(s.turns()) == 0 {
		return "none"
	}
	turn := s.turns()[0]
	switch verdict := turn.Judge(activity.At(s.now), s.policy, s.policy.Agent("a")); {
	case turn.Aborted != "":
		return "aborted"
	case verdict.Overdue:
		return "overdue"
	case verdict.Looping:
		return "looping"
	case turn.Waits() || turn.Waiting:
		return "waiting"
	}
	return "working"
}

func TestAllowances(t *testing.T) {
	const threshold, dead = 90 * time.Second, 15 * time.Minute
	for name, c := range map[string]struct {
		reports   []report
		allowance time.Duration
	}{
		"between calls":   {[]report{{Event: "start"}}, 0},
		"in a model call": {[]report{{Event: "model"}}, 3 * time.Minute},
		"in a tool":       {[]report{{Event: "tool", Call: "t"}}, 30 * time.Minute},
		"after a tool":    {[]report{{Event: "tool", Call: "t"}, {Event: "result", Call: "t"}}, 0},
		"declared":        {[]report{{Event: "tool", ExpectSeconds: 3 * 3600}}, 3 * time.Hour},
		"overlapping":     {[]report{{Event: "tool", Call: "t"}, {Event: "tool"}, {Event: "result"}}, 30 * time.Minute},
		"refused":         {[]report{{Event: "refused", RetryAfterSeconds: 5 * 3600}}, 5*time.Hour + 3*time.Minute},
		"a second model":  {[]report{{Event: "refused", RetryAfterSeconds: 3600}, {Event: "model"}}, 3 * time.Minute},
		"a wait is over":  {[]report{{Event: "wait"}, {Event: "model"}}, 3 * time.Minute},
		"sent again":      {[]report{{Event: "tool", AgeSeconds: 600}}, 20 * time.Minute},
		"result first":    {[]report{{Event: "result", Call: "t"}, {Event: "tool", Call: "t"}}, 0},
		"a child's tool":  {[]report{{Event: "start"}, {Agent: "b", Turn: "c", Event: "tool", Parent: "r"}}, 30 * time.Minute},
	} {
		s := newScene()
		s.tell(c.reports...)
		s.pass(c.allowance + threshold)
		assert.Equal(t, "working", s.state(), name)
		s.pass(time.Second)
		assert.Equal(t, "overdue", s.state(), name)
		s.pass(dead - threshold - time.Second)
		assert.Equal(t, "overdue", s.state(), name)
		s.pass(time.Second)
		assert.Equal(t, "aborted", s.state(), name)
	}
}

func TestLoops(t *testing.T) {
	const second = time.Second
	for _, letters := range []string{"a", "ab", "abcde", "abcdefghijkl"} {
		s := newScene()
		think := 12 * second / time.Duration(len(letters))
		s.cycle(letters, 10, 0, think)
		assert.Equal(t, "working", s.state(), "9 repeats of %s", letters)
		s.cycle(letters, 1, 0, think)
		assert.Equal(t, "looping", s.state(), letters)
		s.cycle(letters, 19, 0, think)
		assert.Equal(t, "looping", s.state(), letters)
		s.cycle(letters, 1, 0, think)
		require.Equal(t, "aborted", s.state(), letters)
		assert.Contains(t, s.Aborts()[0].Reason, "30 times")
	}
	for name, c := range map[string]struct {
		play func(s *scene)
		want string
	}{
		"a burst, and a long answer": {func(s *scene) {
			s.cycle("a", 40, 0, second/10)
			for range 10 {
				s.tell(report{Event: "output"})
				s.pass(time.Minute)
			}
		}, "working"},
		"it breaks out":      {func(s *scene) { s.cycle("a", 20, 0, 20*second); s.cycle("b", 1, 0, 0) }, "working"},
		"polling":            {func(s *scene) { s.cycle("a", 100, 10*second, second) }, "waiting"},
		"a sleep and a look": {func(s *scene) { s.cycle("ab", 100, 5*second, second) }, "waiting"},
		"one quick poll":     {func(s *scene) { s.cycle("a", 100, 10*second, 0); s.cycle("a", 1, second, 0) }, "waiting"},
		"polling for ever":   {func(s *scene) { s.cycle("a", 160, time.Minute, second) }, "aborted"},
		"a poll hangs":       {func(s *scene) { s.cycle("a", 5, time.Minute, second); s.pass(2 * time.Minute) }, "overdue"},
		"other results": {func(s *scene) {
			for i := range 1000 {
				s.tell(report{Event: "tool", Digest: "a"}, report{Event: "result", Digest: fmt.Sprint(i)})
				s.pass(time.Minute)
			}
		}, "working"},
		"no digests": {func(s *scene) {
			for range 1000 {
				s.tell(report{Event: "tool", Tool: "bash"}, report{Event: "result"})
				s.pass(time.Minute)
			}
		}, "working"},
		"overlapping calls that end in any order": {func(s *scene) {
			for i := range 15 {
				ids := []string{fmt.Sprint("x", i), fmt.Sprint("y", i)}
				s.tell(report{Event: "tool", Call: ids[0], Digest: "x"}, report{Event: "tool", Call: ids[1], Digest: "y"})
				if i%5 == 0 {
					slices.Reverse(ids)
				}
				s.tell(report{Event: "result", Call: ids[0]}, report{Event: "result", Call: ids[1]})
				s.pass(10 * second)
			}
		}, "looping"},
	} {
		s := newScene()
		c.play(s)
		assert.Equal(t, c.want, s.state(), name)
	}
}

func TestAWaitCountsAgainstNoTurn(t *testing.T) {
	for _, waiter := range []string{"r", "child"} {
		s := newScene()
		s.tell(report{Event: "start"}, report{Turn: waiter, Event: "wait", Call: "w", For: "approval", Parent: "r"})
		s.pass(48 * time.Hour)
		assert.Equal(t, "waiting", s.state(), waiter)
		s.tell(report{Turn: waiter, Event: "result", Call: "w"})
		s.pass(time.Minute)
		assert.Equal(t, "working", s.state(), waiter)
	}
}

func TestWaitsMayOverlap(t *testing.T) {
	for _, ended := range []string{"first", "second"} {
		s := newScene()
		s.tell(report{Event: "wait", Call: "first"}, report{Event: "wait", Call: "second"}, report{Event: "result", Call: ended})
		s.pass(time.Hour)
		assert.Equal(t, "waiting", s.state(), ended)
		s.tell(report{Event: "result", Call: "first"}, report{Event: "result", Call: "second"})
		s.pass(2 * time.Minute)
		assert.Equal(t, "overdue", s.state(), ended)
	}
}

func TestAFreezeUsesUpNoSilenceThatAClaimsOwnerDeclared(t *testing.T) {
	s := newScene()
	s.tell(report{Event: "start", Task: "job"})
	declared := activity.Work{AliveAt: s.now, StepAt: s.now, AllowedFrom: s.now, Allowance: time.Hour}
	learn := func(work activity.Work) {
		s.Learn(s.now, s.policy, s.Serving(s.now, s.policy)[0], activity.Claim{Task: "job", Token: 1, Work: work})
	}
	learn(declared)
	s.pass(50 * time.Minute)
	learn(declared.Shifted(-8 * time.Hour)) // the store's clock has run on, and the tracker's has not
	s.pass(10 * time.Minute)
	assert.Equal(t, "working", s.state())
	s.pass(16 * time.Minute)
	assert.Equal(t, "aborted", s.state())
}

func TestAChildMayBeSentAgainBeforeItsParent(t *testing.T) {
	s := newScene()
	s.tell(report{Turn: "child", Event: "wait", Parent: "r"}, report{Event: "start"})
	s.pass(time.Hour)
	assert.Empty(t, s.Aborts())
}

func TestRepeatedAndLateReportsDoNoHarm(t *testing.T) {
	s := newScene()
	story := []report{
		{Event: "start"}, {Event: "tool", Call: "t", Digest: "d"}, {Event: "result", Call: "t", Tokens: 5},
		{Event: "wait", Call: "w"}, {Event: "model", Call: "m"},
	}
	s.tell(story...)
	once := s.turns()
	s.pass(time.Minute)
	s.tell(story...)
	assert.Equal(t, once, s.turns())

	s.tell(report{Event: "end"}, report{Event: "end"})
	s.tell(story...)
	assert.Equal(t, "none", s.state())
	news := s.TakeNews().Agents["a"]
	assert.Equal(t, []int64{1, 0, 5}, []int64{news.Turns, news.Errors, news.Latest[0].Tokens})
}

func TestTheListOfOpenTurns(t *testing.T) {
	s := newScene()
	s.tell(report{Turn: "old", Event: "start", Task: "job"}, report{Turn: "kept", Event: "start"},
		report{Agent: "b", Turn: "another's", Event: "start"}, report{Turn: "hooked", Event: "start", Hook: true})
	s.pass(time.Minute)
	s.tell(report{Turn: "overtook", Event: "start"}, report{Turn: "young", Event: "start"})
	s.list("kept")
	assert.Len(t, s.turns(), 5)
	s.list("kept", "overtook")
	assert.Len(t, s.turns(), 4)

	news := s.TakeNews()
	require.Len(t, news.Left, 1)
	assert.Equal(t, "job", news.Left[0].Task)
	assert.EqualValues(t, 2, news.Agents["a"].Errors)
}

func TestTurnsOfHooks(t *testing.T) {
	s := newScene()
	prompt := []report{{Event: "start", Hook: true}, {Event: "model", Hook: true}}
	s.tell(prompt...)
	s.tell(prompt...)
	assert.Len(t, s.turns(), 1, "the next prompt has ended the first turn")
	s.pass(time.Hour)
	assert.Equal(t, "none", s.state())
	news := s.TakeNews().Agents["a"]
	assert.Equal(t, []int{2, 0, 0}, []int{int(news.Turns), int(news.Errors), len(news.Aborts)})

	s.tell(prompt[0], report{Event: "tool", Hook: true})
	s.pass(time.Hour)
	assert.Equal(t, "aborted", s.state())
	assert.Zero(t, s.Vitals(s.now, s.policy).AbortedAt, "it is no reason for a restart")
}

func TestTurnsThatNeverEndAreBounded(t *testing.T) {
	s := newScene()
	s.tell(report{Agent: "b", Event: "start"}, report{Turn: "serves", Event: "start", Task: "job"})
	s.Learn(s.now, s.policy, s.Serving(s.now, s.policy)[0], activity.Claim{Task: "job"})
	for i := range 2000 {
		s.tell(report{Turn: fmt.Sprint(i), Event: "start"})
	}
	s.pass(time.Hour)
	s.tell(report{Turn: "well", Event: "start"}, report{Turn: "waits", Event: "wait"})

	assert.LessOrEqual(t, s.Len(), activity.MaxTurns)
	assert.Len(t, s.Aborts(), s.Len()-2)
	assert.Len(t, s.Serving(s.now, s.policy), 1)
	var shown []string
	for _, turn := range s.turns() {
		shown = append(shown, turn.Agent+"/"+turn.ID)
	}
	assert.Len(t, shown, activity.Room)
	assert.Subset(t, shown, []string{"b/r", "a/well", "a/waits"}, "each decides a verdict")
}

func TestAMendedReportKeepsItsReporterAndWhatItsCostCovers(t *testing.T) {
	good := report{
		Turn: "r", Event: "result", Call: "c", Hook: true, Proxy: true,
		Usage: fleet.Usage{CostUSD: 4}, Reprices: fleet.Usage{Input: 1000},
	}
	bad := good
	bad.AgeSeconds = -1
	assert.Equal(t, good, bad.Mended())
}

package runtimes_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/fakemodel"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/runtimes"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// gatewayPatience is longer than programtest's: on a busy machine an agent's first turn alone can take two minutes.
const gatewayPatience = 3 * time.Minute

// stage is a real gateway under the sidecar, set up as its guide says, and all that checks have said of it.
type stage struct {
	*testing.T
	rig      *runtimes.Rig
	gateway  *runtimes.Gateway
	db       *fleet.DB
	operator *failover.Operator
	sidecar  *programtest.Process

	mu     sync.Mutex
	latest failover.Report
	seen   []string // since the scene began: "AGENT STATE ACTIVITY: REASON"
}

// newStage configures the gateway with the guide's blocks that have the texts in settings.
func newStage(t *testing.T, store storetest.Store, settings []string, agents ...string) *stage {
	s := &stage{T: t, rig: runtimes.New(t, store.Env()...), db: store.Open(t)}
	s.operator = failover.NewOperator(s.db)
	var err error
	s.gateway, err = runtimes.NewGateway(s.rig.Home, s.rig.Model.URL, agents...)
	require.NoError(t, err)
	for _, with := range settings {
		s.configure(with)
	}
	// The gateway keeps the vendor's variables from Claude Code.
	s.rig.WriteHome(".claude/settings.json",
		fmt.Sprintf(`{"env": {"ANTHROPIC_BASE_URL": %q, "ANTHROPIC_API_KEY": "made-up"}}`, s.rig.Model.URL))

	s.rig.OK("sh", "-ec", s.guide("lubdub apply - <<"))
	s.sidecar = s.rig.Start("sh", "-c", "exec "+s.guide("heartbeat-writer --openclaw-config"))
	var watching sync.WaitGroup
	watching.Go(s.watch)
	t.Cleanup(func() {
		watching.Wait()
		if t.Failed() && !s.sidecar.Running() { // the shell shows the output only of what still runs
			t.Log(s.sidecar.Stdout(), s.sidecar.Stderr())
		}
	})
	return s
}

// guide returns the guide's block that has some text, with this gateway's port and the plugin's folder.
func (s *stage) guide(with string) string {
	block := programtest.Block(s, "docs/guides/openclaw.md", with)
	return strings.NewReplacer("18789", strconv.Itoa(s.gateway.Port), "/opt/lubdub", programtest.Root()).Replace(block)
}

// configure adds one of the guide's blocks to the gateway's configuration.
func (s *stage) configure(with string) {
	require.NoError(s, json.Unmarshal([]byte(s.guide(with)), &struct{ Plugins *map[string]any }{&s.gateway.Plugins}))
	require.NoError(s, s.gateway.Configure())
}

// printsAsInTheGuide waits for the lines of a block in a command's output, whatever their times, ids and spacing.
func (s *stage) printsAsInTheGuide(with string, command ...string) {
	s.Helper()
	varying := regexp.MustCompile(`[0-9a-f-]{36}|\b\d[\d.:Zms-]*`)
	shape := func(text string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(text, "0")), " ")
	}
	block, printed := s.guide(with), ""
	defer func() { s.Logf("%q prints:\n%s", command, printed) }()
	missing := func(line string) bool { return !strings.Contains(shape(printed), shape(line)) }
	s.until("the guide's lines:\n"+block, func() bool {
		printed = s.rig.Run(command...).Stdout
		return !slices.ContainsFunc(strings.Split(block, "\n"), missing)
	})
}

// watch keeps what checks say, so that a scene misses no state while it waits for another.
func (s *stage) watch() {
	for ctx := s.Context(); timing.Sleep(ctx, 300*time.Millisecond); {
		report, err := failover.Check(ctx, s.db, failover.CheckOptions{})
		if err != nil {
			continue
		}
		s.mu.Lock()
		s.latest = report
		for _, a := range report.Agents {
			s.seen = append(s.seen, line(a))
		}
		s.mu.Unlock()
	}
}

func line(a failover.AgentReport) string {
	return fmt.Sprintf("%s %s %s: %s", a.Name, a.State, a.Activity, a.Reason)
}

func (s *stage) scene(name string, play func(*stage)) {
	s.mu.Lock()
	s.seen = nil
	s.mu.Unlock()
	began := time.Now()
	s.Log("scene:", name)
	play(s)
	s.Log("took", time.Since(began).Round(time.Second))
}

func (s *stage) agent(name string) failover.AgentReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, a := range s.latest.Agents {
		if a.Name == name {
			return a
		}
	}
	return failover.AgentReport{}
}

// pid returns the gateway's, or 0.
func (s *stage) pid() int {
	instances := s.agent("main").Instances
	if len(instances) == 0 {
		return 0
	}
	return instances[len(instances)-1].PID
}

func (s *stage) until(what string, done func() bool) {
	s.Helper()
	for giveUp := time.Now().Add(gatewayPatience); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(giveUp) || !s.sidecar.Running() {
			require.FailNow(s, "gave up waiting for "+what, s.rig.Run("sh", "-c", "lubdub status; lubdub events").Stdout)
		}
	}
}

// shown returns the first line of this scene that matches, or "".
func (s *stage) shown(pattern string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.seen, regexp.MustCompile("^"+pattern).MatchString); i >= 0 {
		return s.seen[i]
	}
	return ""
}

func (s *stage) shows(pattern string) {
	s.Helper()
	s.until(pattern, func() bool { return s.shown(pattern) != "" })
	s.Log(s.shown(pattern))
}

func (s *stage) awaitIdle(agents ...string) {
	s.Helper()
	for _, name := range agents {
		s.until(name+" to be idle", func() bool { return line(s.agent(name)) == name+" healthy idle: idle, and listening" })
	}
}

func (s *stage) awaitEvent(code fleet.Code, subject, detail string) {
	s.Helper()
	s.until(fmt.Sprint(code, " about ", subject), func() bool {
		return slices.ContainsFunc(s.events(code), func(e fleet.Event) bool {
			return e.Subject == subject && strings.Contains(e.Detail, detail)
		})
	})
}

func (s *stage) events(code fleet.Code) []fleet.Event {
	events, err := s.operator.Events(s.Context(), failover.EventFilter{Limit: 1000})
	require.NoError(s, err)
	return slices.DeleteFunc(events, func(e fleet.Event) bool { return e.Code != code })
}

// chat starts a turn, and returns how to wait for its end.
func (s *stage) chat(agent, session string, script fakemodel.Script) (end func() (string, error)) {
	var reply string
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		reply, err = s.gateway.Say(s.Context(), agent, session, script.String())
	}()
	return func() (string, error) {
		s.until("the end of the turn in "+session, func() bool {
			select {
			case <-done:
				return true
			default:
				return false
			}
		})
		return reply, err
	}
}

func (s *stage) add(id, to string, script fakemodel.Script) {
	s.rig.OK("lubdub", "task", "add", script.String(), "--to", to, "--id", id)
}

func (s *stage) ended(id string) (task fleet.Task) {
	s.Helper()
	s.until("the end of task "+id, func() bool {
		task, _ = s.operator.Task(s.Context(), id) // an error is no end
		return task.Status == fleet.Completed || task.Status == fleet.Failed
	})
	return task
}

func (s *stage) completed(id string) fleet.Task {
	s.Helper()
	task := s.ended(id)
	require.Equal(s, fleet.Completed, task.Status, task.ErrorMessage)
	return task
}

// awaitUsage waits for lubdub to have counted for an agent just what the fake model did for the calls.
func (s *stage) awaitUsage(agent string, calls []fakemodel.Call) {
	s.Helper()
	var got fleet.AgentSpending
	s.until("the tokens to be counted", func() bool {
		spent := programtest.JSON[fleet.Spending](s.rig.Shell, "lubdub", "spend")
		if i := slices.IndexFunc(spent.Agents, func(a fleet.AgentSpending) bool { return a.Agent == agent }); i >= 0 {
			got = spent.Agents[i]
		}
		return got.Tokens >= tokensOf(calls)
	})
	assertUsage(s.T, calls, got)
}

package dashboard_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/spend"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

var screenshots = flag.String("screenshots", "", "save screenshots in this `directory`")

// openScene plays a story on a stopped clock, and opens the page on its end.
func openScene(t *testing.T, story func(*testFleet)) *tab {
	needBrowser(t)
	t.Parallel()
	f := newFleet(fleettest.Stopped(t), "agents: {ops: {on_demand: true}}", api.Options{})
	story(f)
	return f.open()
}

// live lets time pass. Each agent that is named works, and each writer beats, in a rhythm of its own.
func (f *testFleet) live(d time.Duration, writers map[string]*heartbeat.Writer, working ...string) {
	const step = 7 * time.Second
	due := func(name string, every int) bool { return (int(f.store.Now().Unix()/7)+len(name))%every == 0 }
	for range d / step {
		for name, writer := range writers {
			if due(name, 4) {
				require.NoError(f.t, writer.Beat(f.t.Context()))
			}
		}
		for _, name := range working {
			if due(name, 5) {
				require.NoError(f.t, f.agent(name).Beat(f.t.Context()))
			}
		}
		f.store.Advance(step)
		f.pass()
	}
}

// week gives the agents a past, in which the researcher died twice and the monitor was once away.
func (f *testFleet) week(writers map[string]*heartbeat.Writer) {
	const step = 4 * time.Hour
	slow, err := failover.NewMonitor(f.db, failover.MonitorOptions{Interval: step, Logger: quiet})
	require.NoError(f.t, err)
	pass := func(then time.Duration) {
		fleettest.Must(slow.Pass(f.t.Context()))
		f.store.Advance(then)
	}
	for i := range 36 {
		for name, writer := range writers {
			require.NoError(f.t, errors.Join(writer.Beat(f.t.Context()), f.agent(name).Beat(f.t.Context())))
		}
		f.addTurnNews("researcher", activity.AgentNews{Turns: 23, Errors: int64(i % 2)})
		if i == 11 || i == 32 {
			f.crash(writers["researcher"])
			pass(time.Duration(i) * time.Minute)
			writers["researcher"] = f.start("researcher")
			for name, writer := range writers {
				require.NoError(f.t, errors.Join(writer.Beat(f.t.Context()), f.agent(name).Beat(f.t.Context())))
			}
		}
		if pass(step); i == 20 {
			f.store.Advance(3 * step)
		}
	}
	for name, writer := range writers {
		require.NoError(f.t, errors.Join(writer.Beat(f.t.Context()), f.agent(name).Beat(f.t.Context())))
	}
}

const traceback = `Traceback (most recent call last):
  File "/srv/agents/load.py", line 41, in <module>
    main()
  File "/srv/agents/load.py", line 28, in main
    rows = [parse(line) for line in source]
  File "/srv/agents/load.py", line 12, in parse
    return Row(id=int(fields["id"]), spend=float(fields["spend_usd"]))
KeyError: 'spend_usd'`

// exhaust has an agent use up a new task's attempts, each with another error.
func (f *testFleet) exhaust(agent, id, description string, writer *heartbeat.Writer) {
	request := delegation.Request{To: agent, ID: id, Description: description, Priority: fleet.PriorityHigh, Project: "finance"}
	fleettest.Must(delegation.Enqueue(f.t.Context(), f.db, request))
	for i, why := range []string{traceback, "the lock file exists", "the lock file exists"} {
		claim := f.claim(agent, heartbeat.WithInstance(writer.Instance()))
		require.NoError(f.t, claim.Progress(f.t.Context(), heartbeat.Progress{Step: "loading rows"}))
		claim.SetOutput(fmt.Sprintf("opened export-%d.csv\nread 3 rows\n", i))
		f.store.Advance(3 * time.Second)
		require.NoError(f.t, claim.Fail(f.t.Context(), errors.New(why)))
		f.store.Advance(3 * time.Second)
	}
}

func calm(f *testFleet) map[string]*heartbeat.Writer {
	writers := map[string]*heartbeat.Writer{}
	names := []string{"main", "researcher", "writer", "developer", "analyst", "ops"}
	for _, name := range names {
		writers[name] = f.start(name)
	}
	f.week(writers)
	planning := f.hold("main", "plan-0412", "Plan the release of 4.2")
	require.NoError(f.t, planning.Progress(f.t.Context(), heartbeat.Progress{Expect: time.Hour}))
	require.NoError(f.t, f.hold("researcher", "res-1187", "Compare the three vendors' rate limits").
		Progress(f.t.Context(), heartbeat.Progress{Step: "reading sources"}))
	f.live(42*time.Second, writers, names...)
	require.NoError(f.t, f.hold("developer", "dev-2093", "Fix the flaky checkout test").
		Progress(f.t.Context(), heartbeat.Progress{Step: "running the suite", Expect: time.Hour}))
	f.add("", "sum-0907", "Summarise the night's tickets")
	f.live(28*time.Second, writers, names...)
	return writers
}

func trouble(f *testFleet) {
	writers := calm(f)
	f.exhaust("writer", "load-0288", "Load February's spend into the warehouse", writers["writer"])
	now := f.store.Now()
	f.addTurnNews("researcher", activity.AgentNews{Turns: 2, Errors: 1, Latest: []activity.Ended{
		{ID: "r-71f", StartedAt: now.Add(-9 * time.Minute), EndedAt: now.Add(-7 * time.Minute), Outcome: "ok", Tokens: 18_240},
		{ID: "r-80c", StartedAt: now.Add(-5 * time.Minute), EndedAt: now.Add(-290 * time.Second), Outcome: "error",
			Error: "prompt is too long"},
	}})
	f.turns(writers["researcher"], activity.Turn{
		ID: "r-93a", Agent: "researcher", StartedAt: now, Phase: activity.InTool, Subject: "web_fetch", PhaseAt: now,
		Work: activity.Work{AliveAt: now, StepAt: now},
	})
	f.cool("analyst", "", fleet.ReasonOutOfCredits)
	for i, queue := range []string{"analyst", "analyst", "", "", "", ""} {
		f.add(queue, fmt.Sprint("rep-031", i), "Chart last week's spend by model")
	}
	f.live(70*time.Second, writers, "main", "writer", "developer", "analyst", "ops")
	f.crash(writers["main"])
	delete(writers, "main")
	f.live(49*time.Second, writers, "writer", "developer", "analyst", "ops")
}

// looksRight checks, at each size and in each theme, that nothing sticks out of the page.
func (p *tab) looksRight(scene string) {
	p.t.Helper()
	defer p.do(chromedp.EmulateViewport(1280, 800))
	for device, size := range map[string][2]int64{"desktop": {1280, 1000}, "tablet": {740, 1000}, "phone": {360, 1300}} {
		p.do(chromedp.EmulateViewport(size[0], size[1]))
		assert.Empty(p.t, eval[[]string](p, `[...document.querySelectorAll("html, .panel, .tally, dialog, td.gauge")]
			.filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || e.className || e.tagName)`), "too wide on a %s", device)
		if *screenshots == "" {
			continue
		}
		for _, theme := range []string{"light", "dark"} {
			_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia,
				emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme",
					Value: theme}}})
			require.NoError(p.t, err)
			eval[bool](p, "scrollTo(0, 0), true")
			image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
			require.NoError(p.t, err)
			require.NoError(p.t, os.MkdirAll(*screenshots, 0o755))
			require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%s-%s.png", scene, device, theme)),
				image, 0o644))
		}
	}
}

func TestLayoutWhenCalm(t *testing.T) {
	p := openScene(t, func(f *testFleet) { calm(f) })
	p.sees("h1", allWell)
	p.looksRight("calm")
}

func TestLayoutInTrouble(t *testing.T) {
	p := openScene(t, trouble)
	p.sees("h1", "1 agent dead, 1 stuck, 1 degraded")
	p.sees("#agents tr[data-key=researcher]", "> 1m30s")
	p.looksRight("trouble")
	for _, page := range [][4]string{
		{"agent", "#/agents/researcher", "#states", "unwatched 16h"}, {"task", "#/tasks/load-0288", "#attempts", "KeyError"},
		{"tasks", "#/tasks", "#list", "None is older"}, {"events", "#/events", "#list", "Agent dead"},
		{"", "#/", "#agents", "main"},
	} {
		p.visit(page[1])
		if p.sees(page[2], page[3]); page[0] != "" {
			p.looksRight(page[0])
		}
	}
	p.use("Actions for analyst")
	p.looksRight("menu")
	p.press(kb.Escape)
	eval[bool](p, `!!(window.fetch = () => Promise.reject())`)
	p.sees("h1", "not answering")
	p.looksRight("lost")
}

func TestANightsSpending(t *testing.T) {
	needBrowser(t)
	t.Parallel()
	on := fleettest.Stopped(t)
	const budgets = "{policy: {budget: {month: $2000}}, agents: {coder: {budget: {day: $40}}, main: {}, writer: {}}}"
	f := newFleet(on, budgets, api.Options{})
	for hour := range spend.Money(12) {
		on.Spend("main", "claude-sonnet", 1+hour%3)
		on.Spend("writer", "gpt-5", hour%2)
		f.store.Advance(time.Hour)
	}
	on.Spend("coder", "claude-opus", 36)
	f.pass()

	p := f.openAt("#/spending")
	p.sees("#page h1", "$66.00 in the last day")
	p.sees("#spenders li:first-child", "claude-opus $36.00")
	p.sees("#budgets li:first-child", "$36.00 of $40.00")
	p.sees("#plot", "the dearest: $36.00")
	assert.Equal(t, 1, p.count(`#plot rect[data-series="0"][height="100.000%"]`), "the coder's one hour is the tallest bar")
	assert.Equal(t, 12, p.count(`#plot rect[data-series="1"]`))
	p.looksRight("spending")
	p.click("#page", "last week")
	p.sees("#page h1", "$66.00 in the last week")
}

func TestLayoutWithLongNames(t *testing.T) {
	long := strings.Repeat("W", 200)
	p := openScene(t, func(f *testFleet) {
		writers := map[string]*heartbeat.Writer{long: f.start(long, "ops")}
		require.NoError(f.t, f.hold(long, long, long).Fail(f.t.Context(), heartbeat.Permanent(errors.New(long))))
		f.add(long, "", long)
		f.cool(long, long, fleet.ReasonModelError)
		require.NoError(f.t, f.agent(long).Beat(f.t.Context()))
		_, err := f.operator.Mute(f.t.Context(), long, time.Hour)
		require.NoError(f.t, err)
		_, err = f.operator.SwitchRole(f.t.Context(), "ops", long)
		require.NoError(f.t, err)
		f.live(7*time.Second, writers)
	})
	p.sees("#agents", long)
	p.looksRight("long")
	for section, shown := range map[string]string{"agents/" + long: "Counts", "tasks/" + long: "Attempts", "tasks": "older"} {
		p.visit("#/" + section)
		p.sees("#page", shown)
		p.looksRight("long-" + shown)
	}
}

func TestAThousandAgents(t *testing.T) {
	needBrowser(t)
	t.Parallel()
	f := newFleet(fleettest.New(t, storetest.SQLite(t).Open(t)), patientPolicy, api.Options{})
	writers := map[string]*heartbeat.Writer{"worker-998": f.start("worker-998"), "worker-999": f.start("worker-999")}
	var names []string
	for i := range 998 {
		names = append(names, fmt.Sprint("worker-", i))
	}
	for host := range slices.Chunk(names, 40) { // so that each beat is a short write on a busy machine
		f.start(host...)
	}
	f.runPasses()
	f.crash(writers["worker-999"])
	p := f.open()
	const rows = "#agents tbody tr"

	p.sees("#summary", "1,000 agents")
	p.sees(rows+":first-child", "worker-999")
	assert.Equal(t, 20, p.count(rows))
	p.looksRight("thousand")

	p.tabTo("Actions for worker-999")
	f.start("worker-999")
	p.sees("h1", allWell)
	assert.Equal(t, "Actions for worker-999", p.focused(), "a row with the focus stays, though it now sorts last")

	// press would send the character apart from its key, which no keyboard does.
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: kb.KeyDown, Key: "/", Text: "/"})
	require.NoError(t, err)
	p.press("worker-777")
	p.sees("#agent-count", "1 of 1,000")
	p.sees(rows, "worker-777")
	p.press(strings.Repeat(kb.Backspace, 4))
	for _, shown := range []int{20, 70, 120, 170} {
		p.sees("#agents footer", fmt.Sprint(shown, " of 1,000"))
		p.click("#agents footer", "Show more")
	}
	p.sees("#agents footer", "200 of 1,000")
	assert.Equal(t, []int{200, 0}, []int{p.count(rows), p.count("#agents footer button")})

	f.crash(writers["worker-998"])
	p.sees("h1", "1 agent dead")
	p.do(chromedp.Click(chromedp.CSS(".tally [data-key=dead]")))
	p.sees("#agent-count", "1 of 1,000 · dead")
	p.sees(rows, "worker-998")
}

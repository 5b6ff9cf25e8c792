package dashboard_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestFromAnAlertToItsCause(t *testing.T) {
	needBrowser(t)
	fleettest.OnRealStores(t, func(on *fleettest.Fleet) {
		f := newFleet(on, patientPolicy, api.Options{})
		writer := f.start("writer")
		f.pass()
		f.store.Advance(5 * time.Second)
		f.crash(writer)
		f.pass()
		f.store.Advance(20 * time.Second)
		writer = f.start("writer")
		f.pass()
		for range 60 { // which push the death out of the first page of events
			on.OK(errors.Join(f.operator.SetMode(on.Ctx, "writer", fleet.Draining),
				f.operator.SetMode(on.Ctx, "writer", fleet.Active)))
		}
		f.exhaust("writer", "load/1", "Load the export", writer)
		f.pass()

		p := f.openAt("#/tasks/load%2F1")
		p.sees("h1", "Load the export")
		for _, shown := range []string{"KeyError: 'spend_usd'", "opened export-0.csv", "writer on web-1", "step: loading rows"} {
			p.sees("#attempts li:first-child", shown)
		}
		p.click("#page", "Retry")
		p.sees("#page header", "Pending")
		on.OK(f.claim("writer").Complete(on.Ctx, "3 rows loaded"))
		p.sees("#result", "3 rows loaded")
		assert.Equal(on, 4, p.count("#attempts li"), "a retry keeps the attempts before it")

		p.click("#attempts", "writer")
		p.sees("#spells", "Dead\nfor 20s")
		p.sees("#numbers [data-key=deaths]", "1\t1")
		p.sees("#instances", "web-1 · pid 4182")
		p.click("#timeline", "All events")
		p.sees("#list footer", "There are older ones")
		p.click("#list", "Older")
		p.sees("#list footer", "Newest")
		p.click("#list", "Older")
		p.sees("#list", "exited with status 137")
		p.do(chromedp.Reload())
		p.sees("#list footer", "None is older")

		p.do(chromedp.Focus(chromedp.CSS("input[name=code]")))
		p.press("agent_dead" + kb.Enter)
		p.sees("#list footer", "2 events")
		eval[bool](p, "!history.back()")
		p.until(`document.querySelector("input[name=code]").value === "" && location.hash`, "agent=writer&cursor=")

		p.visit("#/tasks/gone")
		p.sees("#page", `there is no task "gone"`)
		assert.NotContains(on, eval[string](p, "document.body.innerText"), "`")
	})
}

// stoppedFleet has one healthy agent, on a clock that only the test moves.
func stoppedFleet(t *testing.T, file string) (*testFleet, *heartbeat.Writer) {
	needBrowser(t)
	t.Parallel()
	f := newFleet(fleettest.Stopped(t), file, api.Options{})
	writer := f.start("writer")
	f.pass()
	return f, writer
}

func TestADialogActsOnlyOnWhatWasSeen(t *testing.T) {
	f, _ := stoppedFleet(t, patientPolicy)
	first := f.hold("writer", "t-1", "plan the week")
	p := f.open()

	p.click("#held", "Actions for task t-1")
	p.click("dialog", "Release")
	require.NoError(t, first.Release(t.Context()))
	second := f.claim("writer")
	p.click("dialog", "Release the task")
	p.sees("dialog [role=alert]", "task t-1 has changed")
	require.NoError(t, second.Complete(t.Context(), "done"), "the new owner kept it")
	p.press(kb.Escape)

	p.click("#agents", "Actions for writer")
	require.NoError(t, f.operator.SetMode(t.Context(), "writer", fleet.Retired))
	p.click("dialog", "Pause")
	p.sees("dialog [role=alert]", "it is now retired")
	p.visit("#/agents/writer")
	p.sees("#page header", "Retired")
	p.click("#page", "Actions for writer")
	p.click("dialog", "Resume")
	p.sees("#page header", "Healthy")

	f.add("writer", "t-2", "write it up")
	require.NoError(t, f.operator.SetMode(t.Context(), "writer", fleet.Draining))
	p.visit("#/")
	p.sees("h1", "Tasks wait that no agent will take")
	p.click("#notices", "Actions for the queue of writer")
	p.click("dialog", "Resume")
	p.sees("h1", allWell)
}

func TestProblemsOfferTheirRemedy(t *testing.T) {
	f, writer := stoppedFleet(t, "{policy: {infra_threshold: 1h}, agents: {writer: {timeout_seconds: 5}}}")
	for loop := range 2 {
		fleettest.Must(f.agent("writer").StartRun(t.Context(), "reports", loop))
	}
	now := f.store.Now()
	f.turns(writer, activity.Turn{ID: "r/1", Agent: "writer", StartedAt: now, Work: activity.Work{
		AliveAt: now, StepAt: now, Repeats: 12, RepeatingSince: now.Add(-time.Hour),
	}})
	f.store.Advance(6 * time.Second)
	f.pass()
	p := f.open()

	p.sees("#problems a", "run of writer in reports, loop 1")
	p.sees("#problems", "TURN_LOOPING")
	assert.Zero(t, p.count("#problems code"), "no command for what a button does")
	p.click("#problems", "Reset")
	p.sees("#toast", "The run of writer in reports is reset")
	assert.Len(t, fleettest.Must(f.operator.FrozenRuns(t.Context(), "reports")), 1)

	p.click("#problems", "Abort a turn")
	p.click("dialog", "Abort the turn")
	p.sees("#toast", "has been told to end")
	assert.NotEmpty(t, f.reportOf("writer").Turns[0].Aborted)

	p.click("nav", "Runs")
	p.sees("#list tbody", "Frozen")
	p.looksRight("runs")
	p.click("#list", "Reset run")
	p.until(`document.querySelector("#list tbody").innerText.includes("Frozen")`, "false")
}

func TestOnAPhoneTheWorstComesFirst(t *testing.T) {
	f, _ := stoppedFleet(t, patientPolicy)
	f.crash(f.start("main"))
	f.pass()
	f.store.Advance(time.Second)
	for i := range 56 {
		require.NoError(t, f.hold("writer", fmt.Sprint("t-", i), "load it").
			Fail(t.Context(), heartbeat.Permanent(errors.New(traceback))))
	}
	require.NotEmpty(t, fleettest.Must(f.operator.Tasks(t.Context(), failover.TaskFilter{Status: fleet.Failed})))
	p := f.open()
	p.do(chromedp.EmulateViewport(360, 640))
	inView := func(selector string) {
		t.Helper()
		const script = `(box => box.top >= 0 && box.bottom <= innerHeight)(document.querySelector(%q).getBoundingClientRect())`
		p.until(fmt.Sprintf(script, selector), "true")
	}

	p.sees("#problems li:first-child", "AGENT_DEAD")
	inView("#problems li:first-child")
	p.sees("#problems", "54 more tasks")
	p.sees("#failed", "KeyError: 'spend_usd'")
	assert.Empty(t, eval[[]string](p, `[...document.querySelectorAll("button, nav a")]
		.filter(e => e.checkVisibility() && e.offsetHeight < 44).map(e => e.outerHTML)`))
	p.click(".tally", "1\nDead")
	p.sees("#agent-count", "1 of 2 · dead")
	inView("#agents tr[data-key=main]")
	p.sees("#timeline", "about main")
}

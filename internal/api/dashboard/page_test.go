package dashboard_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

const allWell = "All agents are healthy"

func TestAnAgentDies(t *testing.T) {
	f, writers := liveFleet(t, api.Options{}, "analyst", "main", "ops", "writer")
	f.hold("main", "t-1", "plan the week")
	p := f.open()
	p.sees("h1", allWell)
	p.sees("#held", "plan the week")

	p.tabTo("Actions for main")
	f.crash(writers["main"])
	p.sees("h1", "1 agent dead")
	p.sees("#agents tbody tr:first-child", "exited with status 137")
	p.sees("#agents tbody tr:first-child", "served by ops")
	p.sees("#problems", "AGENT_DEAD")
	p.sees("#roles", "ops")
	p.sees("#queues", "main")
	p.sees("#timeline", "Agent dead")
	p.until("document.title", "1 agent dead")
	assert.Equal(t, "Actions for main", p.focused(), "its row moved, and kept the focus")

	p.use("Actions for ops")
	p.tabTo("Pause")
	f.crash(writers["writer"])
	p.sees("h1", "2 agents dead")
	assert.Contains(t, p.focused(), "Pause", "an update leaves the menu alone")
	p.press(kb.Escape)
	p.until("document.activeElement.ariaLabel", "Actions for ops")
}

func TestActionsOnAnAgent(t *testing.T) {
	f, _ := liveFleet(t, api.Options{}, "main", "ops", "writer")
	f.cool("writer", "opus", fleet.ReasonModelError)
	f.cool("writer", "", fleet.ReasonOutOfCredits)
	p := f.open()

	p.sees("h1", "1 agent degraded")
	p.use("Actions for writer", "Clear the cooldown of opus")
	p.sees("#toast", "writer itself is still cooling")
	assert.Len(t, f.reportOf("writer").Cooldowns, 1)
	p.use("Actions for writer", "Clear all cooldowns")
	p.sees("h1", allWell)

	for _, step := range []struct {
		label string
		mode  fleet.Mode
	}{{"Pause", fleet.Paused}, {"Resume", fleet.Active}, {"Drain", fleet.Draining}} {
		p.use("Actions for writer", step.label)
		p.sees("#timeline", "set to "+string(step.mode)) // not always on top: the monitor adds events too
		assert.Equal(t, step.mode, f.reportOf("writer").Mode)
	}
	assert.Regexp(t, `(?s)set to draining.*set to active.*set to paused`,
		eval[string](p, `document.querySelector("#timeline").innerText`))

	switchRole := func(through ...string) {
		p.use(through...)
		p.sees("dialog", "Hand it to")
		p.use("Switch")
	}
	p.use("Actions for main", "Switch its role")
	// The draining writer is not offered.
	p.until(`[...document.querySelectorAll("dialog option")].map((o) => o.text) + "."`, "ops (standby).")
	p.press(kb.Escape)
	switchRole("Actions for main", "Switch its role")
	p.sees("#roles", "by hand")
	assert.Equal(t, "ops", f.reportOf("main").ServedBy)
	switchRole("Actions for the role of main")
	p.sees("#roles", "Every agent holds its own role")

	p.use("Actions for writer", "Retire")
	p.press(kb.Enter) // a second one, in haste
	p.use("Go back")
	p.until(`document.querySelector("dialog").open`, "false")
	assert.Equal(t, fleet.Draining, f.reportOf("writer").Mode)
	p.use("Actions for writer", "Retire", "Retire")
	p.sees("#summary", "2 agents")
}

func TestActionsOnTasksAndAlerts(t *testing.T) {
	f, _ := liveFleet(t, api.Options{}, "writer")
	require.NoError(t, f.hold("writer", "broken", "x").Fail(t.Context(), heartbeat.Permanent(errors.New("no such page"))))
	f.hold("writer", "slow", "y")
	f.hold("writer", "unwanted", "z")
	p := f.open()

	p.sees("#failed", "no such page")
	p.use("Actions for task broken", "Retry")
	p.sees("#toast", "queued again")
	p.use("Actions for task slow", "Release", "Release the task")
	p.sees("#toast", "back in its queue")
	p.use("Actions for task unwanted", "Cancel")
	assert.Equal(t, fleet.InProgress, f.statusOf("unwanted"), "not before it is confirmed")
	p.use("Cancel the task")
	p.sees("#held", "No agent holds a task")
	assert.Equal(t, []fleet.TaskStatus{fleet.Pending, fleet.Pending, fleet.Cancelled},
		[]fleet.TaskStatus{f.statusOf("broken"), f.statusOf("slow"), f.statusOf("unwanted")})
	p.use("Actions for task broken", "Cancel", "Cancel the task")
	p.sees("#toast", "broken is cancelled")
	assert.Equal(t, fleet.Cancelled, f.statusOf("broken"))

	p.use("Mute alerts", "Mute")
	p.sees("#notices", "All alerts are muted")
	p.use("Unmute")
	p.until(`document.querySelector(".notice")`, "null")
	assert.Equal(t, "page", eval[string](p, "document.activeElement.id"), "the focus stays on the page")

	p.use("Actions for writer", "Mute its alerts", "Mute")
	p.sees("#toast", "Alerts about writer are muted")
	for i := range 6 {
		fleettest.Must(f.operator.Mute(t.Context(), fmt.Sprint("check-", i), time.Hour))
	}
	p.sees("#mutes", "check-5")
	assert.Equal(t, 7, p.count("#mutes button"), "each can be ended")
}

func TestEndingAHold(t *testing.T) {
	f, _ := liveFleet(t, api.Options{})
	for _, name := range []string{"a", "b", "c"} {
		writer := fleettest.Must(host.NewWriter(f.db, host.Options{Instance: name, Agents: []string{name}}))
		require.NoError(t, writer.BeatAgainSoon(t.Context()))
	}
	f.apply("policy: {beat_interval: 1s, infra_threshold: 2s, breaker_pause: 1s}")
	p := f.open()
	p.sees("#notices", "Recovery is on hold")
	p.use("End the hold", "End the hold")
	p.sees("#timeline", "an operator ended the hold")
}

func TestUsersTextStaysText(t *testing.T) {
	const name, text = `<script>window.ran=1</script>?#%2F`, `<img src=x onerror="window.ran=1">`
	f, writers := liveFleet(t, api.Options{}, name)
	require.NoError(t, f.hold(name, name, text).Progress(t.Context(), heartbeat.Progress{Step: text}))
	f.cool(name, text, fleet.ReasonModelError)
	p := f.open()
	assertNoMarkup := func() {
		assert.Zero(t, p.count("body script, main img, dialog img"))
		assert.False(t, eval[bool](p, `"ran" in window`))
	}

	p.sees("#agents", name)
	p.sees("#agents", text)
	p.sees("#held", "step: "+text)
	p.use("Actions for task " + name)
	p.sees("dialog", text)
	assertNoMarkup()
	p.press(kb.Escape)

	f.crash(writers[name])
	for _, panel := range []string{"#problems", "#queues", "#timeline"} {
		p.sees(panel, name)
	}
	for section, shown := range map[string]string{"agents": "Counts", "tasks": "Attempts"} {
		p.visit("#/" + section + "/" + url.PathEscape(name))
		p.sees("#page", shown)
		p.sees("#page", name)
		p.sees("#page", text)
		assertNoMarkup()
	}
	p.visit("#/")
	p.use("Actions for "+name, "Pause")
	p.sees("#toast", name+" is paused")
	assert.Equal(t, fleet.Paused, f.reportOf(name).Mode)
	assertNoMarkup()
}

func TestNoStaleGreen(t *testing.T) {
	f, _ := liveFleet(t, api.Options{}, "main")
	server := f.serve()
	p := open(t, server.URL+prefix+"/")
	green := func() {
		t.Helper()
		p.sees("h1", allWell)
		p.until(countGreen+" > 0", "true")
	}
	lost := func(headline string) {
		t.Helper()
		p.sees("#summary", headline)
		assert.Zero(t, eval[int](p, countGreen), headline)
	}
	answerWith := func(other http.HandlerFunc) { f.inPlaceOf.Store(&other) }

	green()
	f.store.FailWith(fleettest.ErrAway)
	lost("The monitor cannot reach the store")
	p.sees("#agents", "Was healthy")
	f.store.FailWith(nil)

	green()
	answerWith(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<p>Please log in to the proxy.") })
	lost("such as a proxy")
	f.inPlaceOf.Store(nil)

	green()
	answerWith(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	lost("The monitor is not answering")
	f.inPlaceOf.Store(nil)
	eval[bool](p, `dispatchEvent(new Event("online"))`) // rather than wait for the request to time out

	green()
	assert.Zero(t, eval[int](p, `
		const realNow = Date.now;
		Date.now = () => realNow() + 3600e3;
		document.dispatchEvent(new Event("visibilitychange"));`+countGreen), "the moment that a tab wakes from an hour's sleep")

	green()
	f.stopPasses()
	f.apply("policy: {infra_threshold: 1h, functional_threshold: 15m, beat_interval: 1s}")
	lost("The monitor's passes stopped")
	f.apply(patientPolicy)

	green()
	f.api.NotePass(failover.PassReport{}, errors.New("the disk is full"))
	lost("the disk is full")
	f.api.NotePass(failover.PassReport{}, nil)

	green()
	server.Close()
	lost("The connection failed")
}

func TestTokens(t *testing.T) {
	f, _ := liveFleet(t, api.Options{Token: fullToken, ReadToken: readToken}, "main")
	f.hold("main", "t-1", "plan the week")
	p := f.open()
	const controls = "[data-acts]"

	p.sees("h1", "This monitor needs a token")
	p.press("wrong-" + tokenMark + kb.Enter)
	p.sees("h1", "The token was refused")
	p.press("wrong-again-" + tokenMark + kb.Enter)
	p.sees("#token-error", "refused too")

	p.press(readToken + kb.Enter)
	p.sees("h1", allWell)
	p.sees("#tools", "Read-only")
	assert.Zero(t, p.count(controls))
	for address, shown := range map[string]string{"#/agents/main": "Counts", "#/tasks/t-1": "Attempts", "#/tasks": "older"} {
		p.visit(address)
		p.sees("#page", shown)
		assert.Zero(t, p.count(controls), address)
	}
	p.visit("#/")

	p.use("Sign out")
	p.sees("h1", "This monitor needs a token")
	assert.NotContains(t, eval[string](p, "document.body.innerText"), "plan the week")
	assert.Zero(t, eval[int](p, "sessionStorage.length"))

	p.press(fullToken + kb.Enter)
	p.sees("h1", allWell)
	p.do(chromedp.Reload())
	p.use("Actions for main", "Pause")
	p.sees("h1", "Every agent is paused")
	assert.NotZero(t, p.count(controls))
	assert.NotContains(t, eval[string](p, "location.href + document.cookie + JSON.stringify(localStorage)"), tokenMark)
}

func TestAnEmptyFleetIsNotGreen(t *testing.T) {
	f, _ := liveFleet(t, api.Options{})
	p := f.open()
	p.sees("h1", "No agents yet")
	assert.Zero(t, p.count("#summary [data-tone=ok]"))
}

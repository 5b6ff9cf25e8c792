package dashboard_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAnActionRefusesWhatHasChangedSinceItWasOffered(t *testing.T) {
	needBrowser(t)
	fleettest.OnRealStores(t, func(on *fleettest.Fleet) {
		f := newFleet(on, patientPolicy, api.Options{})
		f.crash(f.start("writer"))
		f.pass()
		p := f.open()
		refuses := func(button, why string) {
			p.use(button)
			p.sees("dialog [role=alert]", why)
			p.press(kb.Escape)
		}

		p.use("Retire: writer")
		p.sees("dialog", "It is dead now")
		f.store.Advance(time.Second)
		f.start("writer")
		f.hold("writer", "t", "work")
		refuses("Retire", "it is now healthy, not dead")
		assert.Equal(on, fleet.InProgress, f.statusOf("t"))

		f.cool("writer", "", fleet.ReasonOutOfCredits)
		p.sees("#agents", "agent cooling")
		p.use("Actions for writer")
		p.sees("dialog", "Clear all cooldowns")
		f.cool("writer", "opus", fleet.ReasonRateLimit) // which ends first
		refuses("Clear all cooldowns", "another cooldown has begun")

		on.OK(f.operator.SetMode(on.Ctx, "writer", fleet.Paused))
		p.sees("#agents", "Paused")
		p.use("Actions for writer")
		p.sees("dialog", "Its mode is paused")
		fleettest.Must(f.operator.Stop(on.Ctx, "writer"))
		refuses("Resume", "another stop has begun")

		seen := fleettest.Must(f.operator.Mute(on.Ctx, "writer", time.Hour))
		p.sees("#agents", "muted")
		fleettest.Must(f.operator.Mute(on.Ctx, "writer", 2*time.Hour))
		_, err := f.operator.If(failover.Expected{Until: seen}).Mute(on.Ctx, "writer", 0)
		assert.ErrorIs(on, err, fleet.ErrWrongState)
		p.sees("#mutes", "2h")
		p.use("Unmute writer")
		p.sees("#toast", "has ended")
	})
}

func TestTheHeadlineIsNotGreenWhileNobodyWorks(t *testing.T) {
	f, _ := liveFleet(t, api.Options{}, "a")
	p := f.open()
	p.sees("h1", allWell)
	require.NoError(t, f.operator.SetMode(t.Context(), "a", fleet.Draining))
	f.add("any", "t", "for the pool")
	p.sees("h1", "Tasks wait that no agent will take")
	p.sees("#notices", "until an agent of the pool is active")

	require.NoError(t, f.operator.SetMode(t.Context(), "a", fleet.Active))
	p.use("Stop all", "Stop")
	p.sees("h1", "1 agent braked")
	p.sees("#agents", "an operator has stopped the agent")
	p.use("Resume all")
	p.sees("h1", allWell)
}

func TestAnAgentsPageLeadsToWhatWentWrong(t *testing.T) {
	needBrowser(t)
	t.Parallel()
	on := fleettest.Stopped(t)
	f := newFleet(on, "policy: {infra_threshold: 1h, max_attempts: 50}", api.Options{})
	writer := f.start("writer")
	f.add("writer", "t", "work")
	for i := range 40 {
		on.OK(f.claim("writer").Fail(on.Ctx, &heartbeat.Failure{Err: fmt.Errorf("error %d", i), RetryAfter: time.Second}))
		f.store.Advance(2 * time.Second)
	}
	f.crash(writer)
	f.pass()

	p := f.openAt("#/agents/writer")
	p.sees("#instances", "pid 4182")
	p.sees("#failures li:first-child", "error 39")
	p.click("#failures", "t")
	p.sees("#attempts footer", "32 of 40")

	p.visit("#/events")
	p.do(chromedp.Focus(chromedp.CSS("input[name=code]")))
	p.press("Agent dead" + kb.Enter)
	p.sees("#list footer", "1 event,")
	p.visit("#/runs")
	p.visit("#/tasks")
	p.do(chromedp.Focus(chromedp.CSS("input[name=project]")))
	p.press("typed")
	eval[bool](p, "!history.back()")
	p.sees("h1:not(#summary h1)", "Runs")
	assert.Equal(t, "#/runs", eval[string](p, "location.hash"))
}

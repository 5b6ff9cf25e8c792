package turns_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// watched is a gateway that beats and listens beside a monitor, for as long as a test lets time pass.
type watched struct {
	*gateway
	serial int
}

func onWatch(t *testing.T, test func(w *watched)) {
	onFakeTime(t, func(g *gateway) { test(&watched{gateway: g}) })
}

func (w *watched) id() string {
	w.serial++
	return fmt.Sprint(w.serial)
}

// every does something every five seconds for a time.
func (w *watched) every(d time.Duration, do func()) {
	writer := w.Writer([]string{"a", "b"}, heartbeat.WithInstance("i"))
	for end := time.Now().Add(d); time.Now().Before(end); {
		do()
		w.send(batch{Listening: []string{"a", "b"}})
		after(5 * time.Second)
		w.OK(writer.Beat(w.Ctx))
		w.Pass()
	}
}

func (w *watched) call(turn, digest string) {
	id := w.id()
	w.tell(turn, report{Event: "tool", Call: id, Tool: "message", Digest: digest}, report{Event: "result", Call: id})
}

func (w *watched) checked() failover.AgentReport {
	return fleettest.Must(failover.Check(w.Ctx, w.DB, failover.CheckOptions{Agents: []string{"a"}})).Agents[0]
}

// changes lists how a problem has opened and closed.
func (w *watched) changes(code fleet.Code) (changes []string) {
	for _, event := range w.Events(code) {
		changes = append(changes, string(event.Change))
	}
	return changes
}

func TestAnEndlessExchangeIsToldOfAndNotAborted(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.every(6*time.Minute, func() {
			id := w.id()
			w.call(id, "thanks")
			w.tell(id, report{Event: "end", Tokens: 1000})
		})
		require.Equal(t, []string{"opened"}, w.changes(fleet.CodeTurnLooping))
		assert.Regexp(t, `calls of message in \d+ turns over 5m\d*s? with nothing new, and used \d+,000 tokens`,
			w.Events(fleet.CodeTurnLooping)[0].Detail)
		assert.Equal(t, fleet.Warning, w.checked().Severity)
		assert.Empty(t, w.Events(fleet.CodeTurnAborted))

		w.every(20*time.Second, func() {})
		assert.Len(t, w.changes(fleet.CodeTurnLooping), 2)
		assert.Equal(t, fleet.OK, w.checked().Severity)
	})
}

func TestTurnsThatAreNoExchange(t *testing.T) {
	for name, turn := range map[string]func(w *watched, id string){
		"nothing to compare": func(*watched, string) {},
		"another call":       func(w *watched, id string) { w.call(id, "memory"); w.call(id, id) },
		"another reply": func(w *watched, id string) {
			w.call(id, "memory")
			w.tell(id, report{Event: "output", Text: &id})
		},
		"a sub-agent's new call": func(w *watched, id string) {
			w.call(id, "memory")
			w.tell("of "+id, report{Event: "tool", Parent: id, Digest: id}, report{Event: "result"}, report{Event: "end"})
		},
		"far apart": func(w *watched, id string) { after(6 * time.Second); w.call(id, "memory") },
	} {
		onWatch(t, func(w *watched) {
			w.every(6*time.Minute, func() {
				id := w.id()
				turn(w, id)
				w.tell(id, report{Event: "end"})
			})
			assert.Empty(t, w.Events(fleet.CodeTurnLooping), name)
		})
	}
}

func TestAnAgentWhoseEveryTurnFailsIsNotHealthy(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.Apply("agents: {a: {standby: [b]}}")
		fail := func() { w.tell(w.id(), report{Event: "end", Error: "no reply"}) }
		w.every(2*time.Minute, func() { w.tell(w.id(), report{Event: "end", Error: "busy", Status: 429}) })
		w.every(80*time.Second, fail)
		assert.Empty(t, w.Events(fleet.CodeTurnsFailing), "refusals have their own rule, and the others are too young")

		w.every(10*time.Minute, fail)
		a := w.checked()
		assert.Equal(t, []any{failover.Stuck, fleet.Critical}, []any{a.State, a.Severity})
		assert.Contains(t, a.Reason, "The last: no reply")
		w.every(16*time.Minute, func() {})
		assert.Equal(t, fleet.OK, w.checked().Severity, "none has failed for stuck_dead")

		moves := len(w.Events(fleet.CodeFailover))
		w.every(10*time.Second, fail)
		assert.Equal(t, "a", w.checked().ServedBy)
		w.every(10*time.Second, func() { w.tell(w.id(), report{Event: "end"}) })
		assert.Equal(t, failover.Healthy, w.checked().State)
		assert.Len(t, w.changes(fleet.CodeTurnsFailing), 4)
		assert.Len(t, w.Events(fleet.CodeFailover), moves)
	})
}

// loopUntilAborted has turns loop side by side, while something else happens, and ends them.
func (w *watched) loopUntilAborted(turns int, meanwhile func()) {
	var ids []string
	for range turns {
		ids = append(ids, w.id())
	}
	for len(w.aborts()) < turns {
		w.every(time.Second, func() {
			for _, id := range ids {
				w.call(id, "same")
			}
			meanwhile()
		})
	}
	for _, id := range ids {
		w.tell(id, report{Event: "end", Outcome: "aborted"})
	}
	w.every(time.Second, func() {})
}

// braked reports whether a new turn is aborted as it starts.
func (w *watched) braked() bool {
	id := w.id()
	defer w.tell(id, report{Event: "end", Outcome: "aborted"})
	return len(w.send(batch{Reports: []report{{Agent: "a", Turn: id, Event: "start"}}}).Abort) > 0
}

func TestThreeLoopsInARowEndInTheBrake(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.Apply("policy: {stuck_warn: 100s}")
		for range 3 {
			require.False(t, w.braked())
			w.stop() // the count is the agent's
			w.startManager()
			w.loopUntilAborted(1, func() {})
		}
		assert.True(t, w.braked())
		assert.Equal(t, fleet.Critical, w.checked().Severity)
		require.Len(t, w.Events(fleet.CodeTurnsFailing), 1)
		assert.Contains(t, w.Events(fleet.CodeTurnsFailing)[0].Detail, "the same calls of message")

		w.every(5*time.Minute, func() {})
		require.False(t, w.braked())
		w.loopUntilAborted(1, func() {})
		w.every(6*time.Minute, func() {})
		assert.True(t, w.braked(), "the next brake is longer")
		assert.Len(t, w.Events(fleet.CodeTurnAborted), 4, "the brake's own aborts are no news")
		assert.Empty(t, w.Events(fleet.CodeFailover))
	})
}

func TestLoopsThatAreNotInARow(t *testing.T) {
	for name, round := range map[string]func(w *watched){
		"a success between": func(w *watched) {
			w.loopUntilAborted(1, func() {})
			w.tell(w.id(), report{Event: "end"})
		},
		"another turn advances": func(w *watched) { w.loopUntilAborted(1, func() { w.call("well", w.id()) }) },
		"side by side": func(w *watched) {
			if len(w.Events(fleet.CodeTurnAborted)) == 0 {
				w.loopUntilAborted(4, func() {})
			}
		},
	} {
		onWatch(t, func(w *watched) {
			w.Apply("policy: {stuck_warn: 100s}")
			for range 3 {
				round(w)
			}
			assert.False(t, w.braked(), name)
			assert.Empty(t, w.Events(fleet.CodeTurnsFailing), name)
		})
	}
}

func TestAWarningAboutAStepOpensOnce(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.Apply("policy: {step_warn: 6m, tool_expect: 5m}")
		w.serve("job")
		for range 20 {
			for _, r := range []report{{Event: "tool", Digest: "poll"}, {Event: "result"}} {
				w.tell("job", r)
				w.tell("chat", r)
				w.every(15*time.Second, func() {})
			}
		}
		assert.Equal(t, []string{"opened"}, w.changes(fleet.CodeTaskStuck))
		assert.Equal(t, []string{"opened"}, w.changes(fleet.CodeTurnStuck))
	})
}

func TestAPauseHidesNoLoop(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.OK(w.Op.SetMode(w.Ctx, "a", fleet.Paused))
		w.every(2*time.Minute, func() { w.call("r", "same") })
		require.Len(t, w.Events(fleet.CodeTurnLooping), 1)
		assert.Contains(t, w.Events(fleet.CodeTurnLooping)[0].Detail, "the same calls of message")
	})
}

func TestAnUnansweredCallBehindAProxyWarnsAndKillsNobody(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.Apply("policy: {tool_expect: 1m}")
		w.tell("r", report{Event: "tool", Call: "c", Proxy: true})
		w.every(20*time.Minute, func() {})
		assert.Equal(t, []string{"opened"}, w.changes(fleet.CodeTurnStuck))
		a := w.checked()
		assert.Equal(t, []any{failover.Healthy, failover.Hung}, []any{a.State, a.Turns[0].Activity})
		assert.Empty(t, w.aborts())
	})
}

func TestTurnsThatWentWrongOutlastGoodOnes(t *testing.T) {
	onWatch(t, func(w *watched) {
		w.tell("bad", report{Event: "result", Call: "m", Tokens: 31337, PID: 1 << 30})
		w.every(6*time.Minute, func() { w.call("bad", "same") })
		w.tell("bad", report{Event: "end", Outcome: "ok"})
		for _, end := range []report{{Event: "end", Error: "always the same"}, {Event: "end"}} {
			w.every(3*time.Minute, func() { w.tell(w.id(), end) })
		}

		kept := w.Member("a").LatestTurns
		assert.LessOrEqual(t, len(kept), 2*activity.MaxLatest)
		bad := kept[0]
		assert.Equal(t, []any{"bad", "aborted", "message", int64(31337), w.stored().Host, 1 << 30},
			[]any{bad.ID, bad.Outcome, bad.Tools, bad.Tokens, bad.Host, bad.PID})
		assert.Equal(t, 6*time.Minute, bad.EndedAt.Sub(bad.StartedAt).Round(time.Second))
		assert.Regexp(t, "looping for 5m.*; it then ended well", bad.Error)
		assert.Equal(t, "always the same", kept[1].Error)
	})
}

func TestAnAbortSparesAnotherReplicasTurn(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.OK(g.Writer([]string{"a"}, heartbeat.WithInstance("j")).Beat(g.Ctx))
		other := turns.New(storeio.From(g.DB), "j", []string{"a"}, quiet)
		defer timing.Go(g.Ctx, other.Run)()
		g.tell("r", report{Event: "start"})
		fleettest.Must(other.Report(g.Ctx, batch{Reports: []report{{Turn: "r", Event: "start"}}}))
		after(6 * time.Second)

		assert.ErrorContains(t, g.Op.AbortTurn(g.Ctx, "a", "r"), "on 2 instances")
		g.OK(g.Op.AbortTurnOn(g.Ctx, "j", "a", "r"))
		after(6 * time.Second)
		assert.Empty(t, g.aborts())
		assert.Len(t, fleettest.Must(other.Report(g.Ctx, batch{})).Abort, 1)
	})
}

func TestAnAbortReachesATurnThatHasNoRoomInTheStore(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		for n := range 3 * activity.Room {
			g.tell(fmt.Sprint(n), report{Event: "start"})
		}
		after(6 * time.Second)
		const id = "100"
		require.False(t, slices.ContainsFunc(g.stored().Turns, func(turn activity.Turn) bool { return turn.ID == id }))

		assert.ErrorIs(t, g.Op.AbortTurn(g.Ctx, "a", "none such"), fleet.ErrNotFound)
		for range 2 {
			g.OK(g.Op.AbortTurn(g.Ctx, "a", id))
		}
		after(6 * time.Second)
		assert.Equal(t, []activity.Abort{{Agent: "a", Turn: id, Reason: activity.ByOperator}}, g.aborts())
		assert.Len(t, g.Events(fleet.CodeTurnAborted), 1)
		assert.Empty(t, g.stored().AbortTurns)
	})
}

func TestAVendorsErrorIsClassed(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.tell("broken", report{Event: "refused", Model: "m", Status: 500, Error: "oops"}, report{Event: "end"})
		g.tell("well", report{Event: "end", Outcome: "ok", Status: 429})
		after(6 * time.Second)
		assert.Empty(t, g.Member("a").Cooldowns)

		g.tell("limited", report{Event: "model", Model: "m"}, report{Event: "end", Status: 429, Error: "slow down"})
		after(6 * time.Second)
		require.Len(t, g.Member("a").Cooldowns, 1)
		assert.Equal(t, "m", g.Member("a").Cooldowns[0].Model)

		g.tell("logged out", report{Event: "refused", Model: "n", Error: "Please run /login"}, report{Event: "end"})
		after(6 * time.Second)
		whole := g.Member("a").Cooling(time.Now())[0]
		assert.Equal(t, []any{"", fleet.ReasonAuthFailed}, []any{whole.Model, whole.Reason})
	})
}

package turns_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/host/turns"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestTurnsAreStoredOnEachStore(t *testing.T) {
	t.Setenv("VENDOR_API_KEY", "sk-0123456789abcdef")
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		f := fleettest.New(t, s.Open(t))
		f.Apply("policy: {beat_interval: 1s}")
		g := newGateway(f)
		claim := g.serve("job")
		g.tell("job", report{Event: "tool", Call: "c", Tool: "bash"})
		g.tell("chat", report{Event: "result", Tokens: 7}, report{Event: "end", Error: "bad key sk-0123456789abcdef"})
		g.tell("limited", report{Event: "refused", Model: "m", RetryAfterSeconds: 600})
		g.send(batch{Listening: []string{"b"}})
		programtest.Until(t, "the write", func() bool {
			return g.Task("job").TurnAllowanceSeconds == 1800 && g.Member("a").Tokens > 0 && len(g.Member("a").Cooldowns) > 0 &&
				!g.Member("b").Functional.IsZero()
		})

		assert.Equal(t, "bash", g.stored().Turns[0].Subject)
		assert.Contains(t, g.stored().ListenedAt, "b")
		a := g.Member("a")
		assert.Equal(t, []int64{1, 1, 7}, []int64{a.Turns, a.TurnErrors, a.Tokens})
		assert.Contains(t, a.LatestTurns[0].Error, "VENDOR_API_KEY")
		assert.NotContains(t, a.LatestTurns[0].Error, "sk-0123")
		assert.Equal(t, fleet.ReasonRateLimit, a.Cooldowns[0].Reason)

		programtest.Until(t, "the release", func() bool {
			g.send(batch{Listening: []string{"a"}, Open: []string{}})
			return g.Task("job").Status == fleet.Pending && len(g.stored().Turns) == 0
		})
		assert.ErrorIs(t, claim.Complete(g.Ctx, "late"), fleet.ErrClaimLost)
		assert.Equal(t, 1, g.Task("job").Attempts)
	})
}

func TestAHungTurnIsAbortedOnceAndNamedUntilItEnds(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.tell("r", report{Event: "model", Call: "c", Model: "m"})
		after(18*time.Minute - 10*time.Second)
		assert.Empty(t, g.aborts())
		assert.Equal(t, turns.Never, g.Vitals().Aborted)

		asked := time.Now()
		reply := g.send(batch{WaitSeconds: 25})
		assert.InDelta(t, 11, time.Since(asked).Seconds(), 1, "the abort ends the wait")
		require.Len(t, reply.Abort, 1)
		assert.Contains(t, reply.Abort[0].Reason, "in a call to m for 18m")

		asked = time.Now()
		assert.Len(t, g.send(batch{WaitSeconds: 25}).Abort, 1)
		assert.Equal(t, time.Second, time.Since(asked), "a client that asks again neither spins nor waits long")
		after(time.Minute)
		assert.InDelta(t, 61, g.Vitals().Aborted.Seconds(), 1)
		assert.False(t, g.Vitals().Working)

		g.tell("r", report{Event: "end", Outcome: "error"})
		assert.Empty(t, g.aborts())
		after(5 * time.Second)
		assert.Len(t, g.Events(fleet.CodeTurnAborted), 1)
		assert.Equal(t, "aborted", g.Member("a").LatestTurns[0].Outcome)
	})
}

func TestWritesAreFewWhateverIsReported(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Store.Calls()
		for i := range 6000 {
			id := fmt.Sprint(i)
			g.tell(id, report{Event: "start"}, report{Event: "tool", Call: "c", Digest: id}, report{Event: "end"})
			time.Sleep(10 * time.Millisecond)
		}
		assert.LessOrEqual(t, g.Store.Calls().Commits, 13, "one every 5 s")
		after(6 * time.Second)
		assert.EqualValues(t, 6000, g.Member("a").Turns)
		assert.Len(t, g.Member("a").LatestTurns, activity.MaxLatest)

		for _, wait := range []float64{1, 20, 29, 60} {
			g.Store.Calls()
			for end := time.Now().Add(10 * time.Minute); time.Now().Before(end); {
				g.send(batch{Listening: []string{"a", "b"}, Open: []string{}, WaitSeconds: wait})
			}
			calls := g.Store.Calls()
			assert.InDelta(t, 20, calls.Commits, 2, "one a beat, when asking every %g s", wait)
			assert.Equal(t, calls.Commits, calls.Loads)
			assert.WithinDuration(t, time.Now(), g.Member("b").Functional, time.Minute)
		}
	})
}

func TestAChangeOfVerdictIsStoredAtOnce(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.tell("slow", report{Event: "start"})
		after(88 * time.Second)
		g.tell("other", report{Event: "start"})
		after(time.Second)
		g.tell("slow", report{Event: "output"})
		after(time.Second)
		assert.WithinDuration(t, time.Now(), g.stored().Turns[0].AliveAt, 2*time.Second, "before it reads as overdue")
	})
}

func TestALateWriteRefreshesNothingAndCountsOnce(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Store.FallSilent()
		began := time.Now()
		g.tell("hung", report{Event: "start"})
		g.tell("done", report{Event: "end"})
		g.send(batch{Listening: []string{"b"}})
		assert.Equal(t, time.Second/2, time.Since(began), "only the first reply waits for the store, to learn of a brake")
		after(5 * time.Minute)
		g.Store.FailWith(nil)
		g.Store.LoseNextReply()
		after(time.Minute)

		assert.WithinDuration(t, began, g.stored().Turns[0].AliveAt, time.Second)
		assert.WithinDuration(t, began, g.stored().ListenedAt["b"], time.Second)
		assert.Zero(t, g.Member("a").Functional)
		assert.Zero(t, g.Member("b").Functional)
		assert.EqualValues(t, 1, g.Member("a").Turns)
	})
}

func TestListeningEndsWhenItIsMeantTo(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		both := batch{Listening: []string{"a", "b"}}
		g.send(both)
		g.send(batch{Leaving: []string{"a"}})
		after(time.Minute)
		assert.Len(t, g.stored().ListenedAt, 1)
		assert.Equal(t, time.Minute, g.Vitals().Listened)

		g.StopListening()
		g.send(both)
		after(time.Second)
		assert.Empty(t, g.stored().ListenedAt)
		assert.Equal(t, turns.Never, g.Vitals().Listened)
	})
}

func TestANewSidecarDropsOldTurnsAndStillExpectsListeners(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.tell("r", report{Event: "start"})
		first := g.send(batch{Listening: []string{"a"}})
		after(time.Second)
		g.stop()
		g.startManager()
		after(10 * time.Minute)
		assert.Empty(t, g.stored().Turns)
		assert.WithinDuration(t, time.Now().Add(-10*time.Minute), g.stored().ListenedAt["a"], time.Second)
		assert.NotEqual(t, first.Sidecar, g.send(batch{}).Sidecar)
	})
}

func TestABadBatchChangesNothing(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		good := report{Agent: "a", Turn: "r", Event: "start"}
		for want, bad := range map[string]report{
			"names no agent":        {Turn: "r", Event: "start"},
			"is not an event":       {Agent: "a", Turn: "r", Event: "begin"},
			"turn id is empty":      {Agent: "a", Event: "start"},
			"is not an outcome":     {Agent: "a", Turn: "r", Event: "end", Outcome: "fine"},
			"not a cooldown reason": {Agent: "a", Turn: "r", Event: "refused", Reason: "tired"},
			"age_seconds is -1":     {Agent: "a", Turn: "r", Event: "start", AgeSeconds: -1},
		} {
			_, err := g.Report(g.Ctx, batch{Reports: []report{good, bad}})
			assert.ErrorIs(t, err, fleet.ErrInvalid, want)
			assert.ErrorContains(t, err, want)
			assert.ErrorContains(t, err, "reports[1]")
		}
		g.SetAgents([]string{"a"})
		_, err := g.Report(g.Ctx, batch{Reports: []report{good}, Listening: []string{"b"}})
		assert.ErrorIs(t, err, apierror.ErrNotServed)
		after(time.Minute)
		assert.Empty(t, g.stored().Turns)
	})
}

func TestATurnEndsWithItsProcess(t *testing.T) {
	g := newGateway(fleettest.New(t, storetest.SQLite(t).Open(t)))
	process := exec.CommandContext(g.Ctx, "sleep", "600")
	require.NoError(t, process.Start())
	g.tell("mine", report{Event: "start", PID: process.Process.Pid})
	g.tell("another container's", report{Event: "start", PID: 1 << 30})
	require.NoError(t, process.Process.Kill())
	require.Error(t, process.Wait())
	g.Apply("policy: {beat_interval: 1s}")
	programtest.Until(t, "the end", func() bool { return g.Member("a").Turns == 1 && len(g.stored().Turns) == 1 })
	assert.Equal(t, "lost", g.Member("a").LatestTurns[0].Outcome)
	assert.Equal(t, "another container's", g.stored().Turns[0].ID)
}

func TestVendorsCooldowns(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		cooling := func() (models []string) {
			after(6 * time.Second)
			for _, cooldown := range g.Member("a").Cooling(time.Now()) {
				models = append(models, cooldown.Model)
			}
			return models
		}
		call := func(model string) report { return report{Event: "model", Call: model, Model: model} }
		answer := func(model string) report { return report{Event: "result", Call: model} }

		g.tell("blip", report{Event: "refused", Model: "m", RetryAfterSeconds: 5}, call("m"), answer("m"), report{Event: "end"})
		g.tell("overlong", call("m"), report{Event: "end", Outcome: "error", Error: "too many tokens"})
		assert.Empty(t, cooling())

		g.tell("early", call("m"))
		after(time.Second)
		g.tell("long", report{Event: "refused", Model: "m", RetryAfterSeconds: 600})
		g.tell("last word", report{Event: "refused", Model: "n", Reason: string(fleet.ReasonOutOfCredits)}, report{Event: "end"})
		assert.Equal(t, []string{"", "m", "n"}, cooling(), "with no credit and no list of models, the agent cools too")

		g.tell("early", answer("m"))
		assert.Equal(t, []string{"", "m", "n"}, cooling(), "that call began before the refusal")
		g.tell("later", call("m"), answer("m"))
		assert.Equal(t, []string{"", "n"}, cooling())
		assert.NotContains(t, g.Member("a").ModelLadders, "m")
		g.tell("topped up", call("n"), answer("n"))
		assert.Empty(t, cooling())
	})
}

func TestTurnsThatAreOpenAtAnExitAreCountedOnce(t *testing.T) {
	for outcome, exit := range map[string]heartbeat.Exit{"lost": {Detail: "crashed"}, "aborted": {Planned: true}} {
		onFakeTime(t, func(g *gateway) {
			g.tell("r", report{Event: "start"})
			g.stop()
			for range 2 {
				g.OK(g.Writer([]string{"a", "b"}, heartbeat.WithInstance("i")).ReportExit(g.Ctx, exit))
			}
			a := g.Member("a")
			require.Len(t, a.LatestTurns, 1)
			assert.Equal(t, outcome, a.LatestTurns[0].Outcome)
			assert.EqualValues(t, 1, a.Turns)
			assert.Equal(t, outcome == "lost", a.TurnErrors == 1)
			assert.Zero(t, g.Member("b").Turns)
		})
	}
}

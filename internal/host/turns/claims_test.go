package turns_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// brisk keeps the reads of a long story few.
const brisk = "policy: {stuck_warn: 100s, stuck_dead: 2m, step_warn: 3m, step_release: 4m}"

func (g *gateway) claimVerdict(id string) activity.Verdict {
	p := policy.Default()
	return g.Task(id).Work(p).Judge(activity.At(time.Now()), p, p.Agent("a"))
}

func TestATurnFeedsItsClaimUntilItEnds(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.serve("job")
		g.tell("job", report{Event: "tool", Call: "c"})
		after(3 * time.Minute)
		assert.False(t, g.claimVerdict("job").Overdue)

		g.tell("helper", report{Event: "start", Parent: "job"}, report{Event: "wait", For: "a person"})
		after(6 * time.Second)
		assert.True(t, g.Task("job").Work(policy.Default()).Waiting)

		g.tell("job", report{Event: "end"})
		after(2 * time.Minute)
		assert.True(t, g.claimVerdict("job").Overdue, "the wait has ended with the turn")
		assert.Equal(t, fleet.InProgress, g.Task("job").Status, "its owner may yet deliver")
	})
}

func TestAClaimsDeclarationAndTimeoutSpareItsTurn(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Apply(brisk + "\nagents: {a: {timeout_seconds: 3600}}")
		claim := g.serve("job")
		g.OK(claim.Progress(g.Ctx, heartbeat.Progress{Expect: 2 * time.Minute}))
		after(3 * time.Minute)
		assert.Empty(t, g.aborts(), "silent, as declared")
		for range 5 {
			g.tell("job", report{Event: "output"})
			after(time.Minute)
		}
		assert.Empty(t, g.aborts(), "no new step, but there is a timeout")
		after(62 * time.Second)
		assert.Len(t, g.aborts(), 1)
	})
}

func TestAnOutageAbortsNoTurnThatServesAClaim(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Apply(brisk)
		g.serve("job")
		g.tell("chat", report{Event: "start"})
		after(2 * time.Second)
		g.Store.FailWith(fleettest.ErrAway)
		after(10 * time.Minute)
		g.Store.FailWith(nil)
		after(time.Minute)
		require.Len(t, g.aborts(), 1)
		assert.Equal(t, "chat", g.aborts()[0].Turn)
		after(time.Minute)
		assert.Len(t, g.aborts(), 2)
	})
}

func TestOnlyALostClaimAbortsItsTurn(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.OK(g.serve("completed").Complete(g.Ctx, "done"))
		g.OK(g.serve("failed").Fail(g.Ctx, heartbeat.Permanent(errors.New("no"))))
		g.serve("cancelled")
		fleettest.Must(g.Op.ChangeTask(g.Ctx, "cancel", "cancelled"))
		after(2 * time.Second)
		require.Len(t, g.aborts(), 1)
		assert.Equal(t, "cancelled", g.aborts()[0].Task)
		assert.True(t, g.aborts()[0].ClaimLost)
	})
}

func TestATurnThatIsGoneReleasesOnlyItsOwnClaim(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		first := g.serve("job")
		after(5 * time.Second)
		g.OK(first.Release(g.Ctx))
		g.Claim("a", heartbeat.WithInstance("i"))
		g.Add("theirs")
		theirs := g.Claim("a", heartbeat.WithInstance("another"))
		g.tell("meddler", report{Event: "start", Task: "theirs", Token: theirs.Token, AgeSeconds: 10})
		g.send(batch{Listening: []string{"a"}, Open: []string{}})
		after(5 * time.Second)
		assert.EqualValues(t, 2, g.Member("a").Turns)
		assert.Equal(t, fleet.InProgress, g.Task("job").Status)
		assert.Equal(t, fleet.InProgress, g.Task("theirs").Status)
	})
}

func TestATurnThatIsSentAgainIsNotJudgedBeforeItsClaimIsRead(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Apply(brisk)
		claim := g.serve("job")
		g.OK(claim.Progress(g.Ctx, heartbeat.Progress{Expect: time.Hour}))
		g.stop()
		after(20 * time.Minute)
		g.startManager()
		after(time.Second)
		g.tell("job", report{Event: "start", Task: "job", Token: claim.Token, AgeSeconds: 1200})
		after(3 * time.Second)
		assert.Empty(t, g.aborts())
	})
}

func TestALoopThatLostItsClaimCostsTheNextClaimNothing(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Apply(brisk)
		first := g.serve("job")
		for range 40 {
			g.tell("job", report{Event: "tool", Tool: "bash", Digest: "same"}, report{Event: "result"})
			after(3 * time.Second)
		}
		require.Len(t, g.aborts(), 1, "which the turn ignores")
		g.OK(first.Release(g.Ctx))
		second := g.Claim("a", heartbeat.WithInstance("i"))
		g.OK(g.Writer([]string{"a", "b"}, heartbeat.WithInstance("i")).Beat(g.Ctx))
		g.Pass()
		assert.True(t, g.Task("job").HeldWith(second.Token))
	})
}

func TestATurnInADirectRunHasItsOwnClocks(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		run := fleettest.Must(g.Agent("a", heartbeat.WithInstance("i")).StartRun(g.Ctx, "project", 1))
		g.tell("r", report{Event: "start", Task: run.ID})
		after(100 * time.Second)
		assert.Empty(t, g.aborts(), "it has lost no claim")
		assert.Equal(t, failover.Stuck, g.Health("a").State)
	})
}

func TestAnAgentThatHeedsAnAbortIsAlive(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		g.Apply(brisk)
		writer := g.Writer([]string{"a", "b"}, heartbeat.WithInstance("i"))
		watch := func(d time.Duration) {
			for end := time.Now().Add(d); time.Now().Before(end); after(10 * time.Second) {
				g.OK(writer.Beat(g.Ctx))
				g.Pass()
			}
		}
		g.tell("chat", report{Event: "start"})
		watch(130 * time.Second)
		require.Len(t, g.aborts(), 1)
		g.tell("chat", report{Event: "end", Outcome: "aborted"})
		watch(3 * time.Minute)
		assert.Equal(t, failover.Quiet, g.Health("a").State)
	})
}

func TestAWaitThatIsNotSentAgainEndsWithItsSidecar(t *testing.T) {
	onFakeTime(t, func(g *gateway) {
		for _, id := range []string{"gone", "kept"} {
			g.serve(id)
			g.tell(id, report{Event: "wait", For: "a person"})
		}
		after(time.Hour)
		g.stop()
		after(20 * time.Second)
		g.startManager()
		after(20 * time.Second)
		assert.False(t, g.claimVerdict("kept").Overdue, "its runtime has time to send it again")
		g.tell("kept", report{Event: "start", Task: "kept", AgeSeconds: 3640}, report{Event: "wait", AgeSeconds: 3640})
		after(time.Minute)
		assert.False(t, g.claimVerdict("kept").Overdue)
		assert.True(t, g.claimVerdict("gone").Overdue)
	})
}

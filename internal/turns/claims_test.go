package turns_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/activity"
	"github.com/lubdub-go/lubdub/internal/policy"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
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

package work

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// inARun serves a run of a command for the task "job" of a worker, on fake time.
func inARun(t *testing.T, test func(*fleettest.Fleet, *runAPI)) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("job")
		ctx, stop := context.WithCancel(f.Ctx)
		defer stop()
		f.OK(f.Agent("main").Work(ctx, func(ctx context.Context, claim *heartbeat.Claim) (string, error) {
			defer stop()
			test(f, &runAPI{API: host.SessionOf(ctx), handling: ctx, claim: claim, watch: &watch{}, open: map[string]bool{}})
			return "", nil
		}))
	})
}

func TestAWaitInACommandIsAWaitOfItsClaimWhileTheWaiterAsks(t *testing.T) {
	inARun(t, func(f *fleettest.Fleet, run *runAPI) {
		f.Enqueue(delegation.Request{ID: "part", To: "other", Description: "text"})
		stopWaiter := timing.Go(f.Ctx, func(ctx context.Context) { _, _ = agentapi.WaitForTask(ctx, run, "part") })
		time.Sleep(time.Hour)
		assert.Equal(f, failover.Waiting, f.Health("main").Activity)
		assert.Contains(f, f.Health("main").Reason, "waiting for task part")
		stopWaiter()

		fleettest.Must(run.Task(f.Ctx, "part", agentapi.MaxWait)) // and then this waiter freezes
		time.Sleep(2 * time.Minute)
		assert.Equal(f, failover.Hung, f.Health("main").Activity)
	})
}

func TestACommandsTurnsServeItsClaimAndEndWithIt(t *testing.T) {
	inARun(t, func(f *fleettest.Fleet, run *runAPI) {
		report := func(r activity.Report) {
			fleettest.Must(run.Report(f.Ctx, activity.Batch{Reports: []activity.Report{r}}))
		}
		report(activity.Report{Turn: "t", Event: activity.EventStart})
		for range 20 {
			time.Sleep(30 * time.Second)
			report(activity.Report{Turn: "t", Event: activity.EventOutput})
		}
		assert.WithinDuration(f, time.Now(), f.Task("job").ActiveAt, time.Minute)
		run.endTurns()
		time.Sleep(10 * time.Second)
		assert.Empty(f, f.Instances()[0].Turns)
		assert.Equal(f, fleet.InProgress, f.Task("job").Status)
	})
}

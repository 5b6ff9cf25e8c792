package heartbeat_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestAClaimWaitsUntilTheLastOfItsWaitsHasEnded(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		f.Add("whole")
		work := func() activity.Work { return f.Task("whole").Work(policy.Default()) }
		handler := heartbeat.Handler(func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			endFirst, endSecond := timing.BeginWait(ctx, "task first"), timing.BeginWait(ctx, "task second")
			endFirst()
			f.OK(c.Progress(ctx, heartbeat.Progress{Checkpoint: "the first is in"}))
			assert.True(f, work().Waiting, "after a checkpoint")
			f.OK(c.Progress(ctx, heartbeat.Progress{Expect: time.Hour}))
			assert.True(f, work().Waiting, "after a declaration")
			time.Sleep(3 * time.Hour)
			assert.WithinDuration(f, time.Now(), work().AliveAt, 30*time.Second, "the waiter renews its wait")
			f.OK(c.Progress(ctx, heartbeat.Progress{Expect: time.Hour}))

			endSecond()
			assert.False(f, work().Waiting)
			assert.WithinDuration(f, time.Now().Add(time.Hour), work().AllowedUntil(), time.Second, "the declaration stands")
			return "done", nil
		})
		defer timing.Go(f.Ctx, func(ctx context.Context) { f.OK(f.Agent("a").Work(ctx, handler)) })()
		time.Sleep(4 * time.Hour)
		assert.Equal(f, "done", f.Task("whole").Results)
	})
}

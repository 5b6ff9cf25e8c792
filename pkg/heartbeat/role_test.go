package heartbeat_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

func TestAStandbyServesARoleOnlyWhileItHoldsIt(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {}, ops: {}}")
		f.Enqueue(delegation.Request{ID: "1", To: "main"})
		f.Enqueue(delegation.Request{ID: "2", To: "main"})
		ops := f.Agent("ops")
		for epoch, holder := range []string{"main", "ops", "main"} {
			fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", holder))
			role, holds, err := ops.HoldsRole(f.Ctx, "main")
			f.OK(err)
			assert.Equal(f, []any{"main", holder, int64(epoch), holder == "ops"},
				[]any{role.Primary, role.Holder, role.Epoch, holds})
			if _, err = ops.Claim(f.Ctx); holds {
				assert.NoError(f, err)
			} else {
				assert.ErrorIs(f, err, fleet.ErrNoTask)
			}
		}
	})
}

func TestARoleContextEndsWhenTheRoleMovesOrMayHave(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		line := newTimeline()
		f.Apply("agents: {main: {}, ops: {}}")
		_, _, err := f.Agent("ops").RoleContext(f.Ctx, "main")
		require.ErrorIs(f, err, fleet.ErrRoleLost)
		serve := func() context.Context {
			ctx, cancel, err := f.Agent("main").RoleContext(f.Ctx, "main")
			f.OK(err)
			f.Cleanup(cancel)
			return ctx
		}

		ctx := serve()
		line.until(3)
		require.NoError(f, ctx.Err())
		fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", "ops"))
		fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", "main"))
		line.until(4)
		assert.ErrorIs(f, context.Cause(ctx), fleet.ErrRoleLost, "it is back, but in another epoch")

		ctx = serve()
		f.Store.FallSilent()
		since := time.Now()
		<-ctx.Done()
		assert.ErrorIs(f, context.Cause(ctx), fleet.ErrRoleLost)
		assert.InDelta(f, 90, time.Since(since).Seconds(), 1)
	})
}

func TestTheInbox(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {}, ops: {}}")
		main, ops := f.Agent("main"), f.Agent("ops")
		assert.Empty(f, fleettest.Must(main.Inbox(f.Ctx)))
		for _, holder := range []string{"ops", "main"} {
			fleettest.Must(f.Op.SwitchRole(f.Ctx, "main", holder))
			f.Store.Advance(time.Second)
		}
		inbox := fleettest.Must(main.Inbox(f.Ctx))
		require.Len(f, inbox, 2)
		assert.Equal(f, []string{"failover", "failback"}, []string{inbox[0].Type, inbox[1].Type})

		f.OK(main.MarkRead(f.Ctx))
		f.OK(ops.MarkRead(f.Ctx, inbox[1].ID))
		twice(f, func() error { return main.MarkRead(f.Ctx, inbox[0].ID, "unknown") })
		assert.Equal(f, inbox[1:], fleettest.Must(main.Inbox(f.Ctx)))
		assert.Len(f, fleettest.Must(ops.Inbox(f.Ctx)), 2)
	})
}

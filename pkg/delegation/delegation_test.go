package delegation_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/policy"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestTheFirstChoice(t *testing.T) {
	f := fleettest.Stopped(t)
	f.Apply(`agents: {ops-eu: {keywords: [C++, "code review", Übersetzen]}, analyst: {keywords: []}}`)
	f.OK(f.Writer(append(policy.DefaultAgents(), "ops-eu")).Beat(f.Ctx))
	f.Store.Calls()
	for _, row := range []struct{ to, text, agent, reason string }{
		{"writer", "@ops fix the bug", "writer", "names it"},
		{"", "fix the bug, @Ops.", "ops", "mentions it"},
		{"", "@nobody or @writer or @ops", "writer", "mentions it"},
		{"", "(@ops-eu)", "ops-eu", "mentions it"},
		{"", "@ops-us @opsy @", "main", "default"},
		{"", "mail me@writer.example", "main", "default"},
		{"", "RESEARCH this", "researcher", "research"},
		{"", "write a fix for the bug", "developer", "fix, bug"},
		{"", "a prefix, a debugger, findings", "main", "default"},
		{"", "port it to c++!", "ops-eu", "c++"},
		{"", "a review, then übersetzen", "ops-eu", "übersetzen"},
		{"", "plan C", "main", "default"},
		{"", "deploy #incident", "ops", "deploy, incident"},
		{"", "see bug#12, fix+debug", "developer", "fix, bug, debug"},
		{"", "forecast the trend", "main", "default"},
	} {
		decision := fleettest.Must(delegation.Route(f.Ctx, f.DB, delegation.Request{To: row.to, Description: row.text}))
		assert.Equal(t, row.agent, decision.Agent, row.text)
		assert.Contains(t, strings.ToLower(decision.Reason), row.reason, row.text)
		assert.True(t, decision.Available && len(decision.Skipped) == 0 && decision.Task == nil, row.text)
	}
	assert.Zero(t, f.Store.Calls().Commits)
}

func TestEachAgentPassedOverSaysWhy(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		f.Apply("agents: {main: {standby: [b, c, d, e, g, ops]}}")
		f.Up("main")
		f.Store.Advance(30 * time.Second)
		f.OK(f.Writer([]string{"b", "c", "d", "e", "g", "ops"}).Beat(f.Ctx))
		f.Add("held")
		f.Claim("b")
		f.Store.Advance(91 * time.Second)
		f.OK(f.Op.SetMode(f.Ctx, "c", fleet.Draining))
		f.OK(f.Op.SetMode(f.Ctx, "d", fleet.Paused))
		fleettest.Must(f.Op.AddCooldown(f.Ctx, failover.CooldownRequest{Agent: "e", Reason: fleet.ReasonRateLimit}))
		f.OK(f.Op.SetMode(f.Ctx, "g", fleet.Retired))

		decision := fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{ID: "t", Description: "hello"}))
		assert.Equal(f, []any{"ops", true, "ops"}, []any{decision.Agent, decision.Available, decision.Task.AssignedTo},
			"quiet is available")
		require.Len(f, decision.Skipped, 6)
		for i, why := range []string{"^main .*dead", "^b .*stuck", "^c .*draining", "^d .*paused",
			"^e .*rate_limit", "^g is not in the fleet"} {
			assert.Regexp(f, why, decision.Skipped[i].Reason)
		}

		f.OK(f.Op.SetMode(f.Ctx, "ops", fleet.Paused))
		waiting := fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{Description: "hello"}))
		assert.Equal(f, []any{"main", false, 7}, []any{waiting.Agent, waiting.Available, len(waiting.Skipped)})
		assert.Equal(f, "main", f.Task(waiting.Task.ID).AssignedTo)

		again := fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{ID: "t", Description: "hello"}))
		assert.Equal(f, "ops", again.Agent, "a repeat says where the task is, not where it would go now")
		assert.Equal(f, decision.Task, again.Task)
	})
}

func TestAnEmptyFleetStillTakesATask(t *testing.T) {
	f := fleettest.Stopped(t)
	decision := fleettest.Must(delegation.Delegate(f.Ctx, f.DB, delegation.Request{Description: "hello"}))
	assert.False(t, decision.Available)
	assert.Equal(t, decision.Task.ID, f.Claim("main").ID)

	f.Store.FailWith(fleettest.ErrAway)
	_, err := delegation.Route(f.Ctx, f.DB, delegation.Request{Description: "hello"})
	assert.ErrorIs(t, err, fleet.ErrUnavailable, "an outage is not an empty fleet")
}

func TestEnqueue(t *testing.T) {
	fleettest.Each(t, func(f *fleettest.Fleet) {
		request := delegation.Request{
			ID: "t", Description: "'); --\n\x00é", To: "mian", Priority: " High", Type: "draft", Project: "p",
			DelegatedBy: "ops", Timeout: 1500 * time.Millisecond,
		}
		f.Store.LoseNextReply()
		_, err := delegation.Enqueue(f.Ctx, f.DB, request)
		require.ErrorIs(f, err, fleet.ErrUnavailable)
		want := fleet.Task{
			ID: "t", Description: request.Description, AssignedTo: "mian", Priority: fleet.PriorityHigh,
			Type: "draft", Project: "p",
			DelegatedBy: "ops", TimeoutSeconds: 1.5, Status: fleet.Pending, CreatedAt: f.Store.Now(),
		}
		request.Description = "something else"
		assert.Equal(f, delegation.Queued{Task: want, UnknownAgent: true},
			fleettest.Must(delegation.Enqueue(f.Ctx, f.DB, request)))
		assert.False(f, f.Member("mian").Exists(), "a typing mistake registers nobody")

		var created atomic.Int64
		var adders sync.WaitGroup
		for range 6 {
			adders.Go(func() {
				queued, err := delegation.Enqueue(f.Ctx, f.DB, delegation.Request{ID: "raced", Description: "x", To: "ANY"})
				if assert.NoError(f, err) && queued.Created {
					created.Add(1)
				}
			})
		}
		adders.Wait()
		assert.EqualValues(f, 1, created.Load())
		assert.Equal(f, map[string]int{"mian": 1, "any": 1}, fleettest.Must(f.Op.Queues(f.Ctx)))
	})
}

func TestABadRequestIsRefusedBeforeTheStoreIsAsked(t *testing.T) {
	f := fleettest.Stopped(t)
	for i, request := range []delegation.Request{
		{Description: " \n"}, {Description: strings.Repeat("x", limits.MaxText+1)}, {Description: "x", Priority: "urgent"},
		{Description: "x", To: "a,b"}, {Description: "x", ID: "a\tb"}, {Description: "x", Timeout: -1},
		{Description: "x", Project: " p"}, {Description: "x", Type: "\xff"}, {Description: "x", DelegatedBy: "\x1b[2J"},
	} {
		_, err := delegation.Enqueue(f.Ctx, f.DB, request)
		assert.ErrorIs(t, err, fleet.ErrInvalid, "case %d", i)
		_, err = delegation.Delegate(f.Ctx, f.DB, request)
		assert.ErrorIs(t, err, fleet.ErrInvalid, "case %d", i)
	}
	assert.Zero(t, f.Store.Calls())
}

func TestWait(t *testing.T) {
	boom := errors.New("boom")
	for name, row := range map[string]struct {
		end  func(*fleettest.Fleet, *heartbeat.Claim) error
		want error
	}{
		"completed": {func(f *fleettest.Fleet, c *heartbeat.Claim) error { return c.Complete(f.Ctx, "done") }, nil},
		"failed": {func(f *fleettest.Fleet, c *heartbeat.Claim) error {
			return c.Fail(f.Ctx, heartbeat.Permanent(boom))
		}, fleet.ErrTaskFailed},
		"pending": {func(f *fleettest.Fleet, c *heartbeat.Claim) error {
			return c.Fail(f.Ctx, boom)
		}, context.DeadlineExceeded},
		"cancelled": {func(f *fleettest.Fleet, c *heartbeat.Claim) error {
			_, err := f.Op.ChangeTask(f.Ctx, failover.Cancel, c.ID)
			return err
		}, fleet.ErrCancelled},
	} {
		t.Run(name, func(t *testing.T) {
			fleettest.Bubble(t, func(f *fleettest.Fleet) {
				f.Add("t")
				c := f.Claim("main")
				f.Store.FailWith(fleettest.ErrAway)
				var ending sync.WaitGroup
				defer ending.Wait()
				ending.Go(func() {
					time.Sleep(10 * time.Second)
					f.Store.FailWith(nil)
					assert.NoError(f, row.end(f, c))
				})
				ctx, cancel := context.WithTimeout(f.Ctx, 15*time.Second)
				defer cancel()
				task, err := delegation.Wait(ctx, f.DB, "t")
				assert.ErrorIs(f, err, row.want)
				assert.EqualValues(f, name, task.Status)

				_, err = delegation.Wait(f.Ctx, f.DB, "unknown")
				assert.ErrorIs(f, err, fleet.ErrNotFound)
			})
		})
	}
}

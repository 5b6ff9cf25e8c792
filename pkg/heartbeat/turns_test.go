package heartbeat_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func openTurns(f *fleettest.Fleet, agent *heartbeat.Agent) *heartbeat.Turns {
	turns := fleettest.Must(agent.OpenTurns(f.Ctx))
	f.Cleanup(turns.Close)
	return turns
}

func TestAHungOrLoopingTurnsContextEnds(t *testing.T) {
	for name, c := range map[string]struct {
		work    func(context.Context, *heartbeat.Turn)
		seconds float64
	}{
		"in a call to m": {func(ctx context.Context, turn *heartbeat.Turn) {
			turn.Model("m")
			<-ctx.Done()
		}, 18 * 60},
		"the same calls of bash": {func(ctx context.Context, turn *heartbeat.Turn) {
			for timing.Sleep(ctx, time.Second) {
				turn.Tool(heartbeat.Tool{Name: "bash"}).End(heartbeat.Result{Output: time.Now().Format("15:04:05 no")})
			}
		}, 5 * 60},
		"the same text": {func(ctx context.Context, turn *heartbeat.Turn) {
			for turn.Model("m"); timing.Sleep(ctx, time.Second); {
				turn.Text(strings.Repeat("Once more. ", 50))
			}
		}, 5 * 60},
	} {
		fleettest.Bubble(t, func(f *fleettest.Fleet) {
			began := time.Now()
			err := openTurns(f, f.Agent("a")).Run(f.Ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
				c.work(ctx, turn)
				return ctx.Err()
			})
			assert.ErrorIs(f, err, fleet.ErrTurnAborted)
			assert.ErrorContains(f, err, name)
			assert.InDelta(f, c.seconds, time.Since(began).Seconds(), 5, name)
		})
	}
}

func TestCloseStoresHowTurnsEnded(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		turns := openTurns(f, f.Agent("a"))
		refusal := &heartbeat.Failure{Reason: fleet.ReasonRateLimit, RetryAfter: time.Minute}
		assert.Equal(f, refusal, turns.Run(f.Ctx, func(_ context.Context, turn *heartbeat.Turn) error {
			turn.Model("m").End(heartbeat.Result{Err: refusal, Tokens: 3})
			return refusal
		}))
		assert.Panics(f, func() { _ = turns.Run(f.Ctx, func(context.Context, *heartbeat.Turn) error { panic("oops") }) })
		f.OK(turns.Run(f.Ctx, func(context.Context, *heartbeat.Turn) error { return nil }))
		turns.Close()

		a := f.Member("a")
		assert.Equal(f, []int64{3, 2, 3}, []int64{a.Turns, a.TurnErrors, a.Tokens})
		require.Len(f, a.Cooldowns, 1)
		assert.Equal(f, "m", a.Cooldowns[0].Model)
		assert.True(f, f.Instances()[0].ExitPlanned)
	})
}

func TestATurnInAHandlerServesItsClaimOnTheSameInstance(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("a")
		turns := openTurns(f, agent)
		f.Add("job")
		f.Enqueue(delegation.Request{ID: "other", To: "b", Description: "wanted"})
		ended := make(chan error, 1)
		defer timing.Go(f.Ctx, func(ctx context.Context) {
			f.OK(agent.Work(ctx, func(ctx context.Context, _ *heartbeat.Claim) (string, error) {
				err := turns.Run(ctx, func(ctx context.Context, _ *heartbeat.Turn) error {
					_, err := delegation.Wait(ctx, f.DB, "other")
					return err
				})
				ended <- err
				return "", err
			}))
		})()
		time.Sleep(10 * time.Second)
		require.Len(f, f.Instances(), 1)
		turn := f.Instances()[0].Turns[0]
		assert.Equal(f, "job wait", fmt.Sprint(turn.Task, " ", turn.Phase))
		assert.NotZero(f, f.Task("job").TurnWaitedAt)

		fleettest.Must(f.Op.ChangeTask(f.Ctx, "cancel", "job"))
		assert.True(f, errors.Is(<-ended, fleet.ErrClaimLost))
	})
}

func TestTurnsNeedAStoreOrASidecar(t *testing.T) {
	t.Setenv("LUBDUB_SOCKET", t.TempDir()+"/dead")
	_, err := heartbeat.NewAgent(nil, "a").OpenTurns(t.Context())
	assert.ErrorIs(t, err, fleet.ErrInvalid)

	f := fleettest.Stopped(t)
	openTurns(f, f.Agent("a")).Close()
	assert.Len(t, f.Instances(), 1, "with a dead socket it uses the store")
}

func TestALoopsAttemptIsRecordedAsALoopAndTheNextCanReadWhy(t *testing.T) {
	fleettest.Bubble(t, func(f *fleettest.Fleet) {
		agent := f.Agent("a")
		turns := openTurns(f, agent)
		f.Add("job")
		defer timing.Go(f.Ctx, func(ctx context.Context) {
			f.OK(agent.Work(ctx, func(ctx context.Context, c *heartbeat.Claim) (string, error) {
				if c.Attempts > 0 {
					return c.ErrorMessage, nil
				}
				return "", turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
					for timing.Sleep(ctx, 5*time.Second) {
						turn.Tool(heartbeat.Tool{Name: "bash", Input: "make"}).End(heartbeat.Result{Output: "no rule"})
					}
					return context.Cause(ctx)
				})
			}))
		})()
		time.Sleep(7 * time.Minute)
		task := fleettest.Must(f.Op.Task(f.Ctx, "job"))
		require.Len(f, task.History, 2)
		assert.Equal(f, "loop", task.History[0].Outcome)
		assert.Contains(f, task.Results, "has repeated")
	})
}

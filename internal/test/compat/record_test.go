package compat

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/faketime"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/sim"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

var release = flag.String("release", "", "record what this tree stores, as the fixtures of the release of this `name`")

func TestRecordARelease(t *testing.T) {
	if *release == "" {
		t.Skip("-release is not set")
	}
	require.NoError(t, os.Mkdir(filepath.Join("testdata", *release), 0o755), "a fixture is never rewritten")
	storetest.Each(t, func(t *testing.T, s storetest.Store) {
		name, db := fixtureOf(t, *release), s.Open(t)
		fleettest.Must(failover.NewOperator(db).Apply(at(t, -4*3600), []byte(`{policy: {max_attempts: 2}, `+
			`agents: {writer: {models: {simple: [haiku, sonnet]}}, hal: {timeout_seconds: 1, role: planner}}}`)))
		storeStatistics(t, db)
		storeTurnsAndWaits(t, db)
		storeEveryKind(t, db)
		writeJSON(t, name+".want.json", everythingIn(t, db))
		require.NoError(t, db.Close())
		save(t, s, name)
	})
}

// storeStatistics ends enough tasks for their statistics to be summed up in the store.
func storeStatistics(t *testing.T, db *fleet.DB) {
	agent, operator := heartbeat.NewAgent(db, "batch"), failover.NewOperator(db)
	for i := range 210 {
		start := -3*3600 + 40*i
		fleettest.Must(delegation.Enqueue(at(t, start), db, delegation.Request{To: "batch", Description: "sum"}))
		claim := fleettest.Must(agent.Claim(at(t, start)))
		if end := at(t, start+1+i%30); i%70 == 0 {
			require.NoError(t, claim.Fail(end, heartbeat.Permanent(errors.New("no such row"))))
		} else {
			require.NoError(t, claim.Complete(end, ""))
		}
	}
	require.NoError(t, operator.SetMode(at(t, -600), "batch", fleet.Retired))
	fleettest.Must(operator.Stats(at(t, -600), 24*time.Hour))
}

// storeTurnsAndWaits runs two processes for half a minute, and cuts them off in the middle of their work.
func storeTurnsAndWaits(t *testing.T, db *fleet.DB) {
	store := sim.OnFakeTime(t, storeio.Backend(db))
	faketime.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(storyStart))
		f := fleettest.New(t, storeio.Wrap(store))
		ctx, stop := context.WithCancel(f.Ctx)
		var running sync.WaitGroup

		f.Enqueue(delegation.Request{ID: "review", To: "reviewer", Project: "p"})
		time.Sleep(time.Second) // a list has no order among tasks of one instant
		f.Enqueue(delegation.Request{ID: "waiting", To: "planner", Project: "p"})
		running.Go(func() {
			_ = f.Agent("planner").Work(ctx, func(ctx context.Context, _ *heartbeat.Claim) (string, error) {
				_, err := delegation.Wait(ctx, f.DB, "review")
				return "", err
			})
		})

		turns := fleettest.Must(f.Agent("chat").OpenTurns(ctx))
		refusal := &heartbeat.Failure{Err: errors.New("429"), Reason: fleet.ReasonRateLimit, RetryAfter: time.Hour}
		for _, outcome := range []error{nil, errors.New("no such tool"), refusal} {
			_ = turns.Run(ctx, func(_ context.Context, turn *heartbeat.Turn) error {
				call := turn.Model("opus")
				time.Sleep(2 * time.Second)
				call.End(heartbeat.Result{Tokens: 1200})
				return outcome
			})
		}
		for _, begin := range []func(*heartbeat.Turn){
			func(turn *heartbeat.Turn) { turn.Wait("approval") },
			func(turn *heartbeat.Turn) { turn.Tool(heartbeat.Tool{Name: "build", Expect: time.Hour}) },
		} {
			time.Sleep(time.Second)
			running.Go(func() {
				_ = turns.Run(ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
					begin(turn)
					<-ctx.Done()
					return nil
				})
			})
		}
		time.Sleep(time.Until(storyStart.Add(39 * time.Second)))
		f.Store.FailWith(fleettest.ErrAway)
		stop()
		running.Wait()
		turns.Close()
	})
}

// storeEveryKind stores every kind of record, and a task in each state.
func storeEveryKind(t *testing.T, db *fleet.DB) {
	operator := failover.NewOperator(db)
	pass(at(t, 39), db)
	writers := map[string]*heartbeat.Writer{}
	for _, name := range []string{"main", "ops", "writer"} {
		writers[name] = fleettest.Must(heartbeat.NewWriter(db, []string{name}, heartbeat.WithInstance(name+"-1"),
			heartbeat.WithProcess("web-1", 12), heartbeat.WithRelease("v1")))
		require.NoError(t, writers[name].Beat(at(t, 40)))
	}
	clock := 40
	next := func() context.Context { clock++; return at(t, clock) }
	claim := func(agent, id string) *heartbeat.Claim {
		fleettest.Must(delegation.Enqueue(next(), db, delegation.Request{ID: id, To: agent,
			Description: "Möngke's " + id, Project: "p", Priority: fleet.PriorityCritical}))
		return fleettest.Must(heartbeat.NewAgent(db, agent, heartbeat.WithInstance(agent+"-1")).Claim(next(),
			heartbeat.WithClaimID("claim-"+id)))
	}
	require.NoError(t, claim("writer", "completed").Complete(next(), "done"))
	require.NoError(t, claim("writer", "failed").Fail(next(), heartbeat.Permanent(errors.New("no such file"))))
	require.NoError(t,
		claim("writer", "held").Progress(next(), heartbeat.Progress{Step: "outline", Checkpoint: "page 3", Expect: time.Hour}))
	require.NoError(t, claim("main", "crashed").Progress(next(), heartbeat.Progress{Checkpoint: "half"}))
	require.NoError(t, writers["main"].ReportExit(next(), heartbeat.Exit{Detail: "exited with status 3"}))
	fleettest.Must(heartbeat.NewAgent(db, "hal").StartRun(next(), "p", 2))
	fleettest.Must(operator.AddCooldown(next(),
		failover.CooldownRequest{Agent: "writer", Model: "haiku", Reason: fleet.ReasonRateLimit}))
	fleettest.Must(operator.Mute(next(), "main", time.Hour))
	require.NoError(t, operator.SetMode(next(), "hal", fleet.Paused))
	pass(next(), db)
}

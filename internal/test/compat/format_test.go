package compat

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// at returns a context in which the store's clock is some seconds into the fixtures' story.
func at(t *testing.T, seconds int) context.Context {
	return driver.WithTime(t.Context(), time.Date(2026, time.March, 1, 10, 0, seconds, 0, time.UTC))
}

func TestEveryStoredFormatOpens(t *testing.T) {
	for format := 1; format <= driver.Format; format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			storetest.Each(t, func(t *testing.T, s storetest.Store) {
				name := filepath.Join("testdata", fmt.Sprint("format-", format), filepath.Base(t.Name()))
				if _, err := os.Stat(name + ".want.json"); *record && format == driver.Format && err != nil {
					recordFixture(t, s, name)
					return
				}
				restore(t, s, name)
				db := storetest.Patient(s.Open(t))
				var want any
				readJSON(t, name+".want.json", &want)
				assertHas(t, "", want, everythingIn(t, db))
				goOnWith(t, db)
			})
		})
	}
}

func recordFixture(t *testing.T, s storetest.Store, name string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
	db := s.Open(t)
	populate(t, db)
	writeJSON(t, name+".want.json", everythingIn(t, db))
	require.NoError(t, db.Close())
	save(t, s, name)
}

func pass(ctx context.Context, db *fleet.DB) failover.PassReport {
	return fleettest.Must(fleettest.Must(failover.NewMonitor(db,
		failover.MonitorOptions{Interval: time.Second, Logger: slog.New(slog.DiscardHandler)})).Pass(ctx))
}

// populate stores every kind of record, and a task in each state.
func populate(t *testing.T, db *fleet.DB) {
	operator := failover.NewOperator(db)
	fleettest.Must(operator.Apply(at(t, 0),
		[]byte(`{policy: {max_attempts: 2}, `+
			`agents: {writer: {models: {simple: [haiku, sonnet]}}, hal: {timeout_seconds: 1, role: planner}}}`)))
	pass(at(t, 0), db)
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

// everythingIn returns all that a caller can read, as JSON values.
func everythingIn(t *testing.T, db *fleet.DB) (everything any) {
	ctx, operator := at(t, 60), failover.NewOperator(db)
	report := fleettest.Must(failover.Check(ctx, db, failover.CheckOptions{}))
	for i := range report.Agents {
		report.Agents[i].Reason, report.Agents[i].Unavailable = "", "" // wording, not data
	}
	role, _, err := heartbeat.NewAgent(db, "ops").HoldsRole(ctx, "main")
	require.NoError(t, err)
	text := fleettest.Must(json.Marshal(map[string]any{
		"report": report, "role": role, "policy": fleettest.Must(operator.Policy(ctx)),
		"queues": fleettest.Must(operator.Queues(ctx)),
		"tasks":  fleettest.Must(operator.Tasks(ctx, failover.TaskFilter{})),
		"events": fleettest.Must(operator.Events(ctx, failover.EventFilter{})),
		"runs":   fleettest.Must(operator.Runs(ctx, "p")), "stats": fleettest.Must(operator.Stats(ctx, time.Hour)),
		"inbox": fleettest.Must(heartbeat.NewAgent(db, "ops").Inbox(ctx)),
	}))
	require.NoError(t, json.Unmarshal(text, &everything))
	return everything
}

// assertHas allows objects to have gained keys.
func assertHas(t *testing.T, path string, want, got any) {
	t.Helper()
	switch want := want.(type) {
	case map[string]any:
		require.IsType(t, want, got, path)
		for key, value := range want {
			assertHas(t, path+"."+key, value, got.(map[string]any)[key])
		}
	case []any:
		require.Len(t, got, len(want), path)
		for i, value := range want {
			assertHas(t, fmt.Sprint(path, ".", i), value, got.([]any)[i])
		}
	default:
		assert.Equal(t, want, got, path)
	}
}

// goOnWith shows that what callers cannot read has survived too: tokens, queues, ladders and the log's numbering.
func goOnWith(t *testing.T, db *fleet.DB) {
	ctx, operator := at(t, 61), failover.NewOperator(db)
	assert.Empty(t, pass(ctx, db).Events, "the monitor had already acted")
	cooldown := fleettest.Must(operator.AddCooldown(at(t, 600),
		failover.CooldownRequest{Agent: "writer", Model: "haiku", Reason: fleet.ReasonRateLimit}))
	assert.Equal(t, "10:15:00", cooldown.Until.UTC().Format(time.TimeOnly), "the second rung")

	held := fleettest.Must(heartbeat.NewAgent(db, "writer").Claim(ctx, heartbeat.WithClaimID("claim-held")))
	assert.Equal(t, "page 3", held.Checkpoint)
	require.NoError(t, held.Complete(ctx, "done"))
	resumed := fleettest.Must(heartbeat.NewAgent(db, "ops").Claim(ctx))
	assert.Equal(t, []any{"crashed", "half", int64(3), 1}, []any{resumed.ID, resumed.Checkpoint, resumed.Token, resumed.Attempts})
	assert.Len(t, fleettest.Must(operator.ResetRuns(ctx, "p")), 1)
	for i, event := range fleettest.Must(operator.Events(ctx, failover.EventFilter{})) {
		assert.EqualValues(t, i+1, event.Seq)
	}
}

package compat

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/rules/records"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

var storyStart = time.Date(2026, time.March, 1, 10, 0, 0, 0, time.UTC)

// at returns a context in which the store's clock is some seconds into the fixtures' story.
func at(t *testing.T, seconds int) context.Context {
	return driver.WithTime(t.Context(), storyStart.Add(time.Duration(seconds)*time.Second))
}

// fixtureOf returns the start of the names of a release's files, in a subtest that is named for a store.
func fixtureOf(t *testing.T, release string) string {
	return filepath.Join("testdata", release, filepath.Base(t.Name()))
}

func TestWhatEachReleaseStoredOpens(t *testing.T) {
	for release, goOn := range map[string][]func(*testing.T, *fleet.DB){
		"f5d8096": {goOnWith},
		"3ff812d": {goOnWith, goOnWithAWait, goOnWithStatistics},
	} {
		t.Run(release, func(t *testing.T) {
			onFixture(t, release, func(t *testing.T, s storetest.Store) {
				db := storetest.Patient(s.Open(t))
				var want any
				readJSON(t, fixtureOf(t, release)+".want.json", &want)
				assertHas(t, "", want, everythingIn(t, db))
				for _, next := range goOn {
					next(t, db)
				}
			})
		})
	}
}

func pass(ctx context.Context, db *fleet.DB) failover.PassReport {
	return fleettest.Must(fleettest.Must(failover.NewMonitor(db,
		failover.MonitorOptions{Interval: time.Second, Logger: slog.New(slog.DiscardHandler)})).Pass(ctx))
}

// everythingIn returns all that a caller can read, as JSON values.
func everythingIn(t *testing.T, db *fleet.DB) (everything any) {
	ctx, operator := at(t, 60), failover.NewOperator(db)
	report := fleettest.Must(failover.Check(ctx, db, failover.CheckOptions{}))
	for i := range report.Agents {
		report.Agents[i].Reason, report.Agents[i].Unavailable = "", "" // wording, not data
		for j := range report.Agents[i].Turns {
			report.Agents[i].Turns[j].Reason = ""
		}
	}
	role, _, err := heartbeat.NewAgent(db, "ops").HoldsRole(ctx, "main")
	require.NoError(t, err)
	text := fleettest.Must(json.Marshal(map[string]any{
		"report": report, "role": role, "policy": fleettest.Must(operator.Policy(ctx)),
		"queues": fleettest.Must(operator.Queues(ctx)),
		"tasks":  fleettest.Must(operator.Tasks(ctx, failover.TaskFilter{Project: "p"})),
		"events": fleettest.Must(operator.Events(ctx, failover.EventFilter{})),
		"runs":   fleettest.Must(operator.Runs(ctx, "p")), "stats": fleettest.Must(operator.Stats(ctx, time.Hour)),
		"inbox":          fleettest.Must(heartbeat.NewAgent(db, "ops").Inbox(ctx)),
		"stats of a day": fleettest.Must(operator.Stats(ctx, 24*time.Hour)),
		"cooldowns":      fleettest.Must(operator.Cooldowns(ctx)), "mutes": fleettest.Must(operator.Mutes(ctx)),
		"latest turns": latestTurns(t, db, "chat"),
	}))
	require.NoError(t, json.Unmarshal(text, &everything))
	return everything
}

// latestTurns asks as a caller would, who can see them only over HTTP.
func latestTurns(t *testing.T, db *fleet.DB, agent string) any {
	reply := httptest.NewRecorder()
	fleettest.Must(api.New(db, api.Options{})).ServeHTTP(reply,
		httptest.NewRequestWithContext(at(t, 60), http.MethodGet, "http://localhost/api/v1/agents/"+agent, nil))
	var past map[string]any
	require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &past))
	return past["latest_turns"]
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

// goOnWithAWait shows that a claim that was waiting for another task is not taken for silent.
func goOnWithAWait(t *testing.T, db *fleet.DB) {
	var task records.Task
	fleettest.Must(storeio.From(db).Read(t.Context(), records.One(&task, "waiting")))
	for seconds := 90; seconds <= 600; seconds += 30 {
		fleettest.Must(storeio.From(db).Beat(at(t, seconds), task.Instance, []string{"planner"}))
		pass(at(t, seconds), db)
	}
	waiting := fleettest.Must(failover.NewOperator(db).Task(at(t, 600), "waiting"))
	assert.Equal(t, []any{fleet.InProgress, int64(1)}, []any{waiting.Status, waiting.Token})
}

// goOnWithStatistics shows that new work is added to what was summed up, and that nothing counts twice.
func goOnWithStatistics(t *testing.T, db *fleet.DB) {
	operator := failover.NewOperator(db)
	require.NoError(t, operator.SetMode(at(t, 601), "batch", fleet.Active))
	fleettest.Must(delegation.Enqueue(at(t, 601), db, delegation.Request{To: "batch", Description: "sum"}))
	require.NoError(t, fleettest.Must(heartbeat.NewAgent(db, "batch").Claim(at(t, 602))).Complete(at(t, 603), ""))
	pass(at(t, 700), db)
	stats := map[string]failover.AgentStats{}
	for _, s := range fleettest.Must(operator.Stats(at(t, 700), 24*time.Hour)) {
		stats[s.Agent] = s
	}
	assert.Equal(t, []int{211, 208, 3}, []int{stats["batch"].Runs, stats["batch"].Completed, stats["batch"].Failures})
	assert.Equal(t, []int64{3, 2, 3600}, []int64{stats["chat"].Turns, stats["chat"].TurnErrors, stats["chat"].Tokens})

	var left []records.Summary
	fleettest.Must(storeio.From(db).Read(at(t, 700), records.Summaries(&left, 0)))
	assert.Empty(t, left, "the rollups have replaced them")
}

package api

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store"
)

func hostOf(f *fleettest.Fleet) *host.Host {
	f.Up("a", heartbeat.WithInstance("i"))
	return fleettest.Must(host.New(f.DB, host.Options{Instance: "i", Agents: []string{"a"}, Log: slog.New(slog.DiscardHandler)}))
}

// serveHost is a sidecar for the agent a, as the instance i.
func serveHost(f *fleettest.Fleet, listener *socket.Listener) (stop func()) {
	h := hostOf(f)
	stop = timing.Go(f.Ctx, func(ctx context.Context) {
		defer h.Close()
		assert.NoError(f, ServeSocket(ctx, listener, h, slog.New(slog.DiscardHandler)))
	})
	f.Cleanup(stop)
	return stop
}

func TestASocketServesOnlyItsOwn(t *testing.T) {
	storetest.Any(t, func(t *testing.T, s storetest.Store) {
		f, listener := fleettest.New(t, s.Open(t)), fleettest.Must(socket.ListenPrivately())
		f.Apply("agents: {a: {timeout_seconds: 90}}")
		serveHost(f, listener)
		client := agentapi.NewClient(listener.Path)
		defer client.Close()

		f.Add("another agent's", "another instance's")
		for _, claim := range []*heartbeat.Claim{f.Claim("b"), f.Claim("a", heartbeat.WithInstance("j"))} {
			request := agentapi.HandBackRequest{Owner: agentapi.Owner{Token: claim.Token}}
			assert.ErrorIs(t, client.HandBack(f.Ctx, claim.ID, request), apierror.ErrNotServed, claim.ID)
			assert.Equal(t, fleet.InProgress, f.Task(claim.ID).Status)
		}
		assert.ErrorIs(t, client.Beat(f.Ctx, "b"), apierror.ErrNotServed)
		_, err := client.Claim(f.Ctx, "a", agentapi.ClaimRequest{Instance: "j"})
		assert.ErrorIs(t, err, apierror.ErrNotServed)

		const id = "../a b?"
		fleettest.Must(client.Enqueue(f.Ctx, agentapi.TaskRequest{ID: id, Description: "text"}))
		claim := fleettest.Must(client.Claim(f.Ctx, "a", agentapi.ClaimRequest{}))
		assert.InDelta(t, 90, claim.Timeout, 0)
		assert.Equal(t, "i", f.Task(id).Instance)
		watch := func(wait time.Duration) error {
			request := map[string]any{"token": claim.Task.Token, "wait_seconds": wait.Seconds()}
			return client.Call(f.Ctx, http.MethodPost, "/tasks/"+url.PathEscape(id)+"/watch", request, nil)
		}
		f.OK(watch(0))

		lost := make(chan error)
		go func() { lost <- watch(agentapi.MaxWait) }()
		fleettest.Must(f.Op.ChangeTask(f.Ctx, "cancel", id))
		assert.ErrorIs(t, <-lost, fleet.ErrClaimLost)
	})
}

func TestBadRequestsToASocket(t *testing.T) {
	f := fleettest.Stopped(t)
	handler := SocketHandler(f.Ctx, hostOf(f), slog.New(slog.DiscardHandler))
	for _, c := range []struct{ line, body, code, mentions string }{
		{"POST activity", `{"report":[]}`, "invalid", `unknown field "report"`},
		{"POST activity", `{"reports":[{"turn":"r","event":"tool","args":"ls"}]}`, "invalid", `unknown field "args"`},
		{"POST activity", `{"reports":[{"turn":7,"event":"start"}]}`, "invalid", "turn: expected a string"},
		{"POST activity", `{"reports":[null]}`, "invalid", "is not an event"},
		{"POST activity", `{"wait_seconds":-1}`, "invalid", "wait_seconds"},
		{"POST activity", `{"listening":["b"]}`, "not_served", `"b"`},
		{"POST activity", `[]`, "invalid", "expected an object"},
		{"POST activity", strings.Repeat(" ", input.MaxBody+1), "too_large", "8 MiB"},
		{"POST activity?wait_seconds=1", ``, "invalid", "query.wait_seconds"},
		{"POST activity", `{} {}`, "invalid", "one value"},
		{"POST activity", `{"claims":[{"task":""}]}`, "invalid", "task id"},
		{"POST activity", `{"claims":[` + strings.Repeat(`{},`, 20_000) + `{}]}`, "invalid", "members"},
		{"POST agents/a/await", `{"limit_seconds":61}`, "invalid", "limit_seconds"},
		{"POST agents/a/await", `{"queues":[` + strings.Repeat(`"q",`, 20_000) + `"q"]}`, "invalid", "members"},
		{"POST tasks/x/state", `{"token":1,"wait_seconds":-1}`, "invalid", "wait_seconds"},
		{"POST tasks/x/state", `{"token":1}`, "not_found", "x"},
		{"GET roles/a?wait_seconds=NaN", ``, "invalid", "wait_seconds"},
		{"POST projects/p/runs/start", `{"agent":"b"}`, "not_served", `"b"`},
		{"GET activity", ``, "method_not_allowed", "POST"},
		{"GET agents/a/model", ``, "invalid", "query.tier: required"},
		{"GET tasks/x?wait_seconds=1x", ``, "invalid", "wait_seconds"},
		{"PUT policy", `{}`, "not_found", "monitor"},
		{"POST tasks/x/cancel", ``, "not_found", "monitor"},
	} {
		method, route, _ := strings.Cut(c.line, " ")
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(f.Ctx, method, "/api/v1/"+route, strings.NewReader(c.body)))
		var refusal apierror.Error
		require.NoError(t, json.Unmarshal(response.Body.Bytes(), &refusal), c.line)
		assert.Equal(t, c.code, refusal.Code, c.mentions)
		assert.Contains(t, refusal.Message, c.mentions)
	}
}

func TestABatchThatAsksForMendingLosesOnlyItsMistakes(t *testing.T) {
	f := fleettest.New(t, storetest.SQLite(t).Open(t))
	h := hostOf(f)
	defer h.Close()
	response := httptest.NewRecorder()
	SocketHandler(f.Ctx, h, slog.New(slog.DiscardHandler)).ServeHTTP(response, newRequest("POST activity", `{"reports": [
		{"turn": "over", "event": "start"}, {"agent": "b", "turn": "another's", "event": "start"},
		{"turn": "over", "event": "result", "call": "c", "model": " ", "usage": {"output": 7}},
		{"turn": "over", "event": "refused", "reason": "misspelt"}, {"turn": "over", "event": "end", "tokens": -1},
		{"turn": "open", "event": "tool", "tool": "bash", "expect_seconds": "long"}], "mend": true}`))
	require.Contains(t, response.Body.String(), `"mended":"reports.`)
	programtest.Until(t, "the turns", func() bool { return len(f.Instances()[0].Turns) == 1 })
	assert.Equal(t, "bash", f.Instances()[0].Turns[0].Subject)
	assert.EqualValues(t, 7, h.Turns.Spent().Tokens)
}

func TestATurnIsSentAgainToANewSidecar(t *testing.T) {
	f, listener := fleettest.New(t, storetest.SQLite(t).Open(t)), fleettest.Must(socket.ListenPrivately())
	f.Apply("policy: {beat_interval: 1s}")
	stop := serveHost(f, listener)
	t.Setenv(socket.Variable, listener.Path)
	agent := fleettest.Must(heartbeat.NewAgent(nil, "a").OpenTurns(f.Ctx))
	defer agent.Close()
	stored := func(serial int64) activity.Turn {
		programtest.Until(t, "the turn", func() bool {
			found := f.Instances()[0].Turns
			return len(found) == 1 && found[0].Subject == "bash" && found[0].Serial == serial
		})
		return f.Instances()[0].Turns[0]
	}
	f.OK(agent.Run(f.Ctx, func(context.Context, *heartbeat.Turn) error { return nil }))

	err := agent.Run(f.Ctx, func(ctx context.Context, turn *heartbeat.Turn) error {
		turn.Tool(heartbeat.Tool{Name: "bash"})
		before := stored(2)
		stop()
		time.Sleep(time.Second)
		t.Cleanup(func() { _ = os.Remove(filepath.Dir(listener.Path)) })
		serveHost(f, fleettest.Must(socket.Listen(listener.Path)))
		assert.WithinDuration(t, before.PhaseAt, stored(1).PhaseAt, 900*time.Millisecond, "with its age")
		f.OK(f.Op.AbortTurn(ctx, "a", turn.ID()))
		<-ctx.Done()
		return ctx.Err()
	})
	assert.ErrorIs(t, err, fleet.ErrTurnAborted)
	assert.Len(t, f.Events(fleet.CodeTurnAborted), 1)
}

func TestAnAgentsOwnBudgetReachesItsSidecarWithNoClaim(t *testing.T) {
	f, listener := fleettest.New(t, storetest.SQLite(t).Open(t)), fleettest.Must(socket.ListenPrivately())
	serveHost(f, listener)
	t.Setenv(socket.Variable, listener.Path)
	calls := func(budget ...string) int {
		agent := fleettest.Must(heartbeat.NewAgent(nil, "a", heartbeat.WithBudget(budget...)).OpenTurns(f.Ctx))
		defer agent.Close()
		return f.Runaway(agent)
	}
	assert.Equal(t, 3, calls("$3/day"))
	assert.Equal(t, 2, calls("$5/day"), "a program that starts again may raise it")
	assert.Equal(t, 9, calls(), "or drop it")

	worker := agentapi.NewClient(listener.Path)
	defer worker.Close()
	fleettest.Must(worker.Claim(f.Ctx, "a", agentapi.ClaimRequest{Budget: []string{"$4/turn"}}))
	assert.Equal(t, 4, calls("$100/turn"), "but not that of the worker which runs it")
}

func TestOnlySoManyCallersWait(t *testing.T) {
	s := openSite(t)
	s.agents.waiting.Add(maxWaiting)
	assert.Equal(t, http.StatusTooManyRequests, s.send("POST agents/a/claim", `{"wait_seconds":60}`).Code)
	assert.Equal(t, http.StatusOK, s.send("POST agents/a/claim", ``).Code, "one that does not wait is still served")
	s.send("POST tasks", `{"description":"text"}`)
	assert.Equal(t, http.StatusOK, s.send("POST agents/a/claim", `{"wait_seconds":60}`).Code, "and so is one that need not")
	assert.EqualValues(t, maxWaiting, s.agents.waiting.Load())
}

// underASidecar returns the handle of a program that has only the socket of a host for the agent a.
func underASidecar(t *testing.T) (*fleettest.Fleet, *fleet.DB) {
	f, listener := fleettest.New(t, storetest.SQLite(t).Open(t)), fleettest.Must(socket.ListenPrivately())
	serveHost(f, listener)
	for name, value := range map[string]string{
		socket.Variable: listener.Path, "LUBDUB_WITHHELD": "NEO4J_PASSWORD", "LUBDUB_DB": "", "NEO4J_PASSWORD": "",
	} {
		t.Setenv(name, value)
	}
	db := fleettest.Must(store.FromEnv(f.Ctx))
	t.Cleanup(func() { _ = db.Close() })
	return f, db
}

func TestTheLibraryWorksOnASocketAlone(t *testing.T) {
	f, db := underASidecar(t)
	agent := heartbeat.NewAgent(db, "a", heartbeat.WithLogger(slog.New(slog.DiscardHandler)))
	stopped := make(chan error, 1)
	defer timing.Go(f.Ctx, func(ctx context.Context) {
		assert.NoError(t, agent.Work(ctx, func(ctx context.Context, c *heartbeat.Claim) (string, error) {
			switch c.ID {
			case "whole":
				fleettest.Must(delegation.Delegate(ctx, db, delegation.Request{ID: "part", To: "a", Description: "text"}))
				part, err := delegation.Wait(ctx, db, "part")
				return part.Results + " and the rest", err
			case "part":
				return "a part", c.Progress(ctx, heartbeat.Progress{Checkpoint: "half"})
			case "refused":
				c.SetOutput("last words")
				return "", &heartbeat.Failure{Reason: fleet.ReasonModelError, Model: "m", Permanent: true}
			}
			<-ctx.Done()
			stopped <- context.Cause(ctx)
			return "", ctx.Err()
		}, heartbeat.WithConcurrency(2)))
	})()
	run := func(id string) (fleet.Task, error) {
		fleettest.Must(delegation.Enqueue(f.Ctx, db, delegation.Request{ID: id, Description: "text"}))
		return delegation.Wait(f.Ctx, db, id)
	}
	assert.Equal(t, "a part and the rest", fleettest.Must(run("whole")).Results)
	assert.Equal(t, []string{"half", "i"}, []string{f.Task("part").Checkpoint, f.Task("part").Instance})

	f.Add("endless")
	programtest.Until(t, "the claim", func() bool { return f.Task("endless").Status == fleet.InProgress })
	fleettest.Must(f.Op.ChangeTask(f.Ctx, "cancel", "endless"))
	cause := <-stopped
	assert.True(t, errors.Is(cause, fleet.ErrClaimLost) && errors.Is(cause, fleet.ErrCancelled), cause)

	refused, err := run("refused")
	assert.ErrorIs(t, err, fleet.ErrTaskFailed)
	assert.Equal(t, "last words", refused.History[0].Output)
	assert.Equal(t, "m", f.Member("a").Cooldowns[0].Model)

	f.OK(agent.Run(f.Ctx, "project", 1, func(context.Context) error { return nil }))
	_, cancel, err := agent.RoleContext(f.Ctx, "a")
	require.NoError(t, err)
	cancel()
	assert.Len(t, f.Instances(), 1)
}

func succeed(context.Context, *heartbeat.Claim) (string, error) { return "", nil }

func TestWhatNeedsTheStoreSaysWhatToPass(t *testing.T) {
	f, db := underASidecar(t)
	_, listing := failover.NewOperator(db).Queues(f.Ctx)
	beating := fleettest.Must(heartbeat.NewWriter(db, []string{"a"})).Beat(f.Ctx)
	working := heartbeat.NewAgent(db, "other").Work(f.Ctx, succeed)
	for _, err := range []error{listing, beating, working} {
		assert.ErrorIs(t, err, fleet.ErrMisconfigured)
		assert.Contains(t, fleet.Hint(err), "--pass-env NEO4J_PASSWORD")
	}
}

func TestAProgramsOwnStoreIsNotTakenForTheSidecars(t *testing.T) {
	theirs, _ := underASidecar(t)
	own := fleettest.New(t, storetest.SQLite(t).Open(t))
	theirs.Add("theirs")
	own.Add("own")
	defer timing.Go(own.Ctx, func(ctx context.Context) {
		own.OK(own.Agent("a").Work(ctx, succeed))
	})()
	fleettest.Must(delegation.Wait(own.Ctx, own.DB, "own"))
	assert.Equal(t, fleet.Pending, theirs.Task("theirs").Status)
}

func TestWorkGoesOnWhenItsSidecarsSocketDies(t *testing.T) {
	f, listener := fleettest.New(t, storetest.SQLite(t).Open(t)), fleettest.Must(socket.ListenPrivately())
	stopSidecar := serveHost(f, listener)
	t.Setenv(socket.Variable, listener.Path)
	f.Add("first", "second")
	defer timing.Go(f.Ctx, func(ctx context.Context) {
		f.OK(f.Agent("a").Work(ctx, func(context.Context, *heartbeat.Claim) (string, error) {
			stopSidecar()
			return "done", nil
		}))
	})()
	fleettest.Must(delegation.Wait(f.Ctx, f.DB, "second"))
	first := f.Task("first")
	assert.Equal(t, []any{fleet.Completed, int64(1), "i"}, []any{first.Status, first.Token, first.Instance})
}

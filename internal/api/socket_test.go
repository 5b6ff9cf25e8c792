package api

import (
	"context"
	"encoding/json"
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
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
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

func TestOnlySoManyCallersWait(t *testing.T) {
	s := openSite(t)
	s.agents.waiting.Add(maxWaiting)
	assert.Equal(t, http.StatusTooManyRequests, s.send("POST agents/a/claim", `{"wait_seconds":60}`).Code)
	assert.Equal(t, http.StatusOK, s.send("POST agents/a/claim", ``).Code, "one that does not wait is still served")
	s.send("POST tasks", `{"description":"text"}`)
	assert.Equal(t, http.StatusOK, s.send("POST agents/a/claim", `{"wait_seconds":60}`).Code, "and so is one that need not")
	assert.EqualValues(t, maxWaiting, s.agents.waiting.Load())
}

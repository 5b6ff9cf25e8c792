package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// ServeSocket answers the agent API on a host's socket until ctx ends, and closes it.
func ServeSocket(ctx context.Context, listener net.Listener, host agentapi.API, log *slog.Logger) error {
	const grace = time.Second // whoever waits for this process is waiting to restart the agent
	return front.Serve(ctx, listener, SocketHandler(ctx, host, log), grace, log)
}

// SocketHandler answers the agent API for host. Long polls end with ctx. The routes are set up at the first request.
func SocketHandler(ctx context.Context, host agentapi.API, log *slog.Logger) http.Handler {
	router := sync.OnceValue(func() http.Handler {
		a := &agentRoutes{API: host, stopping: ctx}
		s := &Server{log: log, mux: http.NewServeMux()}
		s.api = newAPI(s.mux)
		g := group{Server: s, prefix: apiPrefix}
		a.addForAgents(g)
		a.addForTasks(g)
		a.addForRuns(g)
		a.addForSocket(g)
		allowEmptyBodies(s.api.OpenAPI())
		return front.Router(s.mux, "A socket serves only what an agent needs; the monitor's API has the rest.")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { router().ServeHTTP(w, r) })
}

func (a *agentRoutes) addForSocket(g group) {
	route(g, "POST /activity", "reportActivity", "", a.activity)
	g.api.OpenAPI().Paths[apiPrefix+"/activity"].Post.RequestBody.Required = false
	route(g, "GET /sidecar", "getBinding", "",
		func(ctx context.Context, _ *struct{}) (socket.Binding, error) { return a.Binding(ctx) })

	// The rest is for lubdub's own client.
	action(g, "POST /agents/{agent}/await", "awaitTask", "", func(ctx context.Context, in *agentCall[agentapi.Idle]) error {
		ctx, done, busy := a.longPoll(ctx, &in.Body.Limit)
		defer done()
		return cmp.Or(busy, a.Await(ctx, in.Agent, in.Body), a.stopping.Err())
	})
	route(g, "POST /tasks/{id}/state", "getClaimState", "",
		func(ctx context.Context, in *taskCall[agentapi.ClaimStateRequest]) (agentapi.ClaimState, error) {
			ctx, done, _ := a.longPoll(ctx, &in.Body.Wait)
			defer done()
			return a.ClaimState(ctx, in.ID, in.Body)
		})
	route(g, "GET /roles/{primary}", "getRole", "", func(ctx context.Context, in *roleWaitQuery) (fleet.Role, error) {
		wait := agentapi.Seconds(in.Wait)
		ctx, done, _ := a.longPoll(ctx, &wait)
		defer done()
		return a.Role(ctx, in.Primary, agentapi.RoleQuery{Epoch: in.Epoch, Wait: wait.Duration()})
	})
}

type roleWaitQuery struct {
	Primary string  `path:"primary"`
	Epoch   int64   `query:"epoch"`
	Wait    seconds `query:"wait_seconds" maximum:"60"`
}

// activity decodes its own body: a report's arguments are any JSON, which validation would build in memory.
// Broken text is mended, since a label that was cut in the middle of a character must not lose the batch.
func (a *agentRoutes) activity(ctx context.Context, in *struct{ RawBody []byte }) (reply activity.Reply, _ error) {
	if err := input.ShapeOfReports(in.RawBody); err != nil {
		return reply, err
	}
	var batch activity.Batch
	decoder := json.NewDecoder(bytes.NewReader(in.RawBody))
	decoder.DisallowUnknownFields()
	mistake := decoder.Decode(&batch)
	_, mistyped := errors.AsType[*json.UnmarshalTypeError](mistake) // the decoder then leaves that value out, and goes on
	if mistake != nil && !errors.Is(mistake, io.EOF) && (!mistyped || !batch.Mend) {
		return reply, errs.Invalidf("body: %s", describe(mistake))
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return reply, errs.Invalidf("body: expected one value")
	}
	ctx, done, _ := a.longPoll(ctx, (*agentapi.Seconds)(&batch.WaitSeconds)) // reports are taken however many wait
	defer done()
	reply, err := a.Report(ctx, batch)
	if mistyped {
		reply.Mended = describe(mistake)
	}
	return reply, err
}

// describe words a decoder's error without Go's types, and without echoing much of the request.
func describe(err error) string {
	const maxLength = 200
	mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return limits.Cut(strings.TrimPrefix(err.Error(), "json: "), maxLength)
	}
	wanted := map[reflect.Kind]string{
		reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Float64: "a number",
		reflect.Int: "an integer", reflect.Int64: "an integer", reflect.Struct: "an object",
	}
	return strings.TrimPrefix(mismatch.Field+": expected "+wanted[mismatch.Type.Kind()], ": ")
}

// Package agentapi has the HTTP routes that an agent needs. The monitor mounts them for any agent, and a
// sidecar's socket for its own. They use net/http and encoding/json alone, which keeps the sidecar small.
package agentapi

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/wake"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// maxWaiting bounds the long polls, which leaves connections for beats.
const maxWaiting = 2048

// API is what the routes work with.
type API struct {
	DB  *fleet.DB
	Log *slog.Logger
	// Stopping ends when the server does, and long polls with it.
	Stopping context.Context // it outlives every request

	host    socket.Host // nil in the monitor
	waiting atomic.Int64
}

// Route is an operation, with what it takes to document it.
type Route struct {
	Method, Path string // below /api/v1
	ID, Summary  string
	// Request is the struct of a GET's query, or else of the body. Reply is nil for a 204.
	Request, Reply reflect.Type

	handle func(*API, *http.Request) (any, error)
}

// none is a request without values.
type none struct{}

// AgentRoutes lists what an agent does for itself.
func AgentRoutes() []Route {
	const get, post = http.MethodGet, http.MethodPost
	return []Route{
		action(post, "/agents/{agent}/beat", "beatAgent", "Write a functional heartbeat", (*API).beat),
		route(post, "/agents/{agent}/claim", "claimTask", "Claim the next task, waiting if asked", (*API).claim),
		action(post, "/tasks/{id}/progress", "reportProgress", "Show that the work goes on", (*API).progress),
		action(post, "/tasks/{id}/watch", "watchClaim", "Check that a claim holds, waiting for its loss if asked", (*API).watch),
		action(post, "/tasks/{id}/complete", "completeTask", "Finish a claimed task", (*API).complete),
		action(post, "/tasks/{id}/fail", "failTask", "Give up a claimed task because of an error", (*API).fail),
		action(post, "/tasks/{id}/hand-back", "handBackTask", "Return a claimed task, using no attempt", (*API).handBack),
		route(get, "/agents/{agent}/model", "pickModel", "Pick the first model of a tier that is not cooling", (*API).pickModel),
		route(get, "/agents/{agent}/inbox", "listInbox", "List unread notifications", (*API).inbox),
		action(post, "/agents/{agent}/inbox/read", "markRead", "Take notifications out of the inbox", (*API).markRead),
	}
}

// TaskRoutes lists how an agent hands work to others.
func TaskRoutes() []Route {
	return []Route{
		route(http.MethodPost, "/tasks", "addTask", "Queue a task", (*API).addTask),
		route(http.MethodPost, "/delegate", "delegateTask", "Route a task and queue it", (*API).delegate),
		route(http.MethodGet, "/tasks/{id}", "getTask", "Get a task, waiting for its end if asked", (*API).task),
	}
}

// handler gets the one name in its route's path, if there is one.
type handler[I, O any] func(a *API, ctx context.Context, name string, request I) (O, error)

// route makes an operation that answers 200 with JSON.
func route[I, O any](method, path, id, summary string, handle handler[I, O]) Route {
	return Route{
		Method: method, Path: path, ID: id, Summary: summary, Request: reflect.TypeFor[I](), Reply: reflect.TypeFor[O](),
		handle: func(a *API, r *http.Request) (any, error) {
			var request I
			if err := decode(r, &request); err != nil {
				return nil, err
			}
			return handle(a, r.Context(), r.PathValue("agent")+r.PathValue("id"), request)
		},
	}
}

// action makes an operation that answers 204.
func action[I any](method, path, id, summary string, handle func(*API, context.Context, string, I) error) Route {
	made := route(method, path, id, summary, func(a *API, ctx context.Context, name string, request I) (none, error) {
		return none{}, handle(a, ctx, name, request)
	})
	made.Reply = nil
	return made
}

// Handler answers a route.
func (a *API) Handler(route Route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch reply, err := route.handle(a, r); {
		case err != nil:
			apierror.Explain(err, a.Log).Write(w)
		case route.Reply == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			w.Header().Set("Content-Type", "application/json")
			encoder := json.NewEncoder(w)
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(reply) // fails only if the caller has gone
		}
	}
}

// untilStopping returns a context that also ends when the server does.
func (a *API) untilStopping(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	forget := context.AfterFunc(a.Stopping, cancel)
	return ctx, func() {
		forget()
		cancel()
	}
}

// waitInLine returns the gate for one caller's waits, which end when it has gone or the server stops.
// Only a caller that comes to the gate counts as waiting. leave says if it was turned away.
func (a *API) waitInLine(ctx context.Context) (gate wake.Gate, leave func() (busy error)) {
	ctx, cancel := a.untilStopping(ctx)
	var counted int64
	var busy error
	gate = func() context.Context {
		if counted > 0 {
			return ctx
		}
		counted = 1
		if a.waiting.Add(counted) > maxWaiting {
			busy = apierror.New(http.StatusTooManyRequests, "busy",
				"%d callers are waiting already\nTry again shortly, or run another monitor.", maxWaiting)
			cancel()
		}
		return ctx
	}
	return gate, func() error {
		cancel()
		a.waiting.Add(-counted)
		return busy
	}
}

// longPoll calls try until it is done, the time is up, the caller has gone or the server stops.
func (a *API) longPoll(ctx context.Context, patience time.Duration, try func() (done bool)) (busy error) {
	gate, leave := a.waitInLine(ctx)
	defer func() { busy = leave() }()
	giveUp := time.Now().Add(patience)
	for !try() {
		left := time.Until(giveUp)
		if left <= 0 || !timing.Sleep(gate(), min(left, random.Around(timing.Interval))) {
			break
		}
	}
	return nil
}

// Waiting counts the long polls.
func (a *API) Waiting() int { return int(a.waiting.Load()) }

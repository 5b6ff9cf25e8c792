package agentapi

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/api/front"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// Serve answers on a socket until ctx ends, and closes it.
func Serve(ctx context.Context, listener net.Listener, db *fleet.DB, host socket.Host, log *slog.Logger) error {
	const grace = time.Second // whoever waits for this process is waiting to restart the agent
	return front.Serve(ctx, listener, SocketHandler(ctx, db, host, log), grace, log)
}

// SocketHandler answers the agents' routes for host alone, and takes its activity. Long polls end with ctx.
func SocketHandler(ctx context.Context, db *fleet.DB, host socket.Host, log *slog.Logger) http.Handler {
	api := &API{DB: db, Log: log, Stopping: ctx, host: host}
	own := []Route{
		route(http.MethodPost, "/activity", "", "", (*API).activity),
		route(http.MethodGet, "/sidecar", "", "", (*API).binding),
	}
	mux := http.NewServeMux()
	for _, routes := range [][]Route{own, AgentRoutes(), TaskRoutes()} {
		for _, route := range routes {
			mux.Handle(route.Method+" "+socket.Prefix+route.Path, api.Handler(route))
		}
	}
	return front.Router(mux, "A socket serves only what an agent needs; the monitor's API has the rest.")
}

func (a *API) activity(ctx context.Context, _ string, batch activity.Batch) (activity.Reply, error) {
	ctx, cancel := a.untilStopping(ctx)
	defer cancel()
	return a.host.Report(ctx, batch)
}

func (a *API) binding(context.Context, string, none) (socket.Binding, error) {
	return a.host.Binding(), nil
}

// checkServed refuses another's agent, and any instance but the socket's own.
func (a *API) checkServed(agent, instance string) error {
	binding := a.host.Binding()
	if instance != "" && instance != binding.Instance {
		return errs.New(apierror.ErrNotServed, "this socket serves the instance %s, not %.200q", binding.Instance, instance).
			WithHint("Use the socket of that instance, or the monitor's API.")
	}
	return binding.Check(agent)
}

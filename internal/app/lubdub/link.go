package lubdub

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/lubdub-go/lubdub/internal/agentapi"
	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/app/cli"
	"github.com/lubdub-go/lubdub/internal/config/storeenv"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/views"
)

// agentVerb is verb for what an agent needs. It acts through a.agents, and so may never open the store.
func (a *app) agentVerb(use, short, example string, act action) *cobra.Command {
	return a.bareVerb(use, short, example, func(ctx context.Context, args []string) (err error) {
		if a.db, err = storeenv.OpenForAgent(a.store); err != nil && socket.Offered() != "" && !a.store.Named() {
			a.db, err = agentapi.SocketOnly(socket.Offered(), err), nil
		}
		if err != nil {
			return err
		}
		defer a.closeStore()
		a.agents = a.reachAgents()
		return act(ctx, args)
	})
}

// reachAgents prefers the socket of the worker or sidecar that this program runs under. The store takes the calls
// that the socket cannot, if it is at hand.
func (a *app) reachAgents() agentapi.API {
	machine, _ := os.Hostname()
	direct := host.Reach(a.db, cli.Getenv("LUBDUB_INSTANCE"), machine)
	if _, noStore := agentapi.ClientOf(a.db); noStore != nil || socket.Offered() == "" || a.store.Named() {
		return direct
	}
	client := agentapi.NewClient(socket.Offered())
	if storeenv.AtHand() {
		client.Fallback = direct
	}
	return client
}

// readTask gets no running attempt from a socket.
func (a *app) readTask(ctx context.Context, id string) (story views.TaskStory, err error) {
	if _, onSocket := a.agents.(agentapi.Client); !onSocket {
		return a.views().Task(ctx, id)
	}
	story.Task, err = a.agents.Task(ctx, id, 0)
	return story, err
}

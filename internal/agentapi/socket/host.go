package socket

import (
	"context"
	"net/http"
	"slices"

	"github.com/lubdub-go/lubdub/internal/agentapi/apierror"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/human"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// Host is who takes the reports of an instance: its Keeper, or another process's socket.
type Host interface {
	Binding() Binding
	Report(ctx context.Context, batch activity.Batch) (activity.Reply, error)
}

// Binding says whom a socket serves.
type Binding struct {
	Instance string   `json:"instance"`
	Agents   []string `json:"agents"` // sorted
}

// Has reports whether an agent is among them.
func (b Binding) Has(agent string) bool {
	_, found := slices.BinarySearch(b.Agents, agent)
	return found
}

// Check refuses an agent that is not among them.
func (b Binding) Check(agent string) error {
	if b.Has(agent) {
		return nil
	}
	const maxNamed = 10
	return errs.New(apierror.ErrNotServed, "this sidecar does not beat for the agent %.200q", agent).
		WithHint("Add it to the sidecar's agents, which include %s.", human.Join(b.Agents[:min(len(b.Agents), maxNamed)]))
}

// Binding asks whom the socket serves.
func (c *Client) Binding(ctx context.Context) (binding Binding, err error) {
	err = c.Call(ctx, http.MethodGet, "/sidecar", nil, &binding)
	return binding, err
}

// Host returns the socket as the host of one agent, if it serves that agent.
func (c *Client) Host(ctx context.Context, agent string) (Host, error) {
	binding, err := c.Binding(ctx)
	if err == nil {
		err = binding.Check(agent)
	}
	if err != nil {
		return nil, err
	}
	return remote{c, Binding{binding.Instance, []string{agent}}}, nil
}

type remote struct {
	*Client
	binding Binding
}

func (r remote) Binding() Binding { return r.binding }

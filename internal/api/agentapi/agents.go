package agentapi

import (
	"context"

	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// Remote blanks each default that the library would take from this process,
// which is not the agent's: its instance, host, pid and release.
func (a *API) Remote(options ...heartbeat.Option) []heartbeat.Option {
	return append([]heartbeat.Option{
		heartbeat.WithInstance(""), heartbeat.WithProcess("", 0), heartbeat.WithRelease(""), heartbeat.WithLogger(a.Log),
	}, options...)
}

// agent returns the caller's agent, which on a socket belongs to the socket's instance.
func (a *API) agent(name, instance string, options ...heartbeat.Option) (*heartbeat.Agent, error) {
	if a.host != nil {
		if err := a.checkServed(name, instance); err != nil {
			return nil, err
		}
		instance = a.host.Binding().Instance
	}
	return heartbeat.NewAgent(a.DB, name, a.Remote(append(options, heartbeat.WithInstance(instance))...)...), nil
}

func (a *API) beat(ctx context.Context, name string, _ none) error {
	agent, err := a.agent(name, "")
	if err != nil {
		return err
	}
	return agent.Beat(ctx)
}

type modelQuery struct {
	Tier string `json:"tier" doc:"simple, medium, complex or review."`
}

type modelReply struct {
	Model string `json:"model"`
}

func (a *API) pickModel(ctx context.Context, name string, query modelQuery) (reply modelReply, err error) {
	agent, err := a.agent(name, "")
	if err == nil {
		reply.Model, err = agent.PickModel(ctx, query.Tier)
	}
	return reply, err
}

func (a *API) inbox(ctx context.Context, name string, _ none) ([]fleet.Notification, error) {
	agent, err := a.agent(name, "")
	if err != nil {
		return nil, err
	}
	return agent.Inbox(ctx)
}

type readRequest struct {
	IDs []string `json:"ids" maxItems:"1000" nullable:"false"`
}

func (a *API) markRead(ctx context.Context, name string, request readRequest) error {
	agent, err := a.agent(name, "")
	if err != nil {
		return err
	}
	return agent.MarkRead(ctx, request.IDs...)
}

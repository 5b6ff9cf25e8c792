package sidecar

import (
	"context"
	"errors"

	"github.com/lubdub-go/lubdub/internal/host/proxy"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// startProxy returns the child's environment, which leads through a proxy if the sidecar has that flag.
func (i *instance) startProxy(env []string) (_ []string, err error) {
	agents := i.agents()
	if i.upstreams == nil || len(agents) == 0 {
		return env, nil
	}
	i.proxy, err = proxy.Start(proxy.Options{Host: i, Agent: agents[0], Upstreams: i.upstreams, Claim: i.claimFor, Log: i.log})
	if err != nil {
		return nil, err
	}
	return i.proxy.Environ(env), nil
}

// Report is the host's, which opens only after the child has started.
func (i *instance) Report(ctx context.Context, batch activity.Batch) (activity.Reply, error) {
	select {
	case <-i.opened:
	case <-ctx.Done():
		return activity.Reply{}, ctx.Err()
	}
	if i.host == nil {
		return activity.Reply{}, errors.New("the store's settings were refused")
	}
	return i.host.Report(ctx, batch)
}

func (i *instance) claimFor(agent, named string) (task string, token int64) {
	select {
	case <-i.opened:
	default:
		return "", 0 // nothing can have been claimed yet
	}
	if i.host == nil {
		return "", 0
	}
	held := i.host.Held(agent)
	for _, claim := range held {
		if claim.Task == named || named == "" && len(held) == 1 {
			return claim.Task, claim.Token
		}
	}
	return "", 0
}

package heartbeat

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/agentapi/socket"
	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/host/turns"
)

// presence is an instance as an Agent's Work and Turns share it. If each had its own, the idle one would hide the other's hang.
type presence struct {
	agent *Agent // whose claims belong to the instance
	// host is where its turns go. Nothing is started for them until there is one.
	host func() socket.Host

	users     int
	stopTurns func()
	finish    func(workErr error) // nil if another beats for it
}

// presences holds an Agent's instances, by whether another beats for them.
type presences struct {
	mu        sync.Mutex
	byCovered map[bool]*presence
}

// join returns the instance that another beats for if covered, and otherwise one that this process does, until the last leave.
func (a *Agent) join(ctx context.Context, covered bool) (_ *presence, leave func(workErr error), err error) {
	all := &a.presences
	all.mu.Lock()
	defer all.mu.Unlock()
	p := all.byCovered[covered]
	if p == nil {
		if p, err = a.newPresence(ctx, covered); err != nil {
			return nil, nil, err
		}
		all.byCovered = map[bool]*presence{covered: p, !covered: all.byCovered[!covered]}
	}
	p.users++
	return p, func(workErr error) {
		all.mu.Lock()
		defer all.mu.Unlock()
		p.users--
		if p.users == 0 {
			delete(all.byCovered, covered)
			p.end(workErr)
		}
	}, nil
}

func (a *Agent) newPresence(ctx context.Context, covered bool) (*presence, error) {
	p := &presence{agent: a}
	if !covered {
		own := a.settings
		own.instance, own.instanceSet = random.ID(), true
		writer, err := newWriter(a.store, []string{a.name}, own)
		if err != nil {
			return nil, err
		}
		p.agent, p.finish = newAgent(a.store, a.name, own), writer.beatForSelf(ctx)
	}

	ctx = context.WithoutCancel(ctx)
	var once sync.Once
	var host socket.Host
	var stop func()
	p.host = func() socket.Host {
		once.Do(func() { host, stop = p.startTurns(ctx, covered) })
		return host
	}
	p.stopTurns = func() {
		// A handler that was left behind may still ask. Its reports then go nowhere.
		once.Do(func() { host, stop = p.newKeeper(), func() {} })
		stop()
	}
	return p, nil
}

func (p *presence) end(workErr error) {
	p.stopTurns()
	if p.finish != nil {
		p.finish(workErr)
	}
}

// startTurns prefers the sidecar, so that an instance's turns are judged together.
func (p *presence) startTurns(ctx context.Context, covered bool) (_ socket.Host, stop func()) {
	if covered {
		if host, hangUp, err := p.agent.sidecar(ctx, true); err == nil {
			return host, hangUp
		}
	}
	keeper := p.newKeeper()
	return keeper, timing.Go(ctx, keeper.Run)
}

func (p *presence) newKeeper() *turns.Keeper {
	return turns.New(p.agent.store, p.agent.instance, []string{p.agent.name}, p.agent.log)
}

var errNoSocket = errors.New(socket.Variable + " is not set")

// sidecar returns the socket in the environment if it serves the agent and, if sameInstance, as the agent's instance.
func (a *Agent) sidecar(ctx context.Context, sameInstance bool) (_ socket.Host, hangUp func(), _ error) {
	path := socket.Offered()
	if path == "" {
		return nil, nil, errNoSocket
	}
	const patience = 10 * time.Second // a sidecar starts its child before it serves it
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client := socket.NewClient(path)
	host, err := client.Host(ctx, a.name)
	if err == nil && sameInstance && host.Binding().Instance != a.instance {
		err = errs.Errorf("the socket serves another instance")
	}
	if err != nil {
		client.Close()
		return nil, nil, err
	}
	return host, client.Close, nil
}

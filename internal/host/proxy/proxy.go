// Package proxy stands between an agent and its model's vendor, and reports the turns that it sees on the wire.
//
// It is an adapter: it makes reports and obeys the replies, and its host judges. It holds no key, and keeps
// only hashes of a conversation. What each failure does:
//
//   - A request or a reply cannot be read: it passes untouched, and its usage is estimated.
//   - The host does not answer: calls go on, and their reports are sent later.
//   - The vendor cannot be reached: the client gets a 502, and tries again as it sees fit.
package proxy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/rules/activity"
)

// Host judges what a Proxy reports.
type Host interface {
	Report(ctx context.Context, batch activity.Batch) (activity.Reply, error)
}

// Options describe the command that a Proxy serves.
type Options struct {
	Host Host
	// Agent makes the calls, unless a request's URL names another.
	Agent     string
	Upstreams *Upstreams
	// Claim returns the claim that an agent's new turn serves, given the task that its request names, if any. It may be nil.
	Claim func(agent, named string) (task string, token int64)
	Log   *slog.Logger
}

// Proxy serves one run of a command.
type Proxy struct {
	Options
	root   string // the URL of the random path
	secret string

	server   *http.Server
	cutAll   context.CancelFunc
	handlers sync.RWMutex // each request holds it for reading

	turns       *table
	reports     *reporter
	stopPolling func()
}

// Start listens on loopback.
func Start(o Options) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, errs.Errorf("the proxy cannot listen on loopback: %w", err)
	}
	p := &Proxy{Options: o, secret: random.ID() + random.ID(), turns: newTable()}
	p.root = "http://" + listener.Addr().String() + pathPrefix + p.secret
	p.reports = &reporter{host: o.Host, turns: p.turns, log: o.Log}
	var serving context.Context
	serving, p.cutAll = context.WithCancel(context.Background())
	p.server = &http.Server{
		Handler: http.HandlerFunc(p.handle), ReadHeaderTimeout: time.Minute, ErrorLog: silentLog,
		BaseContext: func(net.Listener) context.Context { return serving },
	}
	p.stopPolling = timing.Go(context.Background(), p.reports.poll)
	go func() { _ = p.server.Serve(listener) }() // it returns only at Close
	return p, nil
}

// Close cuts the open calls, and ends the open turns. failed says whether the command did. p may be nil.
func (p *Proxy) Close(failed bool) {
	if p == nil {
		return
	}
	_ = p.server.Close()
	p.cutAll()        // the server has let go of WebSockets
	p.handlers.Lock() // a call that is cut still reports its usage
	defer p.handlers.Unlock()
	p.stopPolling()
	p.reports.flush(p.turns.endAll(failed))
}

// Package faultproxy is a loopback TCP proxy that fails on demand, so that tests
// can put an outage, a slow link or a lost reply between a client and a real server.
//
// A proxy is in one mode at a time, and a change applies to open connections too.
// Point a Neo4j driver at it with bolt://, because routing may lead around it.
package faultproxy

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// mode is what the proxy does to traffic. The zero mode passes it on.
type mode struct {
	refuse      bool
	silent      bool
	oneWayDelay time.Duration
	dropReplies bool
	dropReplyTo []byte
}

// Proxy forwards connections to one target. It is safe for concurrent use.
type Proxy struct {
	target     string
	listener   net.Listener
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	roundTrips atomic.Int64
	dropped    atomic.Int64

	mu    sync.Mutex
	mode  mode
	links map[*link]struct{}
}

// Start is [New] for a test: it fails t on an error and closes the proxy when t ends.
func Start(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := New(target)
	if err != nil {
		t.Fatalf("starting a proxy for %s: %v", target, err)
	}
	t.Cleanup(p.Close)
	return p
}

// New starts a proxy for target, a host:port, that passes traffic on.
func New(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{target: target, listener: listener, stop: stop, links: map[*link]struct{}{}}
	p.goroutines.Go(func() { p.accept(ctx) })
	return p, nil
}

// Addr returns the host:port that clients connect to.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends every connection and goroutine.
func (p *Proxy) Close() {
	p.stop()
	_ = p.listener.Close()
	p.goroutines.Wait()
}

// Pass forwards traffic untouched.
func (p *Proxy) Pass() { p.setMode(mode{}) }

// Refuse resets open connections, and new ones as they arrive. The port stays
// bound, so that nothing else can take it.
func (p *Proxy) Refuse() { p.setMode(mode{refuse: true}) }

// Silent accepts connections and keeps them open, but forwards nothing. One that
// has lost bytes stays silent for good, as if a firewall had forgotten it.
func (p *Proxy) Silent() { p.setMode(mode{silent: true}) }

// Delay adds roundTrip of latency, half in each direction, without limiting throughput.
func (p *Proxy) Delay(roundTrip time.Duration) { p.setMode(mode{oneWayDelay: roundTrip / 2}) }

// DropReply forwards each request, swallows the reply and then cuts the connection.
// That includes the handshakes of new connections; [Proxy.DropReplyTo] spares them.
func (p *Proxy) DropReply() { p.setMode(mode{dropReplies: true}) }

// DropReplyTo drops the reply to the next request that contains text, and passes
// everything else, before and after.
func (p *Proxy) DropReplyTo(text string) { p.setMode(mode{dropReplyTo: []byte(text)}) }

// RoundTrips counts the turns in which a client spoke: requests that are sent
// without waiting for a reply count as one.
func (p *Proxy) RoundTrips() int { return int(p.roundTrips.Load()) }

// DroppedReplies counts the replies that DropReply and DropReplyTo have swallowed.
func (p *Proxy) DroppedReplies() int { return int(p.dropped.Load()) }

func (p *Proxy) setMode(m mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = m
	if m.refuse {
		for l := range p.links {
			l.reset()
		}
	}
}

func (p *Proxy) currentMode() mode {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.mode
}

// dropsReplyTo reports whether the reply to the request is to be lost, and uses up a DropReplyTo.
func (p *Proxy) dropsReplyTo(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mode.dropReplyTo != nil && bytes.Contains(request, p.mode.dropReplyTo) {
		p.mode = mode{}
		return true
	}
	return p.mode.dropReplies
}

func (p *Proxy) accept(ctx context.Context) {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.goroutines.Go(func() {
			l := newLink(ctx, p, client.(*net.TCPConn))
			defer l.reset()
			if p.admit(l) {
				defer p.forget(l)
				l.run()
			}
		})
	}
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.mode.refuse {
		p.links[l] = struct{}{}
	}
	return !p.mode.refuse
}

func (p *Proxy) forget(l *link) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

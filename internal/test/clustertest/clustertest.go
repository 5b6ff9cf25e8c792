// Package clustertest puts several loopback members in front of one real Neo4j server.
//
// To a real driver they look like a cluster: each answers routing requests with the members that are up,
// and only the leader takes writes. Everything else, logins included, is the real server's.
// Nothing is replicated, so the members show no lag and lose no write.
package clustertest

import (
	"context"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// NoLeader is the leader during an election.
const NoLeader = -1

// Hook sees each statement before the server does, until its client leaves. It returns an error's code, or "" to pass it on.
type Hook func(ctx context.Context, cypher string) (code string)

// Cluster is a set of members, numbered from 0. The first leads at the start. It is safe for concurrent use.
type Cluster struct {
	target  string
	members []*member
	running sync.WaitGroup

	mu        sync.Mutex
	leader    int
	hook      Hook
	boltMinor byte
	logins    int
}

type member struct {
	address string
	ctx     context.Context // ends when the member dies
	kill    context.CancelFunc
}

// Start starts n members in front of the server at a bolt:// URI. They end with t, which is skipped under -short.
func Start(t testing.TB, uri string, n int) *Cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("elections and expiring tables take seconds")
	}
	c := &Cluster{target: strings.TrimPrefix(uri, "bolt://"), boltMinor: 8}
	t.Cleanup(c.running.Wait)
	for i := range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		ctx, kill := context.WithCancel(context.Background())
		m := &member{listener.Addr().String(), ctx, func() { _ = listener.Close(); kill() }}
		t.Cleanup(m.kill)
		c.members = append(c.members, m)
		c.running.Go(func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				c.running.Go(func() { c.serve(ctx, i, client) })
			}
		})
	}
	return c
}

// URI names a member under a scheme, such as "neo4j".
func (c *Cluster) URI(scheme string, member int) string {
	return scheme + "://" + c.members[member].address
}

// Kill ends a member and its connections. If it led, it stays in the routing tables until another is elected.
func (c *Cluster) Kill(member int) { c.members[member].kill() }

// Elect makes a member the leader, or with NoLeader none.
func (c *Cluster) Elect(member int) { c.locked(func() { c.leader = member }) }

// SetHook replaces the hook; nil is none.
func (c *Cluster) SetHook(hook Hook) { c.locked(func() { c.hook = hook }) }

// SpeakBolt5 has new connections use that minor version of the protocol, as an older server would.
func (c *Cluster) SpeakBolt5(minor byte) { c.locked(func() { c.boltMinor = minor }) }

// Logins counts the logins that clients have tried.
func (c *Cluster) Logins() (n int) {
	c.locked(func() { n = c.logins })
	return n
}

func (c *Cluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

var writes = regexp.MustCompile(`\b(SET|CREATE|MERGE|DELETE)\b`)

// refusal returns the code with which a member refuses a statement, or "".
func (c *Cluster) refusal(ctx context.Context, member int, cypher string) (code string) {
	var hook Hook
	c.locked(func() {
		hook = c.hook
		if member != c.leader && writes.MatchString(cypher) {
			code = "Neo.ClientError.Cluster.NotALeader"
		}
	})
	if code == "" && hook != nil {
		return hook(ctx, cypher)
	}
	return code
}

// roles returns the addresses of the members that are up, and that of the leader.
func (c *Cluster) roles() (up, leader []any) {
	c.locked(func() {
		for i, m := range c.members {
			if m.ctx.Err() == nil {
				up = append(up, m.address)
			}
			if i == c.leader {
				leader = append(leader, m.address)
			}
		}
	})
	return up, leader
}

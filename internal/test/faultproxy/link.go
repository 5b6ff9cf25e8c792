package faultproxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// replySettle is how long a dropped reply must pause to count as complete. Neo4j
// starts to answer before it commits, and rolls back if the connection ends between.
const replySettle = 300 * time.Millisecond

// link is one client's connection and its counterpart to the server.
type link struct {
	proxy  *Proxy
	client *net.TCPConn
	ctx    context.Context
	cancel context.CancelFunc

	awaitingReply atomic.Bool
	silenced      atomic.Bool
	dropping      atomic.Bool
}

// chunk is data on its way.
type chunk struct {
	data []byte
	due  time.Time
}

func newLink(ctx context.Context, p *Proxy, client *net.TCPConn) *link {
	l := &link{proxy: p, client: client}
	l.ctx, l.cancel = context.WithCancel(ctx)
	return l
}

// reset aborts the connection, unless it is closed already.
func (l *link) reset() {
	l.cancel()
	_ = l.client.SetLinger(0)
	_ = l.client.Close()
}

func (l *link) run() {
	conn, err := new(net.Dialer).DialContext(l.ctx, "tcp", l.proxy.target)
	if err != nil {
		if l.isSilent() {
			defer context.AfterFunc(l.ctx, l.reset)()
			_, _ = io.Copy(io.Discard, l.client)
		}
		return
	}
	server := conn.(*net.TCPConn)
	defer server.Close()
	defer l.client.Close()
	defer context.AfterFunc(l.ctx, func() {
		l.reset()
		_ = server.Close()
	})()

	const inFlight = 1024 // chunks; enough that a delay does not throttle
	requests, replies := make(chan chunk, inFlight), make(chan chunk, inFlight)
	var pumps sync.WaitGroup
	pumps.Go(func() { l.readRequests(requests) })
	pumps.Go(func() { l.readReplies(server, replies) })
	pumps.Go(func() {
		l.deliver(requests, server, func() {})
		_ = server.CloseWrite()
	})
	pumps.Go(func() {
		l.deliver(replies, l.client, func() { l.awaitingReply.Store(false) })
		if !l.isSilent() {
			_ = l.client.CloseWrite()
		}
	})
	pumps.Wait()
}

func (l *link) readRequests(requests chan<- chunk) {
	defer close(requests)
	const overlap = 1024 // bytes kept, so that text is found even across two reads
	var recent []byte
	buffer := make([]byte, 32<<10)
	for {
		n, err := l.client.Read(buffer)
		if err != nil {
			if !errors.Is(err, io.EOF) {
				l.cancel()
			}
			return
		}
		if l.isSilent() {
			continue
		}
		if !l.awaitingReply.Swap(true) {
			l.proxy.roundTrips.Add(1)
			recent = recent[:0]
		}
		recent = append(recent[max(0, len(recent)-overlap):], buffer[:n]...)
		if l.proxy.dropsReplyTo(recent) {
			l.dropping.Store(true)
		}
		requests <- l.newChunk(buffer[:n])
	}
}

func (l *link) readReplies(server net.Conn, replies chan<- chunk) {
	defer close(replies)
	buffer := make([]byte, 32<<10)
	for {
		n, err := server.Read(buffer)
		switch {
		case err != nil:
			return
		case l.isSilent():
		case l.dropping.Load():
			for err == nil {
				_ = server.SetReadDeadline(time.Now().Add(replySettle))
				_, err = server.Read(buffer)
			}
			l.proxy.dropped.Add(1)
			l.reset()
			return
		default:
			replies <- l.newChunk(buffer[:n])
		}
	}
}

// isSilent reports whether the traffic at hand is to be lost, and if so remembers it.
func (l *link) isSilent() bool {
	if l.proxy.currentMode().silent {
		l.silenced.Store(true)
	}
	return l.silenced.Load()
}

func (l *link) newChunk(data []byte) chunk {
	return chunk{data: bytes.Clone(data), due: time.Now().Add(l.proxy.currentMode().oneWayDelay)}
}

// deliver writes each chunk when it is due. After a failure it still drains the
// channel, so that the reader never blocks.
func (l *link) deliver(chunks <-chan chunk, to net.Conn, beforeWrite func()) {
	for c := range chunks {
		if wait := time.Until(c.due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-l.ctx.Done():
				continue
			}
		}
		beforeWrite()
		if _, err := to.Write(c.data); err != nil {
			l.cancel()
		}
	}
}

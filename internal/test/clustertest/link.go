package clustertest

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
)

// link is one client's connection through a member. It swaps messages and adds none,
// so the real server keeps the state of the conversation.
type link struct {
	*Cluster
	member         int
	client, server net.Conn
	failWith       atomic.Pointer[string] // the code for the server's next failure
}

func (c *Cluster) serve(ctx context.Context, member int, client net.Conn) {
	defer func() { _ = client.Close() }()
	server, err := (&net.Dialer{}).DialContext(ctx, "tcp", c.target)
	if err != nil {
		return
	}
	ctx, hangUp := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _, _ = client.Close(), server.Close() })
	var pumps sync.WaitGroup
	defer pumps.Wait()
	defer hangUp()

	l := &link{Cluster: c, member: member, client: client, server: server}
	if l.shakeHands() != nil {
		return
	}
	// Requests are read ahead, so that a hook learns when its client has left.
	requests := make(chan []byte, 64)
	pumps.Go(func() {
		defer close(requests)
		defer hangUp()
		eachMessage(client, func(message []byte) { requests <- message })
	})
	pumps.Go(func() {
		defer hangUp()
		eachMessage(server, func(message []byte) { writeMessage(client, l.reply(message)) })
	})
	for message := range requests {
		writeMessage(server, l.request(ctx, message))
	}
}

// shakeHands offers the server one version, in place of the client's four.
func (l *link) shakeHands() error {
	const magic, offers = 4, 16
	hello := make([]byte, magic+offers)
	if _, err := io.ReadFull(l.client, hello); err != nil {
		return err
	}
	clear(hello[magic:])
	l.locked(func() { hello[magic+2], hello[magic+3] = l.boltMinor, 5 })
	if _, err := l.server.Write(hello); err != nil {
		return err
	}
	_, err := io.CopyN(l.client, l.server, 4)
	return err
}

func (l *link) request(ctx context.Context, message []byte) []byte {
	if message[1] == logon {
		l.locked(func() { l.logins++ })
	}
	if message[1] != run {
		return message
	}
	cypher := firstText(message)
	if code := l.refusal(ctx, l.member, cypher); code != "" {
		l.failWith.Store(&code)
		return pack(run, "no statement", object{}, object{})
	}
	const procedure = "CALL dbms.routing.getRoutingTable({}, $database) YIELD servers"
	if rest, ok := strings.CutPrefix(cypher, procedure); ok {
		return pack(run, "WITH $servers AS servers"+rest, object{"servers": l.servers()}, object{})
	}
	return message
}

func (l *link) reply(message []byte) []byte {
	switch {
	case message[1] == failure && l.failWith.Load() != nil:
		code := *l.failWith.Swap(nil)
		return pack(failure, object{"neo4j_code": code, "message": "a member refuses", "gql_status": "50N42", "description": ""})
	case message[1] == success && bytes.HasPrefix(message[2:], []byte("\xa1\x82rt")):
		const ttl = 2 // seconds, so that tests see tables expire
		return pack(success, object{"rt": object{"ttl": ttl, "db": "neo4j", "servers": l.servers()}})
	}
	return message
}

func (l *link) servers() []any {
	up, leader := l.roles()
	return []any{
		object{"role": "ROUTE", "addresses": up},
		object{"role": "READ", "addresses": up},
		object{"role": "WRITE", "addresses": leader},
	}
}

// eachMessage joins chunks into messages, until the connection ends.
func eachMessage(conn net.Conn, handle func(message []byte)) {
	reader := bufio.NewReader(conn)
	var message bytes.Buffer
	for {
		var size [2]byte
		if _, err := io.ReadFull(reader, size[:]); err != nil {
			return
		}
		n, err := io.CopyN(&message, reader, int64(size[0])<<8|int64(size[1]))
		if err != nil {
			return
		}
		if n == 0 && message.Len() > 0 {
			handle(bytes.Clone(message.Bytes()))
			message.Reset()
		}
	}
}

package faultproxy_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/lubdub-go/lubdub/internal/test/faultproxy"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// proxiedEcho starts a server that sends back what it gets, and returns what that has heard.
func proxiedEcho(t *testing.T) (*faultproxy.Proxy, *programtest.Buffer) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	echo := &programtest.Buffer{}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.MultiWriter(echo, conn), conn)
			}()
		}
	}()
	return faultproxy.Start(t, listener.Addr().String()), echo
}

func dial(t *testing.T, p *faultproxy.Proxy) net.Conn {
	conn, err := net.Dial("tcp", p.Addr())
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
	return conn
}

// exchange sends text and waits for its echo.
func exchange(conn net.Conn, text string) error {
	if _, err := io.WriteString(conn, text); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, len(text)))
	return err
}

func assertCut(t *testing.T, err error) {
	t.Helper()
	assert.Error(t, err)
	assert.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func assertSilent(t *testing.T, conn net.Conn) {
	t.Helper()
	require.NoError(t, conn.SetDeadline(time.Now().Add(200*time.Millisecond)))
	assert.ErrorIs(t, exchange(conn, "lost"), os.ErrDeadlineExceeded)
}

func TestPassKeepsALargeStreamIntactToItsEnd(t *testing.T) {
	p, _ := proxiedEcho(t)
	conn := dial(t, p)
	sent := bytes.Repeat([]byte("0123456789a"), 200_000)
	go func() {
		_, _ = conn.Write(sent)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()

	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
}

func TestRoundTripsCountsTurns(t *testing.T) {
	p, _ := proxiedEcho(t)
	first, second := dial(t, p), dial(t, p)
	for _, conn := range []net.Conn{first, first, second} {
		require.NoError(t, exchange(conn, "ping"))
	}
	assert.Equal(t, 3, p.RoundTrips())
}

func TestRefuseCutsOldAndNewConnections(t *testing.T) {
	p, echo := proxiedEcho(t)
	old := dial(t, p)
	require.NoError(t, exchange(old, "before "))

	p.Refuse()
	assertCut(t, exchange(old, "lost"))
	fresh, err := net.Dial("tcp", p.Addr())
	if err == nil { // the reset may arrive while dialing
		defer fresh.Close()
		err = exchange(fresh, "lost")
	}
	assertCut(t, err)

	p.Pass()
	require.NoError(t, exchange(dial(t, p), "after"))
	assert.Equal(t, "before after", echo.String())
}

func TestSilentKeepsConnectionsOpenAndForwardsNothing(t *testing.T) {
	p, echo := proxiedEcho(t)
	old, idle := dial(t, p), dial(t, p)
	require.NoError(t, exchange(old, "before "))

	p.Silent()
	assertSilent(t, old)
	assertSilent(t, dial(t, p))

	p.Pass()
	assertSilent(t, old)
	require.NoError(t, exchange(idle, "after"))
	assert.Equal(t, "before after", echo.String())
}

func TestDelayIsPaidOnceByPipelinedRequests(t *testing.T) {
	p, _ := proxiedEcho(t)
	conn := dial(t, p)
	const delay = 500 * time.Millisecond
	p.Delay(delay)

	// Delaying each of these 128 or more reads in turn would outlast the connection's deadline.
	started := time.Now()
	require.NoError(t, exchange(conn, strings.Repeat("x", 4<<20)))
	assert.GreaterOrEqual(t, time.Since(started), delay)
}

func TestDropReplyDeliversTheRequest(t *testing.T) {
	p, echo := proxiedEcho(t)
	p.DropReply()

	assertCut(t, exchange(dial(t, p), "one "))
	assertCut(t, exchange(dial(t, p), "two"))
	assert.Equal(t, "one two", echo.String())
	assert.Equal(t, 2, p.DroppedReplies())
}

func TestDropReplyToLosesOneChosenReply(t *testing.T) {
	p, echo := proxiedEcho(t)
	p.DropReplyTo("write")
	conn := dial(t, p)

	require.NoError(t, exchange(conn, "read "))
	assertCut(t, exchange(conn, "write "))
	require.NoError(t, exchange(dial(t, p), "write"))
	assert.Equal(t, "read write write", echo.String())
	assert.Equal(t, 1, p.DroppedReplies())
}

func TestNeo4jCommitsAWriteWhoseReplyIsDropped(t *testing.T) {
	server := neo4jtest.Open(t)
	p := faultproxy.Start(t, strings.TrimPrefix(server.URI, "bolt://"))
	driver, err := neo4j.NewDriverWithContext("bolt://"+p.Addr(), neo4j.BasicAuth(server.User, server.Password, ""))
	require.NoError(t, err)
	defer driver.Close(t.Context())
	session := driver.NewSession(t.Context(), neo4j.SessionConfig{})
	defer session.Close(t.Context())

	p.DropReplyTo("CREATE")
	_, err = session.Run(t.Context(), "CREATE (:Probe)", nil)

	require.Error(t, err)
	assert.Eventually(t, func() bool { return len(server.Query(t, "MATCH (n:Probe) RETURN n", nil)) == 1 },
		30*time.Second, 20*time.Millisecond)
}

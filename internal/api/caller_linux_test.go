package api

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

func TestWithNoTokenOnlyItsOwnUserIsServed(t *testing.T) {
	server := fleettest.Must(New(fleettest.Stopped(t).DB, Options{}))
	listener := fleettest.Must(server.Listen("0"))
	defer timing.Go(t.Context(), func(ctx context.Context) { assert.NoError(t, server.Serve(ctx, listener)) })()
	require.NotContains(t, server.Link(listener), "token", "Linux says who is calling")

	// A socket belongs to whoever its thread acted for when it was made.
	statusAs := func(user int, path string) int {
		dial := func(_ context.Context, network, address string) (net.Conn, error) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			before, _ := unix.SetfsuidRetUid(user)
			defer unix.Setfsuid(before) //nolint:errcheck // it has none
			return net.Dial(network, address)
		}
		client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
		reply, err := client.Get(server.Link(listener) + path)
		require.NoError(t, err)
		defer reply.Body.Close()
		return reply.StatusCode
	}
	assert.Equal(t, http.StatusOK, statusAs(os.Geteuid(), "/api/v1/policy"))
	if os.Geteuid() != 0 {
		t.Skip("only root can act as another user")
	}
	const nobody = 65534
	assert.Equal(t, http.StatusForbidden, statusAs(nobody, "/api/v1/policy"))
	assert.Equal(t, http.StatusForbidden, statusAs(nobody, "/api/debug/agent/timeout/p"))
	assert.Equal(t, http.StatusOK, statusAs(nobody, "/metrics"))
	assert.Equal(t, statusAs(0, "/healthz"), statusAs(nobody, "/healthz"))
}

func TestACallerThatHasHungUpIsNotTakenForRoot(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Skip("no IPv6 here")
		}
		defer listener.Close()
		conn := fleettest.Must(net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr)))
		from, to := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
		assert.Equal(t, os.Geteuid(), fleettest.Must(userOf(from, to)))
		require.NoError(t, conn.Close())
		_, err = userOf(from, to)
		assert.Error(t, err)
		_, err = userOf(to, netip.AddrPortFrom(to.Addr(), 1))
		assert.Error(t, err, "a listener is no caller")
	}
}

func TestAMadeTokenStandsForItsOwnUser(t *testing.T) {
	server := fleettest.Must(New(fleettest.Stopped(t).DB, Options{}))
	server.gate.madeToken = "made"
	status := func(path, token string) int {
		request, reply := httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		server.ServeHTTP(reply, request)
		return reply.Code
	}
	assert.Equal(t, http.StatusUnauthorized, status("/api/v1/policy", ""))
	assert.Equal(t, http.StatusOK, status("/api/v1/policy", "made"))
	assert.Equal(t, http.StatusOK, status("/metrics", ""))
}

package front

import (
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestConnectionsPastTheLimitAreClosed(t *testing.T) {
	track := limitConnections(1)
	admitted := func() (net.Conn, bool) {
		conn, _ := net.Pipe()
		track(conn, http.StateNew)
		return conn, conn.SetDeadline(time.Time{}) == nil
	}
	first, ok := admitted()
	assert.True(t, ok)
	second, ok := admitted()
	assert.False(t, ok)
	track(first, http.StateClosed)
	track(second, http.StateClosed)
	_, ok = admitted()
	assert.True(t, ok)
}

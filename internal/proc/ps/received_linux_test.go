package ps

import (
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReceivedCountsTheBytesOfAProcesssConnections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	client, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer func() { _ = client.Close() }()
	server, err := listener.Accept()
	require.NoError(t, err)
	defer func() { _ = server.Close() }()
	_, err = server.Write(make([]byte, 1234))
	require.NoError(t, err)
	_, err = io.ReadFull(client, make([]byte, 1234))
	require.NoError(t, err)

	own, err := Received([]Process{{PID: os.Getpid()}})
	require.NoError(t, err)
	nobodys, err := Received(nil)
	require.NoError(t, err)
	assert.Equal(t, []int64{1234, 0}, []int64{own, nobodys})
}

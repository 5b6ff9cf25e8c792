package api

import (
	"net"
	"net/http"
	"net/netip"
	"os"
)

// isOwnUser reports whether a request comes from a process of this user's, or of root's.
func isOwnUser(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok {
		return true // it came by no network
	}
	remote, _ := netip.ParseAddrPort(r.RemoteAddr)
	user, err := userOf(remote, local.AddrPort())
	return err == nil && (user == 0 || user == os.Geteuid())
}

// canTellCallers tries isOwnUser's question on a connection of this process's own. Sandboxes and other systems have no answer.
func canTellCallers(listener net.Listener) bool {
	conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return false
	}
	defer conn.Close()
	user, err := userOf(conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort())
	return err == nil && user == os.Geteuid()
}

//go:build !race

package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
)

// worstBodies are invalid, within the limit, and as costly to decode as they can be made.
func worstBodies(list string) map[string]string {
	filled := func(head, item, tail string) string {
		return head + strings.Repeat(item, (input.MaxBody-100)/len(item)) + tail
	}
	var keys strings.Builder
	for i := range 9_999 {
		fmt.Fprintf(&keys, `"%0800d":0,`, i)
	}
	square := strings.Repeat("["+strings.Repeat("{},", 220)+"{}],", 220)
	return map[string]string{
		"a long list":    filled(`{"`+list+`":[`, "0,", "0]}"),
		"many objects":   filled(`{"`+list+`":[`, "{},", "{}]}"),
		"just too few":   `{"` + list + `":[` + square + `[]]}`,
		"deep":           filled(`{"`+list+`":`, "[", ""),
		"many long keys": "{" + keys.String() + `"x":0}`,
		"one long key":   filled(`{"`, "<", `":0}`),
		"a long number":  filled(`{"token":1,"timeout_seconds":`, "9", "}"),
		"broken text":    filled(`{"`+list+`":["`, "\xff", `",0]}`),
		"a long item":    filled(`{"`+list+`":["`, "x", `",0]}`),
	}
}

// allocated returns how many MiB a request takes in all, which bounds both its peak and its time.
func allocated(handler http.Handler, line, body string) (*httptest.ResponseRecorder, uint64) {
	request, response := newRequest(line, body), httptest.NewRecorder()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	handler.ServeHTTP(response, request)
	runtime.ReadMemStats(&after)
	return response, (after.TotalAlloc - before.TotalAlloc) >> 20
}

// The race detector changes what is allocated, so scripts/test.sh runs this without it.
func TestRefusalsAreCheapOnEveryRoute(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends 8 MiB to each route many times")
	}
	s := openSite(t)
	s.setScene()
	socket := SocketHandler(t.Context(), fleettest.Must(host.New(s.db, host.Options{Agents: []string{"x"}, Log: s.log})), s.log)
	try := func(handler http.Handler, line, name, body string) {
		response, cost := allocated(handler, line, body)
		assert.Equal(t, http.StatusBadRequest, response.Code, "%s: %s", line, name)
		assert.Less(t, response.Body.Len(), 2000, "%s: %s", line, name)
		assert.Less(t, cost, uint64(128), "%s: %s", line, name)
	}
	bodies := worstBodies("agents")
	for _, line := range s.bodyRoutes() {
		try(s, line, "a long list", bodies["a long list"])
	}
	// One route for each way of decoding.
	for name, body := range bodies {
		try(s, "POST instances/x/beat", name, body)
	}
	for name, body := range worstBodies("reports") {
		try(socket, "POST activity", name, body)
	}
	for name, body := range worstBodies("ids") {
		try(socket, "POST agents/x/inbox/read", name, body)
	}
	const size = input.MaxBody - 100
	for name, body := range map[string]string{
		"a YAML list":  strings.Repeat("- 0\n", size/4),
		"just too few": "agents: [" + strings.Repeat("0,", 119_000) + "0]",
		"YAML keys":    "agents:\n" + strings.Repeat(" ?\n", size/3),
		"nested lists": strings.Repeat("- ", size/2),
		"documents":    strings.Repeat("---\n", size/4) + "0",
		"comments":     strings.Repeat("#\n\n", size/3) + "0",
	} {
		try(s, "PUT policy", name, body)
	}
}

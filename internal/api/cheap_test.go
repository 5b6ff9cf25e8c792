//go:build !race

package api

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/urlstore"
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

// worstStoreCalls are the same in CBOR, in which a value takes one byte.
func worstStoreCalls() map[string]map[string]string {
	list := func(n int, item string) string {
		return string(binary.BigEndian.AppendUint32([]byte{0x9a}, uint32(n))) + strings.Repeat(item, n)
	}
	object := func(key, value string) string { return string([]byte{0xa1, 0x60 + byte(len(key))}) + key + value }
	const emptyText, emptyList, emptyObject = "\x60", "\x80", "\xa0"
	changes := func(n int, change string) string { return object("Changes", list(n, change)) }
	return map[string]map[string]string{
		"load": {
			"conditions":   list(15, object("Where", list(130_000, emptyObject))),
			"values":       list(1, object("Where", list(15, object("Value", list(130_000, emptyText))))),
			"a false size": "\x9a\xff\xff\xff\xff",
		},
		"commit": {
			"stamps":       changes(120, object("Stamp", list(130_000, emptyText))),
			"lists":        changes(120, object("Set", object("a", list(130_000, emptyText)))),
			"just too few": changes(130_000, object("Set", object("a", object("b", emptyText)))),
			"deep":         strings.Repeat("\x81", 16<<20-1) + emptyList,
		},
		"take": {"objects": object("Set", object("a", list(15, list(130_000, emptyObject))))},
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
	for call, bodies := range worstStoreCalls() {
		for name, body := range bodies {
			try(s, "POST "+urlstore.Prefix+call, name, body)
		}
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

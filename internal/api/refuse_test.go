package api

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api/input"
	"github.com/lubdub-go/lubdub/internal/base/limits"
	"github.com/lubdub-go/lubdub/internal/host"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/memdriver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/failover"
)

// setScene has agent x, of instance x, hold task x with token 1.
func (s site) setScene() {
	s.ok("POST instances/x/beat", `{"agents":["x"]}`)
	s.ok("POST tasks", `{"description":"x","id":"x"}`)
	require.Equal(s.t, 1.0, dig(s.object("POST agents/x/claim", `{"instance":"x"}`), "task", "token"))
}

// everything returns all that the store holds.
func (s site) everything() [][]driver.Record {
	var selects []driver.Select
	for _, kind := range driver.Kinds() {
		selects = append(selects, driver.Select{Kind: kind})
	}
	snapshot, err := storeio.Backend(s.db).Load(s.t.Context(), selects...)
	require.NoError(s.t, err)
	return snapshot.Records
}

// bodyRoutes lists the routes that take a body, with x for each name.
func (s site) bodyRoutes() (lines []string) {
	for _, operation := range operationsOf(s.api.OpenAPI()) {
		if operation.RequestBody != nil {
			path := strings.Replace(operation.Path, "{action}", "cancel", 1)
			lines = append(lines, operation.Method+" "+regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "x"))
		}
	}
	slices.Sort(lines)
	return lines
}

func TestBadRequestsGetAClearRefusalAndChangeNothing(t *testing.T) {
	s := openSite(t)
	s.setScene()
	before := s.everything()
	name, text := strings.Repeat("n", limits.MaxName+1), strings.Repeat("t", limits.MaxText+1)
	statuses := map[string]int{"invalid": 400, "not_found": 404, "method_not_allowed": 405, "claim_lost": 409, "too_large": 413}
	for _, c := range []struct{ line, body, code, mentions string }{
		{"POST tasks", ``, "invalid", "body is required"},
		{"POST tasks", `{"description":"x","prio":"high"}`, "invalid", "body.prio"},
		{"POST tasks", `{"description":"x","priority":"urgent"}`, "invalid", "not a priority"},
		{"POST tasks", `{"description":"x","timeout_seconds":-1}`, "invalid", "timeout_seconds"},
		{"POST tasks", `{"description":"x","timeout_seconds":1e300}`, "invalid", "timeout_seconds"},
		{"POST tasks", `{"description":"x","id":"` + name + `"}`, "invalid", "the limit is 200"},
		{"POST tasks", `{"description":"` + text + `"}`, "invalid", "the limit is"},
		{"POST tasks", strings.Repeat(" ", input.MaxBody+1), "too_large", "8 MiB"},
		{"POST tasks/x/complete", `{"result":"r"}`, "invalid", "token"},
		{"POST tasks/x/complete", `{"token":1.5}`, "invalid", "token"},
		{"POST tasks/x/complete", `{"token":1,"result":"` + text + `"}`, "invalid", "the limit is"},
		{"POST tasks/x/complete", `{"token":2}`, "claim_lost", "not with token 2"},
		{"POST tasks/x/fail", `{"token":1,"reason":"tired"}`, "invalid", "rate_limit"},
		{"POST tasks/ghost/progress", `{"token":1}`, "not_found", "no task"},
		{"POST tasks/ghost/cancel", ``, "not_found", "no task"},
		{"POST bulk/cancel", ``, "invalid", "no filter"},
		{"POST bulk/cancel", `{"status":" "}`, "invalid", "is empty"},
		{"POST bulk/delete", `{"all":true}`, "invalid", "action"},
		{"POST agents/" + name + "/beat", ``, "invalid", "the limit is 200"},
		{"POST agents/a%00b/claim", ``, "invalid", "invisible"},
		{"POST agents/new/claim", `{"wait_seconds":61}`, "invalid", "60"},
		{"POST agents//beat", ``, "not_found", "no such route"},
		{"POST agents/x/cooldowns", `{"reason":"tired"}`, "invalid", "rate_limit"},
		{"POST agents/ghost/cooldowns", `{"reason":"rate_limit"}`, "not_found", "no agent"},
		{"DELETE agents/ghost/cooldowns", ``, "not_found", "no agent"},
		{"PUT agents/ghost/mode", `{"mode":"paused"}`, "not_found", "no agent"},
		{"PUT agents/x/mode", `{"mode":"asleep"}`, "invalid", "not a mode"},
		{"PUT agents/ghost/timeout", `{"timeout_seconds":5}`, "not_found", "no agent"},
		{"PUT agents/x/timeout", `{"timeout_seconds":null}`, "invalid", "timeout_seconds"},
		{"POST roles/ghost/switch", ``, "not_found", "no agent"},
		{"POST roles/x/switch", `{"to":"ghost"}`, "not_found", "no agent"},
		{"POST instances/new/beat", `{"agents":[]}`, "invalid", "agents"},
		{"POST instances/new/beat", `{"agents":["ok","` + name + `"]}`, "invalid", "the limit is 200"},
		{"POST instances/ghost/exit", ``, "not_found", "no instance"},
		{"PUT policy", ``, "invalid", "body is required"},
		{"PUT policy", `policy: {beat: 3}`, "invalid", "beat"},
		{"POST /api/debug/agent/start/p/x?loop=one", ``, "invalid", "loop"},
		{"POST /api/debug/agent/start/" + name + "/x", ``, "invalid", "the limit is 200"},
		{"POST /api/debug/agent/complete/p/x?status=maybe", ``, "invalid", "completed"},
		{"GET status?require_moniter=true", ``, "invalid", "require_moniter"},
		{"GET status?agents=x&agents=ghost", ``, "invalid", "repeated"},
		{"GET status?agents=x;ghost", ``, "invalid", "query"},
		{"GET status?agents=,", ``, "invalid", "empty"},
		{"GET status?tier=all", ``, "invalid", "not a tier"},
		{"GET status?infra_threshold_seconds=NaN", ``, "invalid", "infra_threshold_seconds"},
		{"GET tasks?limit=1001", ``, "invalid", "1000"},
		{"GET tasks/x?wait_seconds=61", ``, "invalid", "60"},
		{"GET events?limit=0", ``, "invalid", "limit"},
		{"GET /docs", ``, "not_found", documentPath},
		{"DELETE tasks/x", ``, "method_not_allowed", "GET"},
	} {
		t.Run(limits.Cut(c.line, 50), func(t *testing.T) {
			message := refused(t, s.send(c.line, c.body), statuses[c.code], c.code)
			assert.Contains(t, message, c.mentions)
			assert.Less(t, len(message), 1000)
		})
	}
	for _, line := range s.bodyRoutes() {
		for _, body := range []string{`{"token":1`, `[1]`, `{} {}`, `{"unknown":1}`} {
			refused(t, s.send(line, body), http.StatusBadRequest, "invalid")
		}
	}
	assert.Equal(t, before, s.everything())
}

func TestABodyIsJSONWhateverItIsCalled(t *testing.T) {
	response := openSite(t).send("POST tasks", `{"description":"x"}`, "Content-Type", "application/x-www-form-urlencoded",
		"Accept", "text/html")
	assert.Equal(t, http.StatusOK, response.Code)
	assert.Equal(t, jsonType, response.Header().Get("Content-Type"))
	assert.NotContains(t, response.Body.String(), "$schema")
}

// FuzzBodies sends a body to every route that takes one. None may fail on its own account, or refuse and still write.
func FuzzBodies(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `{}`, "\xff{", strings.Repeat("[", 20_000),
		`{"token":1,"step":"s","checkpoint":"\u0000\ud800","expect_seconds":1e-300}`,
		`{"token":1,"reason":"rate_limit","model":"m","retry_after_seconds":3e8}`,
		`{"token":1e30}`, `{"token":1,"TOKEN":"2"}`,
		`{"description":"@x do it","id":"..","priority":" HIGH ","timeout_seconds":0.5}`,
		`{"claim_id":"c","instance":"y","tier":"simple","wait_seconds":60}`,
		`{"agents":["a",null],"pid":9223372036854775807}`, `{"ids":["","x"]}`,
		`{"mode":"retired"}`, `{"subject":"*","for_seconds":1}`, `{"agent":"x","loop":-1}`, `{"all":true,"limit":1}`,
		"agents: &a\n  x: {standby: *a}",
	} {
		f.Add([]byte(seed))
	}
	s := openSite(f)
	s.stop() // so that no claim waits
	f.Fuzz(func(t *testing.T, body []byte) {
		s.t = t
		for _, line := range s.bodyRoutes() {
			s.db = storeio.Wrap(memdriver.New()) // cheaper than a new server
			s.agents.API = host.NewVerbs(s.db, "", "")
			s.operator = failover.NewOperator(s.db)
			s.setScene()
			before := s.everything()
			response := s.send(line, string(body))
			require.Less(t, response.Code, 500, "%s: %s", line, response.Body)
			require.True(t, response.Code == http.StatusNoContent || json.Valid(response.Body.Bytes()), line)
			if response.Code >= 400 {
				require.Contains(t, response.Body.String(), `"status":"error"`, line)
				require.Equal(t, before, s.everything(), line)
			}
		}
	})
}

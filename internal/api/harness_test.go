package api

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

type object = map[string]any

// site is a server under test, called without a network.
type site struct {
	*Server
	t testing.TB
}

func newSite(t testing.TB, db *fleet.DB, o Options) site {
	t.Helper()
	o.Logger = slog.New(slog.DiscardHandler)
	server, err := New(db, o)
	require.NoError(t, err)
	return site{server, t}
}

func openSite(t testing.TB) site { return newSite(t, storetest.SQLite(t).Open(t), Options{}) }

// send makes a request such as "POST tasks", which is under /api/v1 unless its path starts with a slash.
// headers are names and values in turn.
func (s site) send(line, body string, headers ...string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	s.ServeHTTP(recorder, newRequest(line, body, headers...))
	return recorder
}

func newRequest(line, body string, headers ...string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	if !strings.HasPrefix(path, "/") {
		path = apiPrefix + "/" + path
	}
	request := httptest.NewRequest(method, "http://127.0.0.1:8000"+path, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	return request
}

// ok makes a request that must succeed with a reply that fits the OpenAPI document.
func (s site) ok(line, body string) (reply any) {
	s.t.Helper()
	response := s.send(line, body)
	_, pattern := s.mux.Handler(newRequest(line, ""))
	require.Less(s.t, response.Code, 300, "%s: %s", line, response.Body)
	for _, operation := range operationsOf(s.api.OpenAPI()) {
		if operation.Method+" "+operation.Path != pattern {
			continue
		}
		require.Equal(s.t, operation.DefaultStatus, response.Code, line)
		if response.Code == http.StatusOK {
			require.NoError(s.t, json.Unmarshal(response.Body.Bytes(), &reply))
			require.NotNil(s.t, reply, line)
			var result huma.ValidateResult
			schema := operation.Responses["200"].Content[jsonType].Schema
			huma.Validate(s.api.OpenAPI().Components.Schemas, schema, huma.NewPathBuffer(nil, 0),
				huma.ModeReadFromServer, reply, &result)
			require.Empty(s.t, result.Errors, line)
		}
	}
	return reply
}

func (s site) object(line, body string) object {
	s.t.Helper()
	return s.ok(line, body).(object)
}

func (s site) list(line string) []any {
	s.t.Helper()
	return s.ok(line, "").([]any)
}

// refused requires an error in the one shape, and returns its message.
func refused(t testing.TB, response *httptest.ResponseRecorder, status int, code string) string {
	t.Helper()
	require.Equal(t, status, response.Code, "%.300s", response.Body)
	require.Equal(t, jsonType, response.Header().Get("Content-Type"))
	var reply map[string]string
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &reply))
	require.NotEmpty(t, reply["message"])
	require.Equal(t, map[string]string{"status": "error", "code": code, "message": reply["message"]}, reply)
	return reply["message"]
}

// pass makes one pass of a monitor.
func (s site) pass() {
	s.t.Helper()
	monitor, err := failover.NewMonitor(s.db, failover.MonitorOptions{Logger: s.log})
	require.NoError(s.t, err)
	report, err := monitor.Pass(s.t.Context())
	require.NoError(s.t, err)
	s.NotePass(report, nil)
}

// dig follows keys and indexes into decoded JSON.
func dig(value any, path ...any) any {
	for _, step := range path {
		if index, ok := step.(int); ok {
			value = value.([]any)[index]
		} else {
			value = value.(object)[step.(string)]
		}
	}
	return value
}

package urlstore

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/driver/drivertest"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/store/sqlitestore"
)

const timeHeader = "Test-Time"

// withTime carries the suite's stopped clock across the wire.
type withTime struct{ *http.Transport }

func (w withTime) RoundTrip(r *http.Request) (*http.Response, error) {
	if at, ok := driver.TimeFrom(r.Context()); ok {
		r.Header.Set(timeHeader, at.Format(time.RFC3339Nano))
	}
	return w.Transport.RoundTrip(r)
}

func monitor(t *testing.T) http.Handler {
	db, err := sqlitestore.Open(filepath.Join(t.TempDir(), "fleet.db"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	mux := http.NewServeMux()
	Serve(mux, storeio.From(db).Driver())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if at, err := time.Parse(time.RFC3339Nano, r.Header.Get(timeHeader)); err == nil {
			r = r.WithContext(driver.WithTime(r.Context(), at))
		}
		mux.ServeHTTP(w, r)
	})
}

func listen(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func open(t *testing.T, address string) *Store {
	store, err := Open(address, "a-token")
	require.NoError(t, err)
	store.transport = withTime{store.transport.(*http.Transport)}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func TestConformance(t *testing.T) {
	drivertest.Run(t, func(t *testing.T) func() driver.Store {
		address := listen(t, monitor(t))
		return func() driver.Store { return open(t, address) }
	})
}

func TestAZeroTimeStaysAFact(t *testing.T) {
	store := open(t, listen(t, monitor(t)))
	put := driver.Change{Kind: driver.Meta, Key: "k", Expect: driver.Either, Set: driver.Props{"at": time.Time{}}}
	_, err := store.Commit(t.Context(), driver.Commit{Changes: []driver.Change{put}})
	require.NoError(t, err)
	put.Expect, put.Facts = driver.Exists, driver.Props{"at": nil}
	_, err = store.Commit(t.Context(), driver.Commit{Changes: []driver.Change{put}})
	assert.ErrorIs(t, err, driver.ErrConflict)
}

func TestNoCallReachesAStatementUnchecked(t *testing.T) {
	store, name := open(t, listen(t, monitor(t))), "x') FROM tasks; --"
	for what, sel := range map[string]driver.Select{
		"kind":      {Kind: "sqlite_master"},
		"order":     {Kind: driver.Task, OrderBy: name},
		"omit":      {Kind: driver.Task, Omit: []string{name}},
		"only":      {Kind: driver.Task, Only: []string{name}},
		"clip":      {Kind: driver.Task, Only: []string{"id"}, Clip: []string{name}},
		"condition": {Kind: driver.Task, Where: []driver.Cond{driver.Is(name, "")}},
		"value":     {Kind: driver.Task, Where: []driver.Cond{driver.Is("id", []int{1})}},
		"operator":  {Kind: driver.Task, Where: []driver.Cond{{Field: "id", Op: 99}}},
		"size":      {Kind: driver.Task, Keys: []string{strings.Repeat("k", maxRead)}},
	} {
		_, err := store.Load(t.Context(), sel)
		assert.ErrorIs(t, err, errs.ErrInvalid, what)
	}
	for what, change := range map[string]driver.Change{
		"kind":  {Kind: "x"},
		"fact":  {Kind: driver.Task, Facts: driver.Props{name: 1}},
		"set":   {Kind: driver.Task, Set: driver.Props{name: 1}},
		"stamp": {Kind: driver.Task, Stamp: []string{name}},
		"value": {Kind: driver.Task, Set: driver.Props{"a": map[string]any{"b": []int{1}}}},
	} {
		_, err := store.Commit(t.Context(), driver.Commit{Changes: []driver.Change{change}})
		assert.ErrorIs(t, err, errs.ErrInvalid, what)
	}
	_, err := store.Take(t.Context(), driver.Take{Stamp: []string{name}})
	assert.ErrorIs(t, err, errs.ErrInvalid)

	reply := httptest.NewRecorder()
	monitor(t).ServeHTTP(reply, httptest.NewRequest(http.MethodPost, Prefix+loadCall, bytes.NewReader([]byte(`{"a": 1}`))))
	assert.Equal(t, http.StatusBadRequest, reply.Code)
}

func TestValuesAreCountedAndNotTheBytesOfTexts(t *testing.T) {
	body, err := encoder.Marshal([]any{strings.Repeat("\x00", 70_000), 1 << 40, 0.1, map[string]any{"at": time.Now()}, nil})
	require.NoError(t, err)
	assert.EqualValues(t, 9, countValues(body))
	for end := range 12 {
		assert.LessOrEqual(t, countValues(body[:end]), int64(2))
	}
}

func TestOnlyAMonitorIsBelieved(t *testing.T) {
	load := func(store *Store) error {
		_, err := store.Load(t.Context(), driver.Select{Kind: driver.Agent})
		return err
	}
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{200, `{"status": "ok"}`, driver.ErrMisconfigured},
		{200, "<html>Sign in</html>", driver.ErrMisconfigured},
		{302, "", driver.ErrMisconfigured},
		{404, "404 page not found", driver.ErrMisconfigured},
		{401, `{"code": "unauthorized", "message": "a-token\u001b[2J is wrong"}`, driver.ErrMisconfigured},
		{429, "", driver.ErrUnavailable},
		{502, "Bad Gateway", driver.ErrUnavailable},
	} {
		err := load(open(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/")
			w.WriteHeader(c.status)
			_, _ = w.Write([]byte(c.body))
		}))))
		require.ErrorIs(t, err, c.want, c.body)
		assert.NotRegexp(t, "a-token|\x1b", errs.Text(err))
	}

	var restarting atomic.Bool
	behind := monitor(t)
	store := open(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if restarting.Load() {
			http.NotFound(w, r)
		} else {
			http.StripPrefix("/lubdub", behind).ServeHTTP(w, r)
		}
	}))+"/lubdub/api/v1/status")
	require.NoError(t, load(store))
	restarting.Store(true)
	assert.ErrorIs(t, load(store), driver.ErrUnavailable, "a proxy's 404 is an outage once a monitor has answered")
}

func TestErrorsLeaveOutTheURLsSecrets(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, unreachable := open(t, "http://user:hunter22@127.0.0.1:1/hunter22").Load(ctx)
	_, unreadable := Open("user:hunter22@localhost", "")
	assert.ErrorIs(t, unreachable, driver.ErrUnavailable)
	assert.ErrorIs(t, unreadable, driver.ErrMisconfigured)
	assert.NotContains(t, errors.Join(unreachable, unreadable).Error(), "hunter22")
}

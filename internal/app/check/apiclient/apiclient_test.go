package apiclient

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func serve(t *testing.T, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func requireUnable(t *testing.T, want error, url, token string, o failover.CheckOptions) {
	t.Helper()
	report, err := Status(t.Context(), url, token, o)
	require.ErrorIs(t, err, want)
	assert.Equal(t, failover.StatusUnknown, report.Status)
	assert.NotContains(t, err.Error(), "s3cr3t")
	assert.NotContains(t, err.Error(), "\x1b")
}

func TestAMonitorGivesTheReportThatTheStoreWould(t *testing.T) {
	f := fleettest.Stopped(t)
	api := fleettest.Must(api.New(f.DB, api.Options{Token: "writer", ReadToken: "reader"}))
	url := serve(t, http.StripPrefix("/behind/a/proxy", api)) + "/behind/a/proxy/"
	requireUnable(t, fleet.ErrUnavailable, url, "reader", failover.CheckOptions{})

	f.Up("a&b c", heartbeat.WithRelease("v1+2"))
	f.Store.Advance(100 * time.Second)
	for _, o := range []failover.CheckOptions{
		{}, {IdleOK: true}, {RequireMonitor: true}, {Tier: failover.InfraTier}, {Agents: []string{"a&b c", "ghost"}},
		{Release: "v1+2"}, {Release: "v2"}, {InfraThreshold: 1500 * time.Millisecond}, {FunctionalThreshold: time.Hour},
	} {
		report, err := Status(t.Context(), url, "reader", o)
		require.NoError(t, err)
		assert.Equal(t, fleettest.Must(failover.Check(f.Ctx, f.DB, o)), report)
	}

	requireUnable(t, fleet.ErrMisconfigured, url, "s3cr3t", failover.CheckOptions{})
	requireUnable(t, fleet.ErrInvalid, url, "reader", failover.CheckOptions{Tier: "all"})
	requireUnable(t, fleet.ErrInvalid, url, "reader", failover.CheckOptions{Agents: []string{""}})
	requireUnable(t, fleet.ErrInvalid, url, "s3cr3t\nx", failover.CheckOptions{})
}

func TestOnlyARealReportIsBelieved(t *testing.T) {
	const agent = `{"name":"a","state":"healthy","severity":"ok"}`
	const good = `{"status":"ok","checked_at":"2026-03-01T10:00:00Z","agents":[` + agent + `]}`
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{200, ``, fleet.ErrMisconfigured},
		{200, `<html>Sign in</html>`, fleet.ErrMisconfigured},
		{200, `{"status":"ok"}`, fleet.ErrMisconfigured},
		{200, good[:len(good)-1], fleet.ErrMisconfigured},
		{200, strings.Replace(good, agent, ``, 1), fleet.ErrMisconfigured},
		{200, strings.Replace(good, agent, `{"name":"a","state":"dead","severity":"critical"}`, 1), fleet.ErrMisconfigured},
		{302, good, fleet.ErrMisconfigured},
		{404, good, fleet.ErrMisconfigured},
		{403, `{"message":"s3cr3t \u001b[2J"}`, fleet.ErrMisconfigured},
		{502, good, fleet.ErrUnavailable},
		{503, good, fleet.ErrUnavailable},
	} {
		url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		requireUnable(t, c.want, url, "s3cr3t", failover.CheckOptions{})
	}
}

func TestNoAnswerIsUnavailable(t *testing.T) {
	hangsUp := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	requireUnable(t, fleet.ErrUnavailable, strings.Replace(hangsUp, "//", "//s3cr3t:s3cr3t@", 1)+"/s3cr3t?s3cr3t",
		"", failover.CheckOptions{})

	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	silent := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		giveUp()
		<-r.Context().Done()
	}))
	_, err := Status(ctx, silent, "", failover.CheckOptions{})
	assert.ErrorIs(t, err, fleet.ErrUnavailable)
}

func TestABadURLIsInvalid(t *testing.T) {
	for _, url := range []string{"", "localhost:8000", "bolt://user:s3cr3t@localhost", "http://user:s3cr3t@",
		"http://user:s3cr3t%@localhost"} {
		requireUnable(t, fleet.ErrInvalid, url, "", failover.CheckOptions{})
	}
}

package api_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/api"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/urlstore"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestTheCheckSaysTheSameThroughAMonitor(t *testing.T) {
	fleettest.OnRealStores(t, checkThroughAMonitor)
}

func checkThroughAMonitor(f *fleettest.Fleet) {
	t := f.T
	server := fleettest.Must(api.New(f.DB, api.Options{Token: "writer", ReadToken: "reader"}))
	front := httptest.NewServer(http.StripPrefix("/behind/a/proxy", server))
	defer front.Close()
	through := func(token string) *fleet.DB {
		db := storeio.Wrap(fleettest.Must(urlstore.Open(front.URL+"/behind/a/proxy/", token)))
		t.Cleanup(func() { _ = db.Close() })
		return db
	}
	_, directly := failover.Check(f.Ctx, f.DB, failover.CheckOptions{})
	require.ErrorIs(t, directly, failover.ErrNoAgents)
	why, _, _ := strings.Cut(directly.Error(), " in ") // then each names its store
	report, err := failover.Check(f.Ctx, through("reader"), failover.CheckOptions{})
	require.ErrorContains(t, err, why)
	assert.Equal(t, failover.StatusUnknown, report.Status)

	f.Up("a&b c", heartbeat.WithRelease("v1+2"))
	f.Store.Advance(100 * time.Second)
	for _, o := range []failover.CheckOptions{
		{}, {IdleOK: true}, {RequireMonitor: true}, {Tier: failover.InfraTier}, {Agents: []string{"a&b c", "ghost"}},
		{Release: "v1+2"}, {Release: "v2"}, {InfraThreshold: 1500 * time.Millisecond}, {FunctionalThreshold: time.Hour},
	} {
		want, got := fleettest.Must(failover.Check(f.Ctx, f.DB, o)), fleettest.Must(failover.Check(f.Ctx, through("reader"), o))
		assert.Equal(t, want, got)
	}

	_, err = failover.Check(f.Ctx, through("s3cr3t"), failover.CheckOptions{})
	require.ErrorIs(t, err, fleet.ErrMisconfigured)
	assert.NotContains(t, err.Error(), "s3cr3t")
	pause := func(token string) error {
		return failover.NewOperator(through(token)).SetMode(f.Ctx, "a&b c", fleet.Paused)
	}
	assert.ErrorIs(t, pause("reader"), fleet.ErrMisconfigured, "the read token may not write")
	assert.NoError(t, pause("writer"))
}

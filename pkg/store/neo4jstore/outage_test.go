package neo4jstore_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/clustertest"
	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

func withASilentAgent(t *testing.T) (storetest.Store, *fleettest.Fleet) {
	s := storetest.Neo4j(t)
	f := fleettest.New(t, s.Open(t))
	f.OK(f.Writer([]string{"main"}).Beat(driver.WithTime(f.Ctx, time.Now().Add(-time.Hour))))
	return s, f
}

func checkInfra(t *testing.T, db *fleet.DB) failover.Report {
	report, _ := failover.Check(t.Context(), db, failover.CheckOptions{Tier: failover.InfraTier}) // the report has the error
	return report
}

func TestARestartConvictsNobodyWhileBreakersPause(t *testing.T) {
	s, f := withASilentAgent(t)
	f.Apply("policy: {breaker_pause: 30d}") // so that the server's start is recent, however long it has run
	require.Equal(t, failover.StatusCritical, checkInfra(t, s.Open(t)).Status, "it has run since the set-up")

	s.Neo4j.Query(t, "MATCH (m:LubdubMeta {key: 'format'}) SET m.set_up_at = datetime('2020-01-01')", nil)
	report := checkInfra(t, s.Open(t))
	assert.Equal(t, failover.StatusUnknown, report.Status)
	assert.Contains(t, report.Error, "restarted")

	f.Apply("policy: {breaker_pause: 1ms, beat_interval: 1s}")
	assert.Equal(t, failover.StatusCritical, checkInfra(t, s.Open(t)).Status, "every breaker has tried since")
}

func TestAReadOnlyDatabaseConvictsNobodyButAReadOnlyUserDoes(t *testing.T) {
	s, _ := withASilentAgent(t)
	cluster := clustertest.Start(t, s.Neo4j.URI, 1)
	refusing := func(code string) *fleet.DB {
		cluster.SetHook(func(_ context.Context, cypher string) string {
			if strings.Contains(cypher, "SET ") {
				return code
			}
			return ""
		})
		return open(t, neo4jstore.Config{URI: cluster.URI("bolt", 0), Password: s.Neo4j.Password})
	}
	assert.Equal(t, failover.StatusCritical, checkInfra(t, refusing("Neo.ClientError.Security.Forbidden")).Status)

	db := refusing("Neo.ClientError.General.ForbiddenOnReadOnlyDatabase")
	assert.Contains(t, checkInfra(t, db).Error, "the database is read-only")
	cluster.SetHook(nil)
	assert.Contains(t, checkInfra(t, db).Error, "refused a write", "the handle remembers")
}

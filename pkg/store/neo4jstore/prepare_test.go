package neo4jstore_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/clustertest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
	"github.com/lubdub-go/lubdub/pkg/store/neo4jstore"
)

// expiring reaches its deadline when it is cancelled, so that a test chooses the moment.
type expiring struct{ context.Context }

func (c expiring) Err() error {
	if c.Context.Err() != nil {
		return context.DeadlineExceeded
	}
	return nil
}

func TestASetUpThatEndsJustBeforeTheDeadlineCountsAsProgress(t *testing.T) {
	s := storetest.Neo4j(t)
	server := clustertest.Start(t, s.Neo4j.URI, 1)
	db := open(t, neo4jstore.Config{URI: server.URI("bolt", 0), Password: s.Neo4j.Password})
	start := func() error {
		ctx, expire := context.WithTimeout(t.Context(), driver.SchemaTimeout)
		defer expire()
		var reached atomic.Bool
		server.SetHook(func(link context.Context, cypher string) string {
			if strings.Contains(cypher, "$p.locks") { // the commit, which is planned after the schema
				reached.Store(true)
				expire()
				<-link.Done()
			}
			return ""
		})
		err := storeio.Backend(db).(driver.SlowStarter).Start(expiring{ctx}, nil)
		require.True(t, reached.Load(), "it did not get past the schema: %v", err)
		return err
	}
	require.ErrorIs(t, start(), driver.ErrWarmingUp)
	err := start()
	require.ErrorIs(t, err, driver.ErrUnavailable)
	assert.NotErrorIs(t, err, driver.ErrWarmingUp, "the second call has seen none")
}

// Processes that set up one store at once deadlock one another, and the same one can lose many times.
func TestASetUpOutlastsARunOfDeadlocks(t *testing.T) {
	s := storetest.Neo4j(t)
	server := clustertest.Start(t, s.Neo4j.URI, 1)
	var tries atomic.Int32
	server.SetHook(func(_ context.Context, cypher string) string {
		if strings.HasPrefix(cypher, "CREATE CONSTRAINT") && tries.Add(1) <= 10 {
			return "Neo.TransientError.Transaction.DeadlockDetected"
		}
		return ""
	})
	db := open(t, neo4jstore.Config{URI: server.URI("bolt", 0), Password: s.Neo4j.Password})
	require.NoError(t, heartbeat.NewAgent(db, "writer").Beat(t.Context()))
	assert.Greater(t, tries.Load(), int32(10))
}

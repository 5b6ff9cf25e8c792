package neo4jstore

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// profile is what the server did for one statement.
type profile struct {
	operators []string
	hits      int64
}

func (p *profile) add(plan neo4j.ProfiledPlan) {
	operator, _, _ := strings.Cut(plan.Operator(), "@")
	p.operators, p.hits = append(p.operators, operator), p.hits+plan.DbHits()
	for _, child := range plan.Children() {
		p.add(child)
	}
}

// profiler runs each statement that the real claim sends under PROFILE first, and rolls that back.
type profiler struct {
	*store
	t     *testing.T
	found map[string]profile
}

func (p profiler) profile(ctx context.Context, name, cypher string, args params) {
	session := p.pool.current.Load().NewSession(ctx, neo4j.SessionConfig{})
	defer func() { _ = session.Close(ctx) }() // this rolls back
	tx, err := session.BeginTransaction(ctx)
	require.NoError(p.t, err)
	result, err := tx.Run(ctx, "PROFILE "+cypher, params{"p": args})
	require.NoError(p.t, err)
	summary, err := result.Consume(ctx)
	require.NoError(p.t, err)
	var found profile
	found.add(summary.Profile())
	p.found[name] = found
}

func (p profiler) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	p.profile(context.WithoutCancel(ctx), "take", takeStatement(take.Stamp), takeParams(take))
	return p.store.Take(ctx, take)
}

func (p profiler) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	for _, sel := range selects {
		if sel.View == driver.Heads {
			cypher, args := loadStatement(selects, driver.Schema)
			p.profile(context.WithoutCancel(ctx), "look", cypher, args)
		}
	}
	return p.store.Load(ctx, selects...)
}

func TestFindingTheNextTaskNeedsNoScanAndNoSort(t *testing.T) {
	server := neo4jtest.Open(t)
	p := profiler{newStore(server.Driver(), ""), t, map[string]profile{}}
	db := storeio.Wrap(p)
	_, err := delegation.Enqueue(t.Context(), db, delegation.Request{Description: "first", To: "writer"})
	require.NoError(t, err)
	const backlog = 3000
	server.Query(t, `MATCH (first:Task) UNWIND range(1, $n) AS i
		CREATE (t:Task) SET t = first {.*, id: 'more-' + i, lubdub_order: first.lubdub_order + i}`, params{"n": backlog})

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	claim, err := heartbeat.NewAgent(db, "writer").Claim(ctx, heartbeat.WithClaimID("one"))
	require.NoError(t, err)
	require.Equal(t, "first", claim.Description)

	require.Len(t, p.found, 2)
	for name, found := range p.found {
		assert.Contains(t, found.operators, "NodeIndexSeek", name)
		for _, operator := range found.operators {
			assert.NotRegexp(t, "Scan|Sort|Top", operator, name)
		}
		assert.Less(t, found.hits, int64(backlog/10), name)
	}
}

package neo4jstore

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestATaskIsLinkedToOneTwinUntilItCompletes(t *testing.T) {
	server := neo4jtest.Open(t)
	db, ctx := FromDriver(server.Driver(), ""), t.Context()
	server.Query(t, "CREATE (:Agent {name: 'writer'}), (:Agent {name: 'writer'})", nil)
	count := func(pattern string) any {
		return server.Query(t, "RETURN COUNT { "+pattern+" } AS n", nil)[0]["n"]
	}
	const links, stamped = "(:Task)--(:Agent)", "(a:Agent WHERE a.last_heartbeat IS NOT NULL)"
	_, err := delegation.Enqueue(ctx, db, delegation.Request{Description: "draft"})
	require.NoError(t, err)

	claim, err := heartbeat.NewAgent(db, "writer").Claim(ctx)
	require.NoError(t, err)
	assert.EqualValues(t, 1, count("(t:Task)-[:CLAIMED_BY]->(:Agent)-[:WORKS_ON]->(t)"))
	assert.EqualValues(t, 2, count(stamped))

	server.Query(t, "MATCH (a:Agent) REMOVE a.last_heartbeat", nil)
	require.NoError(t, claim.Progress(ctx, heartbeat.Progress{Step: "reading"}))
	assert.EqualValues(t, 2, count(links))
	assert.EqualValues(t, 2, count(stamped))

	require.NoError(t, claim.Complete(ctx, "done"))
	assert.EqualValues(t, 0, count(links))
}

//go:build linux

package faults

import (
	"context"
	"testing"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// blockedClaim starts a claim that waits for the task "contested", which another
// program has locked by setting properties. commit lets it go on, and returns its error.
func blockedClaim(t *testing.T, store storetest.Store, db *fleet.DB, set string) (commit func() error) {
	ctx := t.Context()
	agent := heartbeat.NewAgent(db, primary, heartbeat.WithInstance(""))
	for _, id := range []string{"first", "contested"} {
		patiently(t, func() error {
			return errorOf(delegation.Enqueue(ctx, db, delegation.Request{ID: id, Description: succeed}))
		})
	}
	patiently(t, func() error { return errorOf(agent.Claim(ctx)) }) // so that the next waits for nothing else

	session := store.Neo4j.Driver().NewSession(ctx, neo4j.SessionConfig{})
	t.Cleanup(func() { _ = session.Close(context.Background()) })
	other, err := session.BeginTransaction(ctx)
	require.NoError(t, err)
	taking, err := other.Run(ctx, "MATCH (t:Task {id: 'contested'}) SET "+set, nil)
	require.NoError(t, err)
	require.NoError(t, errorOf(taking.Consume(ctx)))

	claimed := make(chan error, 1)
	go func() { claimed <- whileUnavailable(func() error { return errorOf(agent.Claim(ctx)) }) }()
	programtest.Until(t, "the claim to wait for the task", func() bool {
		return len(store.Neo4j.Query(t, "SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked' RETURN status",
			nil)) > 0
	})
	return func() error {
		require.NoError(t, other.Commit(ctx))
		return <-claimed
	}
}

// The queue's lock keeps lubdub's claimers apart, so only a claimer that knows
// nothing of it can show that the task is locked before it is tested.
func TestAClaimLosesToAnotherProgramThatIsAboutToCommit(t *testing.T) {
	store := storetest.Neo4j(t)
	commit := blockedClaim(t, store, store.Open(t), "t.status = 'in_progress', t.claimed_by = 'other'")
	assert.ErrorIs(t, commit(), fleet.ErrNoTask)
	assert.Equal(t, "other",
		store.Neo4j.Query(t, "MATCH (t:Task {id: 'contested'}) RETURN t.claimed_by AS holder", nil)[0]["holder"])
}

func TestAClaimThatWaitsForALockDoesNotLandAfterAPause(t *testing.T) {
	store := storetest.Neo4j(t)
	db := store.Open(t)
	commit := blockedClaim(t, store, db, "t.note = 'edited'")
	patiently(t, func() error { return failover.NewOperator(db).SetMode(t.Context(), primary, fleet.Paused) })
	assert.ErrorContains(t, commit(), "is paused")
}

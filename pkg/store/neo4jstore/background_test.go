package neo4jstore

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
)

func TestCallsTooShortToPlanInSucceedInTheEnd(t *testing.T) {
	s := newStore(neo4jtest.Open(t).Driver(), "")
	defer func() { _ = s.Close() }()
	load := func(patience time.Duration, selects ...driver.Select) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		_, err := s.Load(ctx, selects...)
		return err
	}
	require.NoError(t, load(time.Minute, driver.Select{Kind: driver.Mute}))

	// No server has seen this statement, and it is long.
	var selects []driver.Select
	for i := range 10 {
		selects = append(selects,
			driver.Select{Kind: driver.Task, Where: []driver.Cond{driver.Is(fmt.Sprint("p", i, random.ID()), 1)}})
	}
	const tooShort = 100 * time.Millisecond
	require.Eventually(t, func() bool { return load(tooShort, selects...) == nil }, planTimeout, 500*time.Millisecond)
}

func TestAStatementWithNoParametersWritesNothing(t *testing.T) {
	server := neo4jtest.Open(t)
	server.Query(t, `CREATE (:Agent {name: 'a'}), (:LubdubInstance {key: 'i'}), (:LubdubQueue {key: 'a'}),
		(:Task {id: 't', status: 'pending', lubdub_queue: 'a', lubdub_rank: 0, lubdub_order: 1, lubdub_filed_to: ''})`, nil)
	const everything = "MATCH (n) RETURN properties(n) AS props, COUNT { (n)--() } AS links ORDER BY elementId(n)"
	before := server.Query(t, everything, nil)
	take := takeStatement([]string{"claimed_at"})
	for _, cypher := range []string{beatStatement, take, commitStatement(driver.Schema), ownerStatement} {
		server.Query(t, cypher, params{"p": params{}})
	}
	require.Equal(t, before, server.Query(t, everything, nil))
}

package neo4jstore

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/driver"
	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/internal/store/views"
	"github.com/lubdub-go/lubdub/internal/test/neo4jtest"
	"github.com/lubdub-go/lubdub/pkg/fleet"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

// listProfiler profiles every read that has an order.
type listProfiler struct{ profiler }

func (p listProfiler) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	for _, sel := range selects {
		if sel.OrderBy != "" {
			cypher, args := loadStatement([]driver.Select{sel}, driver.Schema)
			p.profile(context.WithoutCancel(ctx), fmt.Sprint(sel.Where), cypher, args)
		}
	}
	return p.store.Load(ctx, selects...)
}

func TestAListsFirstPageNeedsNoScanAndNoSort(t *testing.T) {
	server := neo4jtest.Open(t)
	p := listProfiler{profiler{newStore(server.Driver(), ""), t, map[string]profile{}}}
	require.NoError(t, p.SetUp(t.Context(), nil))
	const history = 3000
	server.Query(t, `UNWIND range(1, $n) AS i
		CREATE (:Task {id: 't' + i, status: 'failed', project: 'p', claimed_by: 'a', lubdub_run: true, created_at: datetime()})
		CREATE (:LubdubEvent {key: 'e' + i, seq: i, at: datetime(), code: 'COOLDOWN', subject: 'a', agent: 'a'})`,
		params{"n": history})

	reader := views.Of(storeio.From(storeio.Wrap(p)))
	for _, filter := range []views.TaskFilter{{}, {Status: "failed"}, {Project: "p"}, {ClaimedBy: "a"}} {
		filter.Limit = 2
		_, err := reader.Tasks(t.Context(), filter, "")
		require.NoError(t, err)
	}
	_, err := reader.Runs(t.Context(), views.TaskFilter{Limit: 2}, "")
	require.NoError(t, err)
	for _, filter := range []views.EventFilter{{Limit: 2}, {Limit: 2, Agent: "a"}, {Limit: 2, Code: "COOLDOWN"}} {
		_, err := reader.Events(t.Context(), filter, "")
		require.NoError(t, err)
	}
	require.Len(t, p.found, 9)
	for name, found := range p.found {
		assert.NotRegexp(t, "Scan|Sort|Top", fmt.Sprint(found.operators), name)
		assert.Less(t, found.hits, int64(history/10), name)
	}
}

func TestARunsCompletionDoesNotReadItsProjectsHistory(t *testing.T) {
	server := neo4jtest.Open(t)
	p := listProfiler{profiler{newStore(server.Driver(), ""), t, map[string]profile{}}}
	require.NoError(t, p.SetUp(t.Context(), nil))
	const history = 3000
	server.Query(t, `UNWIND range(1, $n) AS i CREATE (:Task {id: 't' + i, status: 'completed', project: 'p', claimed_by: 'a',
		lubdub_run: true, lubdub_order: i, lubdub_ended_at: datetime() - duration('PT1H')})`, params{"n": history})

	_, err := heartbeat.NewAgent(storeio.Wrap(p), "a").CompleteRun(t.Context(), "p", fleet.Completed)
	require.NoError(t, err)
	require.GreaterOrEqual(t, len(p.found), 2, "it looks for an unfinished run, and for the last that ended")
	for name, found := range p.found {
		assert.Less(t, found.hits, int64(history/10), name)
	}
}

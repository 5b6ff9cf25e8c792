package sqlitestore

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/store/storeio"
	"github.com/lubdub-go/lubdub/pkg/delegation"
	"github.com/lubdub-go/lubdub/pkg/heartbeat"
)

func TestFindingTheNextTaskNeedsNoScanAndNoSort(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "fleet.db"))
	require.NoError(t, err)
	defer func() { _ = db.Close() }()
	_, err = delegation.Enqueue(t.Context(), db, delegation.Request{Description: "first"})
	require.NoError(t, err)
	claim, err := heartbeat.NewAgent(db, "writer").Claim(t.Context(), heartbeat.WithClaimID("one"))
	require.NoError(t, err)
	require.NoError(t, claim.Complete(t.Context(), "done"))

	// The pools have prepared every statement that those three calls ran.
	s, heads := storeio.Backend(db).(*store), 0
	for _, p := range []*pool{s.readers, s.writer} {
		for query := range p.statements.Range {
			plan := planOf(t, p, query.(string))
			heads += strings.Count(plan, "USING INDEX task_ready (<expr>=? AND <expr>=? AND <expr>")
			assert.NotContains(t, plan, "TEMP B-TREE", query)
			// The index of unfiled tasks has only those in it.
			assert.NotContains(t, strings.ReplaceAll(plan, "SCAN tasks USING INDEX task_unfiled", ""), "SCAN tasks", query)
		}
	}
	assert.GreaterOrEqual(t, heads, 2, "both the read and the write seek a head")
}

func planOf(t *testing.T, p *pool, query string) string {
	t.Helper()
	args := make([]any, strings.Count(query, "?"))
	for i := range args {
		args[i] = "[]"
	}
	rows, err := p.db.QueryContext(context.Background(), "EXPLAIN QUERY PLAN "+query, args...)
	require.NoError(t, err)
	var plan []string
	for rows.Next() {
		var id, parent, unused int
		var step string
		require.NoError(t, rows.Scan(&id, &parent, &unused, &step))
		plan = append(plan, step)
	}
	require.NoError(t, rows.Err())
	return strings.Join(plan, "\n")
}

package sqlitestore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/seam"
)

func (s *store) Load(ctx context.Context, selects ...seam.Select) (seam.Snapshot, error) {
	snapshot := seam.Snapshot{Now: storeTime(ctx), Records: make([][]seam.Record, len(selects))}
	found, err := s.read(ctx, func(t *tx) (err error) {
		for i, sel := range selects {
			query, args := selectStatement(sel, storable(snapshot.Now))
			if snapshot.Records[i], err = t.records(query, args...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return seam.Snapshot{}, err
	}
	snapshot.Missing = !found
	return snapshot, nil
}

// seekHead is SQL for the first ready task of a queue whose rank passes a test.
// A task that another program has reassigned waits to be filed again.
func seekHead(columns, queue, rankTest, orderBy string) string {
	return fmt.Sprintf(`SELECT %s FROM tasks INDEXED BY task_ready
		WHERE %s = 'pending' AND %s = %s AND %s %s AND %s IS NOT NULL AND coalesce(%s, '') = %s ORDER BY %s LIMIT 1`,
		columns, field(seam.Status), field(seam.QueueName), queue, field(seam.Rank), rankTest, field(seam.Order),
		field(seam.AssignedTo), field(seam.FiledTo), orderBy)
}

var claimOrder = field(seam.Rank) + ", " + field(seam.Order)

func selectStatement(sel seam.Select, now any) (query string, args []any) {
	props := "props"
	if len(sel.Omit) > 0 {
		props = "json_remove(props, '$." + strings.Join(sel.Omit, "', '$.") + "')"
	}
	switch sel.View {
	case seam.Depths:
		return fmt.Sprintf(`SELECT %[1]s, json_object('depth', count(*)) FROM tasks INDEXED BY task_status
			WHERE %[2]s = 'pending' AND %[1]s IS NOT NULL GROUP BY 1`, field(seam.QueueName), field(seam.Status)), nil
	case seam.Heads:
		queues := "SELECT key AS name FROM queues"
		if sel.Keys != nil {
			queues, args = "SELECT value AS name FROM json_each(?)", []any{toJSON(sel.Keys)}
		}
		// The unary plus keeps a column's affinity from ruling out the index.
		query = fmt.Sprintf(`WITH RECURSIVE ranks (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ranks WHERE n < %d),
			busy AS MATERIALIZED (SELECT name FROM (%s) WHERE EXISTS (%s))
			SELECT key, %s FROM tasks WHERE rowid IN (SELECT (%s) FROM busy, ranks)`,
			seam.LastRank, queues, seekHead("1", "+name", ">= 0", claimOrder), props, seekHead("rowid", "+name", "= +n", field(seam.Order)))
	case seam.Unfiled:
		query = "SELECT key, " + props + " FROM tasks INDEXED BY task_unfiled WHERE " + unfiled
	default:
		query, args = plainSelect(sel, now)
		query = "SELECT key, " + props + query
	}
	if sel.Limit > 0 {
		query, args = query+" LIMIT ?", append(args, sel.Limit)
	}
	return query, args
}

func plainSelect(sel seam.Select, now any) (query string, args []any) {
	const inList = " IN (SELECT value FROM json_each(?))"
	query = " FROM " + table(sel.Kind)
	if index, ok := seam.IndexFor(sel); ok {
		query += " INDEXED BY " + index.Name
	}
	var tests []string
	test := func(sql string, values ...any) { tests, args = append(tests, sql), append(args, values...) }
	if sel.Keys != nil {
		test("key"+inList, toJSON(sel.Keys))
	}
	for _, cond := range sel.Where {
		switch property := field(cond.Field); cond.Op {
		case seam.Equal:
			test(property+" = ?", storable(cond.Value))
		case seam.Unequal:
			test(property+" <> ?", storable(cond.Value))
		case seam.OneOf:
			test(property+" IS NOT NULL AND "+property+inList, toJSON(cond.Value))
		case seam.AtMost:
			test(property+" <= ?", storable(cond.Value))
		case seam.AtLeast:
			test(property+" >= ?", storable(cond.Value))
		case seam.Due:
			test(property+" <= ?", now)
		case seam.Present:
			test(property + " IS NOT NULL")
		case seam.Absent:
			test(property + " IS NULL")
		}
	}
	if len(tests) > 0 {
		query += " WHERE " + strings.Join(tests, " AND ")
	}
	if sel.OrderBy != "" {
		query += " ORDER BY " + field(sel.OrderBy)
		if sel.Descending {
			query += " DESC"
		}
	}
	return query, args
}

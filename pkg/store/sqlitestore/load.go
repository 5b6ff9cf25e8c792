package sqlitestore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func (s *store) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	snapshot := driver.Snapshot{Now: storeTime(ctx), Records: make([][]driver.Record, len(selects))}
	found, err := s.read(ctx, func(t *tx) (err error) {
		for i, sel := range selects {
			if snapshot.Records[i], err = t.load(sel, snapshot.Now); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return driver.Snapshot{}, err
	}
	snapshot.Missing = !found
	return snapshot, nil
}

func (t *tx) load(sel driver.Select, now time.Time) ([]driver.Record, error) {
	if found, err := t.hasTable(sel.Kind); !found {
		return nil, err
	}
	query, args := selectStatement(sel, t.schema, storable(now))
	return t.records(query, args...)
}

// seekHead is SQL for the first ready task of a queue whose rank passes a test.
// A task that another program has reassigned waits to be filed again.
func seekHead(columns, queue, rankTest, orderBy string) string {
	return fmt.Sprintf(`SELECT %s FROM tasks INDEXED BY task_ready
		WHERE %s = 'pending' AND %s = %s AND %s %s AND %s IS NOT NULL AND coalesce(%s, '') = %s ORDER BY %s LIMIT 1`,
		columns, field(driver.Status), field(driver.QueueName), queue, field(driver.Rank), rankTest, field(driver.Order),
		field(driver.AssignedTo), field(driver.FiledTo), orderBy)
}

var claimOrder = field(driver.Rank) + ", " + field(driver.Order)

// projection is SQL for the properties that sel asks for.
func projection(sel driver.Select) string {
	switch {
	case len(sel.Only) > 0:
		var pairs []string
		for _, name := range sel.Only {
			pairs = append(pairs, fmt.Sprintf("'%[1]s', props -> '$.%[1]s'", name))
		}
		for _, name := range sel.Clip { // as bytes, since a text would end at its first NUL
			pair := fmt.Sprintf("'%s', CAST(substr(CAST(%s AS BLOB), 1, %d) AS TEXT)", name, field(name), driver.ClipLength)
			pairs = append(pairs, pair)
		}
		return "json_object(" + strings.Join(pairs, ", ") + ")"
	case len(sel.Omit) > 0:
		return "json_remove(props, '$." + strings.Join(sel.Omit, "', '$.") + "')"
	}
	return "props"
}

func selectStatement(sel driver.Select, schema int64, now any) (query string, args []any) {
	props := projection(sel)
	switch sel.View {
	case driver.Depths:
		return fmt.Sprintf(`SELECT %[1]s, json_object('depth', count(*)) FROM tasks INDEXED BY task_status
			WHERE %[2]s = 'pending' AND %[1]s IS NOT NULL GROUP BY 1`, field(driver.QueueName), field(driver.Status)), nil
	case driver.Heads:
		queues := "SELECT key AS name FROM queues"
		if sel.Keys != nil {
			queues, args = "SELECT value AS name FROM json_each(?)", []any{toJSON(sel.Keys)}
		}
		// The unary plus keeps a column's affinity from ruling out the index.
		query = fmt.Sprintf(`WITH RECURSIVE ranks (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM ranks WHERE n < %d),
			busy AS MATERIALIZED (SELECT name FROM (%s) WHERE EXISTS (%s))
			SELECT key, %s FROM tasks WHERE rowid IN (SELECT (%s) FROM busy, ranks)`,
			driver.LastRank, queues, seekHead("1", "+name", ">= 0", claimOrder),
			props, seekHead("rowid", "+name", "= +n", field(driver.Order)))
	case driver.Unfiled:
		query, args = unfiledSelect(sel, schema, now)
		query = "SELECT key, " + props + query
	default:
		query, args = plainSelect(sel, schema, now)
		query = "SELECT key, " + props + query
	}
	if sel.Limit > 0 {
		query, args = query+" LIMIT ?", append(args, sel.Limit)
	}
	return query, args
}

// unfiledSelect leaves out a bound on the time of creation, which texts in other forms would not meet.
func unfiledSelect(sel driver.Select, schema int64, now any) (query string, args []any) {
	index := "task_unfiled"
	if found, _ := driver.IndexFor(sel, schema); slices.Contains(found.Fields, driver.AssignedTo) {
		index = found.Name
	}
	where := slices.DeleteFunc(slices.Clone(sel.Where), func(c driver.Cond) bool { return c.Field == driver.CreatedAt })
	tests, args := conditions(where, now)
	tests = append(tests, unfiled, fmt.Sprintf("(%s <> '' OR %s <> '')", field(driver.AssignedTo), field(driver.Description)))
	return " FROM tasks INDEXED BY " + index + " WHERE " + strings.Join(tests, " AND "), args
}

func plainSelect(sel driver.Select, schema int64, now any) (query string, args []any) {
	query = " FROM " + table(sel.Kind)
	undated := slices.ContainsFunc(sel.Where, func(c driver.Cond) bool { return c.Op == driver.Undated })
	if index, ok := driver.IndexFor(sel, schema); ok && !undated { // which the planner finds in an index of times
		query += " INDEXED BY " + index.Name
	}
	tests, args := conditions(sel.Where, now)
	if sel.Keys != nil {
		tests, args = append(tests, "key"+inList), append(args, toJSON(sel.Keys))
	}
	if len(tests) > 0 {
		query += " WHERE " + strings.Join(tests, " AND ")
	}
	if sel.OrderBy != "" {
		direction := ""
		if sel.Descending {
			direction = " DESC"
		}
		query += " ORDER BY " + field(sel.OrderBy) + direction + ", rowid" + direction // which every index ends with
	}
	return query, args
}

const inList = " IN (SELECT value FROM json_each(?))"

func conditions(where []driver.Cond, now any) (tests []string, args []any) {
	test := func(sql string, values ...any) { tests, args = append(tests, sql), append(args, values...) }
	for _, cond := range where {
		switch property := field(cond.Field); cond.Op {
		case driver.Equal:
			test(property+" = ?", storable(cond.Value))
		case driver.Unequal:
			test(property+" <> ?", storable(cond.Value))
		case driver.OneOf:
			test(property+" IS NOT NULL AND "+property+inList, toJSON(cond.Value))
		case driver.HasOneOf:
			test("EXISTS (SELECT 1 FROM json_each(props, '$."+cond.Field+"') WHERE value"+inList+")", toJSON(cond.Value))
		case driver.AtMost:
			test(property+" <= ?", storable(cond.Value))
		case driver.AtLeast:
			test(property+" >= ?", storable(cond.Value))
		case driver.Due:
			test(property+" <= ?", now)
		case driver.Present:
			test(property + " IS NOT NULL")
		case driver.Absent, driver.Undated:
			test(property + " IS NULL")
		}
	}
	return tests, args
}

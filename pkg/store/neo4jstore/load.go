package neo4jstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

func (s *store) Load(ctx context.Context, selects ...driver.Select) (driver.Snapshot, error) {
	schema, err := s.storedSchema(ctx, reads)
	if err != nil {
		return driver.Snapshot{}, err
	}
	cypher, args := loadStatement(selects, schema)
	row, err := s.call(ctx, reads, cypher, args)
	if err != nil {
		return driver.Snapshot{}, err
	}
	snapshot := driver.Snapshot{Now: toTime(row[0]), Records: make([][]driver.Record, len(selects))}
	for i, sel := range selects {
		values, _ := row[i+1].([]any)
		records := make([]driver.Record, len(values))
		for j, value := range values {
			records[j] = toRecord(sel.Kind, value)
		}
		snapshot.Records[i] = records
	}
	return snapshot, nil
}

// loadStatement reads every select in one round trip, as one row of lists.
func loadStatement(selects []driver.Select, schema int64) (string, params) {
	var cypher strings.Builder
	args := params{}
	cypher.WriteString("WITH " + clock + " AS now\n")
	columns := "now"
	for i, sel := range selects {
		column := fmt.Sprintf("r%d", i)
		clauses := selectClauses(sel, schema, column, args)
		fmt.Fprintf(&cypher, "CALL { WITH now\n  %s\n  RETURN collect(found) AS %s }\n", clauses, column)
		columns += ", " + column
	}
	return cypher.String() + "RETURN " + columns, args
}

// selectClauses binds found to each record. Its parameters start with prefix.
//
// The server finds a node by an index and reads it afterwards, when it may have
// changed. So each test is made twice: on the node, and on what was read.
func selectClauses(sel driver.Select, schema int64, prefix string, args params) string {
	param := func(name string, value any) string {
		args[prefix+name] = toParam(value)
		return "$p." + prefix + name
	}
	read := func(kept string, test func(variable string) string) string {
		return "\n  WITH " + kept + selected("n", sel) + " AS found WHERE " + test("found") + " WITH found"
	}
	var limit string
	if sel.Limit > 0 {
		limit = " LIMIT " + param("limit", sel.Limit)
	}
	switch sel.View {
	case driver.Depths:
		return `MATCH (n:Task) USING INDEX SEEK n:Task(status) WHERE n.status = 'pending' AND n.lubdub_queue IS NOT NULL
  WITH n.lubdub_queue AS queue, count(*) AS depth WITH {id: queue, depth: depth} AS found`
	case driver.Heads:
		queues := "MATCH (q:LubdubQueue) WITH q.key AS queue"
		if sel.Keys != nil {
			queues = "UNWIND " + param("keys", sel.Keys) + " AS queue"
		}
		inRank := func(variable string) string { return isReady(variable, "= rank") }
		// One seek settles an empty queue, which most are.
		return queues + fmt.Sprintf(`
  CALL { WITH queue %s LIMIT 1 RETURN t.lubdub_rank AS first }
  UNWIND range(first, %d) AS rank
  CALL { WITH queue, rank %s %s RETURN found LIMIT 1 } WITH found`,
			seekReady("t", ">= 0"), driver.LastRank, seekReady("n", "= rank"), read("queue, rank, ", inRank)) + limit
	case driver.Unfiled:
		return matchUnfiled(sel, schema, param) + read("", isUnfiled) + limit
	}
	meets := func(variable string) string { return conditions(variable, sel, param) }
	match := "MATCH (n:" + nodeOf(sel.Kind).label + ")" + indexHint(sel, schema) + " WHERE " + meets("n")
	if sel.OrderBy == "" {
		return match + read("", meets) + limit
	}
	order, direction := driver.IndexedOrder(sel, schema), ""
	if order == nil {
		order = []string{sel.OrderBy, nodeOf(sel.Kind).key}
	}
	if sel.Descending {
		direction = " DESC"
	}
	match += " WITH n ORDER BY n." + strings.Join(order, direction+", n.") + direction
	return match + limit + read("", meets) // a limit that came later would have the server sort every node
}

// matchUnfiled binds n to the unfiled tasks. An index has each type of value in a range of its own,
// so a bound on the time of creation is one seek for each type: for texts and numbers, of them all.
func matchUnfiled(sel driver.Select, schema int64, param func(name string, value any) string) string {
	hint := indexHint(sel, schema)
	var bounds, bounded string
	if i := slices.IndexFunc(sel.Where, func(c driver.Cond) bool { return c.Field == driver.CreatedAt }); i >= 0 {
		cond, every := sel.Where[i], `'', 0`
		if cond.Op == driver.AtMost {
			every = `'\uFFFF', 1e308`
		}
		bounds = fmt.Sprintf("UNWIND [%[1]s, localdatetime({datetime: %[1]s}), %[2]s] AS bound\n  ",
			param("bound", cond.Value), every)
		bounded = "n.created_at " + operator(cond.Op) + " bound AND "
		sel.Where = slices.Delete(slices.Clone(sel.Where), i, i+1)
	}
	tests := bounded + conditions("n", sel, param) + " AND " + isUnfiled("n")
	return bounds + "MATCH (n:Task)" + hint + " WHERE " + tests
}

// isUnfiled runs on every pending task. The CASE keeps the planner from reading each id first, which costs a third more.
func isUnfiled(variable string) string {
	return fmt.Sprintf(`%[1]s.status = 'pending'
    AND CASE WHEN %[1]s.lubdub_rank IS NULL AND %[1]s.lubdub_not_before IS NULL
        OR coalesce(%[1]s.assigned_to, '') <> %[1]s.lubdub_filed_to OR coalesce(%[1]s.priority, '') <> %[1]s.lubdub_filed_priority
      THEN %[1]s.id IS :: STRING NOT NULL AND %[1]s.id <> ''
        AND (coalesce(%[1]s.assigned_to, '') <> '' OR coalesce(%[1]s.description, '') <> '') END`, variable)
}

func indexHint(sel driver.Select, schema int64) string {
	n := nodeOf(sel.Kind)
	index, ok := driver.IndexFor(sel, schema)
	if sel.Keys != nil && sel.Kind != driver.LegacyBeat && sel.Kind.Since() <= schema {
		index.Fields, ok = []string{n.key}, true
	}
	if !ok {
		return ""
	}
	return fmt.Sprintf(" USING INDEX SEEK n:%s(%s)", n.label, strings.Join(index.Fields, ", "))
}

// conditions is Cypher that tests a node, or a map, for the keys and conditions of sel.
func conditions(variable string, sel driver.Select, param func(name string, value any) string) string {
	var tests []string
	if sel.Keys != nil {
		tests = append(tests, variable+"."+nodeOf(sel.Kind).key+" IN "+param("keys", sel.Keys))
	}
	for i, cond := range sel.Where {
		if cond.Op == driver.Undated && variable != "n" {
			continue // the projection has given a local time its zone
		}
		test := variable + "." + cond.Field + " " + operator(cond.Op)
		if cond.Value != nil {
			test += " " + param(fmt.Sprintf("v%d", i), cond.Value)
		}
		if cond.Op == driver.HasOneOf {
			test = "any(one IN " + test + ")"
		}
		tests = append(tests, test)
	}
	return cmp.Or(strings.Join(tests, " AND "), "true")
}

func operator(op driver.Op) string {
	return [...]string{
		driver.Equal: "=", driver.Unequal: "<>", driver.OneOf: "IN", driver.HasOneOf: "WHERE one IN",
		driver.AtMost: "<=", driver.AtLeast: ">=",
		driver.Due: "<= now", driver.Present: "IS NOT NULL", driver.Absent: "IS NULL",
		driver.Undated: "IS NOT :: ZONED DATETIME NOT NULL",
	}[op]
}

package neo4jstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/seam"
)

func (s *store) Load(ctx context.Context, selects ...seam.Select) (seam.Snapshot, error) {
	cypher, args := loadStatement(selects)
	row, err := s.call(ctx, reads, cypher, args)
	if err != nil {
		return seam.Snapshot{}, err
	}
	snapshot := seam.Snapshot{Now: toTime(row[0]), Records: make([][]seam.Record, len(selects))}
	for i, sel := range selects {
		values, _ := row[i+1].([]any)
		records := make([]seam.Record, len(values))
		for j, value := range values {
			records[j] = toRecord(sel.Kind, value)
		}
		snapshot.Records[i] = records
	}
	return snapshot, nil
}

// loadStatement reads every select in one round trip, as one row of lists.
func loadStatement(selects []seam.Select) (string, params) {
	var cypher strings.Builder
	args := params{}
	cypher.WriteString("WITH " + clock + " AS now\n")
	columns := "now"
	for i, sel := range selects {
		column := fmt.Sprintf("r%d", i)
		fmt.Fprintf(&cypher, "CALL { WITH now\n  %s\n  RETURN collect(found) AS %s }\n", selectClauses(sel, column, args), column)
		columns += ", " + column
	}
	return cypher.String() + "RETURN " + columns, args
}

// selectClauses binds found to each record. Its parameters start with prefix.
func selectClauses(sel seam.Select, prefix string, args params) string {
	param := func(name string, value any) string {
		args[prefix+name] = toParam(value)
		return "$p." + prefix + name
	}
	var match string
	switch sel.View {
	case seam.Depths:
		return `MATCH (n:Task) USING INDEX SEEK n:Task(status) WHERE n.status = 'pending' AND n.lubdub_queue IS NOT NULL
  WITH n.lubdub_queue AS queue, count(*) AS depth WITH {id: queue, depth: depth} AS found`
	case seam.Heads:
		match = "MATCH (q:LubdubQueue) WITH q.key AS queue"
		if sel.Keys != nil {
			match = "UNWIND " + param("keys", sel.Keys) + " AS queue"
		}
		// One seek settles an empty queue, which most are.
		match += fmt.Sprintf(`
  CALL { WITH queue %s RETURN t.lubdub_rank AS first }
  UNWIND range(first, %d) AS rank
  CALL { WITH queue, rank %s RETURN t AS n } WITH n`, seekHead(">= 0"), seam.LastRank, seekHead("= rank"))
	case seam.Unfiled:
		match = `MATCH (n:Task) USING INDEX SEEK n:Task(status) WHERE n.status = 'pending'
    AND (n.lubdub_rank IS NULL AND n.lubdub_not_before IS NULL
      OR coalesce(n.assigned_to, '') <> n.lubdub_filed_to OR coalesce(n.priority, '') <> n.lubdub_filed_priority)
    AND n.id IS :: STRING NOT NULL AND n.id <> '' WITH n`
	default:
		match = plainMatch(sel, param)
	}
	if sel.Limit > 0 {
		match += " LIMIT " + param("limit", sel.Limit)
	}
	return match + "\n  WITH " + projection("n", sel.Kind, sel.Omit) + " AS found"
}

func plainMatch(sel seam.Select, param func(name string, value any) string) string {
	n := nodeOf(sel.Kind)
	match := "MATCH (n:" + n.label + ")"
	index, ok := seam.IndexFor(sel)
	if sel.Keys != nil && sel.Kind != seam.LegacyBeat {
		index.Fields, ok = []string{n.key}, true
	}
	if ok {
		match += fmt.Sprintf(" USING INDEX SEEK n:%s(%s)", n.label, strings.Join(index.Fields, ", "))
	}
	var tests []string
	if sel.Keys != nil {
		tests = append(tests, "n."+n.key+" IN "+param("keys", sel.Keys))
	}
	for i, cond := range sel.Where {
		test := "n." + cond.Field + " " + operator(cond.Op)
		if cond.Value != nil {
			test += " " + param(fmt.Sprintf("v%d", i), cond.Value)
		}
		tests = append(tests, test)
	}
	if len(tests) > 0 {
		match += " WHERE " + strings.Join(tests, " AND ")
	}
	match += " WITH n"
	if sel.OrderBy != "" {
		match += " ORDER BY n." + sel.OrderBy
		if sel.Descending {
			match += " DESC"
		}
	}
	return match
}

func operator(op seam.Op) string {
	return [...]string{
		seam.Equal: "=", seam.Unequal: "<>", seam.OneOf: "IN", seam.AtMost: "<=", seam.AtLeast: ">=",
		seam.Due: "<= now", seam.Present: "IS NOT NULL", seam.Absent: "IS NULL",
	}[op]
}

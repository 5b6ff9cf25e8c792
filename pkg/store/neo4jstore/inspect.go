package neo4jstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Maintained = (*store)(nil)

// Inspect uses only Cypher that old servers accept too, so that it can name their version.
func (s *store) Inspect(ctx context.Context) (driver.Inspection, error) {
	found := driver.Inspection{Product: "Neo4j"}
	rows, err := s.query(ctx, reads,
		"CALL dbms.components() YIELD name, versions WHERE name = 'Neo4j Kernel' RETURN versions[0]", nil)
	if err != nil {
		return found, err
	}
	for _, row := range rows {
		found.Version, _ = row.Values[0].(string)
	}
	stored, err := s.readHeader(ctx)
	found.SetUp, found.Schema = stored.format != 0, stored.schema
	if !found.SetUp {
		return found, s.explain(ctx, err)
	}

	rows, err = s.query(ctx, reads, `SHOW INDEXES YIELD name, state, type, entityType, labelsOrTypes, properties
WHERE type = 'RANGE' AND entityType = 'NODE' RETURN name, state, labelsOrTypes[0], properties`, nil)
	if err != nil {
		return found, err
	}
	type index struct{ name, state string }
	byCoverage := map[string]index{} // the graph's own index serves as well as lubdub's
	for _, row := range rows {
		v := row.Values
		byCoverage[coverage(fmt.Sprint(v[2]), toTexts(v[3])...)] = index{fmt.Sprint(v[0]), fmt.Sprint(v[1])}
	}
	for _, needed := range neededCoverage(stored.schema) {
		switch index := byCoverage[needed]; index.state {
		case "":
			found.Missing = append(found.Missing, needed)
		case "POPULATING":
			found.Building = append(found.Building, index.name)
		case "FAILED":
			found.Failed = append(found.Failed, index.name)
		}
	}
	return found, nil
}

func coverage(label string, fields ...string) string {
	return label + "(" + strings.Join(fields, ", ") + ")"
}

func neededCoverage(schema int64) []string {
	var needed []string
	for _, item := range schemaItems() {
		if item.since <= schema {
			needed = append(needed, coverage(item.label, item.fields...))
		}
	}
	return needed
}

func (s *store) Count(ctx context.Context, sel driver.Select) (int, error) {
	schema, err := s.storedSchema(ctx, reads)
	if err != nil {
		return 0, err
	}
	args := params{}
	row, err := s.call(ctx, reads, "WITH "+clock+" AS now\n"+selectClauses(sel, schema, "r", args)+"\nRETURN count(*)", args)
	if err != nil {
		return 0, err
	}
	return toCount(row[0]), nil
}

const badTaskIDsStatement = `
MATCH (t:Task)
WITH CASE WHEN t.id IS :: STRING NOT NULL AND t.id <> '' THEN t.id END AS id,
     count(*) AS tasks, count(CASE WHEN t.status IN ['pending', 'in_progress'] THEN 1 END) AS open
WHERE open > 0 AND (id IS NULL OR tasks > 1)
RETURN sum(CASE WHEN id IS NULL THEN open END), collect(id)[..$p.limit]`

func (s *store) BadTaskIDs(ctx context.Context, limit int) (unusable int, shared []string, err error) {
	row, err := s.call(ctx, reads, badTaskIDsStatement, params{"limit": limit})
	if err != nil {
		return 0, nil, err
	}
	return toCount(row[0]), toTexts(row[1]), nil
}

func toCount(value any) int {
	count, _ := value.(int64)
	return int(count)
}

func toTexts(value any) []string {
	list, _ := value.([]any)
	texts := make([]string, len(list))
	for i, item := range list {
		texts[i] = fmt.Sprint(item)
	}
	return texts
}

package neo4jstore

import (
	"context"
	"fmt"
	"slices"

	"github.com/lubdub-go/lubdub/internal/base/errs"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

var _ driver.Graph = (*store)(nil)

// printOf is Cypher for a value's type and contents as one text, or null for no value.
func printOf(value string) string {
	return fmt.Sprintf("reduce(text = valueType(%[1]s), item IN [] + %[1]s | "+
		"text + ' ' + toString(size(toString(item))) + ':' + toString(item))", value)
}

// nodeColumns is Cypher that returns n, with the properties that a list names, for readNodes.
func nodeColumns(kind driver.Kind, names string) string {
	return fmt.Sprintf("RETURN elementId(n), n.%s, labels(n), [name IN %s | [name, %s, %s]]",
		nodeOf(kind).key, names, zoned("n[name]"), printOf("n[name]"))
}

func (s *store) readNodes(ctx context.Context, cypher string, args params) ([]driver.Node, error) {
	rows, err := s.query(ctx, reads, cypher, args)
	nodes := make([]driver.Node, len(rows))
	for i, row := range rows {
		n := driver.Node{Record: driver.Record{Props: driver.Props{}}, Labels: toTexts(row.Values[2]),
			Prints: map[string]string{}}
		n.ID, _ = row.Values[0].(string)
		n.Key, _ = row.Values[1].(string)
		props, _ := row.Values[3].([]any)
		for _, prop := range props {
			parts, _ := prop.([]any)
			name, _ := parts[0].(string)
			n.Props[name] = parts[1]
			n.Prints[name], _ = parts[2].(string)
		}
		nodes[i] = n
	}
	return nodes, err
}

func (s *store) Nodes(ctx context.Context, kind driver.Kind, keys []string) ([]driver.Node, error) {
	match := "MATCH (n:" + nodeOf(kind).label + ") "
	if keys != nil {
		match += "WHERE n." + nodeOf(kind).key + " IN $keys "
	}
	return s.readNodes(ctx, match+nodeColumns(kind, "keys(n)"), params{"keys": keys})
}

func (s *store) Unzoned(ctx context.Context, kind driver.Kind, after string, limit int) ([]driver.Node, error) {
	// A missing property is of every type, so it is not listed.
	cypher := "MATCH (n:" + nodeOf(kind).label + `) WHERE elementId(n) > $after
WITH n, [name IN $stamps WHERE NOT n[name] IS :: ZONED DATETIME] AS names WHERE size(names) > 0
WITH n, names ORDER BY elementId(n) LIMIT $limit
` + nodeColumns(kind, "names")
	return s.readNodes(ctx, cypher, params{"after": after, "limit": limit, "stamps": nodeOf(kind).stamps})
}

func (s *store) SetUp(ctx context.Context, properties []string) error {
	s.properties.Store(&properties)
	if err := s.prepare(ctx, reads); err != nil { // it refuses a later format
		return err
	}
	return s.explain(ctx, s.createSchema(ctx, 0))
}

func (s *store) Replace(ctx context.Context, kind driver.Kind, nodes []driver.Node) (int, error) {
	rows := make([]any, len(nodes))
	for i, n := range nodes {
		var props []any
		for name, value := range n.Props {
			props = append(props, []any{name, toParam(value), n.Prints[name]})
		}
		rows[i] = params{"id": n.ID, "props": props}
	}
	cypher := fmt.Sprintf(`
UNWIND $p.rows AS row
MATCH (n) WHERE elementId(n) = row.id
WITH n, row ORDER BY n.%s
%s
WITH n, [prop IN row.props WHERE n:%s AND %s = prop[2]] AS props
FOREACH (prop IN props | SET n[prop[0]] = prop[1])
RETURN sum(size(props))`, nodeOf(kind).key, lock("n"), nodeOf(kind).label, printOf("n[prop[0]]"))
	row, err := s.call(ctx, repeatable, cypher, params{"rows": rows})
	if err != nil {
		return 0, err
	}
	return toCount(row[0]), nil
}

// relationshipBatch bounds how long a merge keeps an agent locked.
const relationshipBatch = 1000

// mergeStatement takes locks in a commit's order: the agents lock, the tasks whose
// links will move, then the agent. It deletes before it writes, since a unique value
// cannot be in two places. It never detaches: a link that arrives late fails the
// statement instead of being lost.
var mergeStatement = `
MERGE (l:LubdubLock {key: $p.lock}) ` + lock("l") + `
WITH COLLECT { UNWIND $p.nodes AS row MATCH (n) WHERE elementId(n) = row.id RETURN n } AS nodes
WITH nodes, nodes[0] AS kept, nodes[1..] AS rest
WITH nodes, kept, rest,
     COLLECT { UNWIND rest AS n MATCH (n)--(t) WITH t LIMIT $p.batch WITH t WHERE t:Task RETURN t ORDER BY t.id }
     + COLLECT { MATCH (a:Agent {name: $p.name}) RETURN a } + nodes AS locks
FOREACH (n IN locks | ` + lock("n") + `)
WITH nodes, kept, rest, size(nodes) = size($p.nodes) AND all(i IN range(0, size(nodes) - 1) WHERE
  size(keys(nodes[i])) = $p.nodes[i].size
  AND all(fact IN $p.nodes[i].facts WHERE coalesce(` + printOf("nodes[i][fact[0]]") + ` = fact[1], false))
  AND all(name IN $p.nodes[i].agreed WHERE coalesce(nodes[i][name] = kept[name], false))) AS ok
CALL {
  WITH kept, rest, ok
  UNWIND CASE WHEN ok THEN rest ELSE [] END AS n
  MATCH (n)-[r]-()
  WITH DISTINCT kept, rest, r LIMIT $p.batch
  WITH kept, rest, collect(r) AS links
  FOREACH (r IN links | ` + lock("r") + `)
  WITH links, [r IN links | {type: type(r), props: properties(r),
    ends: [n IN [startNode(r), endNode(r)] | CASE WHEN n IN rest THEN kept ELSE n END]}] AS copies
  FOREACH (r IN links | DELETE r)
  WITH copies
  UNWIND copies AS copy
  WITH copy, copy.ends[0] AS source, copy.ends[1] AS target
  CREATE (source)-[new:$(copy.type)]->(target)
  SET new = copy.props
  RETURN count(*) AS moved
}
WITH nodes, kept, rest, ok, moved, ok AND moved < $p.batch AS done
CALL {
  WITH nodes, kept, rest, done
  WITH nodes, kept, rest WHERE done
  WITH kept, rest, [copy IN $p.copies | {name: copy.target, value: nodes[copy.node][copy.source]}] AS props,
       reduce(found = [], n IN rest | found + [label IN labels(n) WHERE label <> 'AgentHeartbeat']) AS added
  FOREACH (n IN rest | DELETE n)
  FOREACH (prop IN props | SET kept[prop.name] = prop.value)
  FOREACH (label IN added | SET kept:$(label))
}
RETURN ok, moved, done`

func (s *store) Merge(ctx context.Context, merge driver.Merge) (moved int, done bool, err error) {
	if err := s.prepare(ctx, repeatable); err != nil {
		return 0, false, err
	}
	rows, err := s.retry(ctx, repeatable, mergeStatement, params{"p": mergeParams(merge)})
	switch {
	case serverCode(err) == "Neo.ClientError.Schema.ConstraintValidationFailed":
		return 0, false, errs.New(driver.ErrConstraint, "a constraint forbids it: %s", causeOf(err))
	case err != nil:
		return 0, false, s.explain(ctx, err)
	case len(rows) != 1 || rows[0].Values[0] != true:
		return 0, false, driver.ErrConflict
	}
	return toCount(rows[0].Values[1]), rows[0].Values[2] == true, nil
}

func mergeParams(merge driver.Merge) params {
	nodes, copies := []any{}, []any{}
	for _, n := range merge.Nodes {
		facts, agreed := []any{}, []any{}
		for name, text := range n.Prints {
			if slices.Contains(merge.Agreed, name) && slices.Contains(n.Labels, nodeOf(driver.Agent).label) {
				agreed = append(agreed, name)
			} else {
				facts = append(facts, []any{name, text})
			}
		}
		nodes = append(nodes, params{"id": n.ID, "size": len(n.Prints), "facts": facts, "agreed": agreed})
	}
	for _, c := range merge.Copies {
		copies = append(copies, params{"node": c.From, "source": c.Name, "target": c.As})
	}
	return params{"lock": agentsLock, "name": merge.Name, "nodes": nodes, "copies": copies, "batch": relationshipBatch}
}

package neo4jstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/seam"
)

// node is how a kind of record lies in the graph.
type node struct {
	label, key string
	// stamps are the times that other programs write too, in any type.
	stamps []string
}

func nodeOf(kind seam.Kind) node {
	switch kind {
	case seam.Agent:
		return node{"Agent", "name", []string{seam.InfraHeartbeat, seam.LastHeartbeat}}
	case seam.Task:
		return node{"Task", "id", []string{"created_at", "claimed_at", "completed_at"}}
	case seam.LegacyBeat:
		return node{"AgentHeartbeat", "agent", []string{seam.LastSeen}}
	case seam.Failover:
		return node{"FailoverEvent", "id", nil}
	case seam.Notification:
		return node{"Notification", "id", []string{"created_at"}}
	default:
		return node{"Lubdub" + strings.ToUpper(string(kind[:1])) + string(kind[1:]), "key", nil}
	}
}

// shared reports whether other programs write the label too, so that its key may not be unique.
func (n node) shared() bool { return !strings.HasPrefix(n.label, "Lubdub") }

func (s *store) readFormat(ctx context.Context) (int64, error) {
	rows, err := s.retry(ctx, reads, "MATCH (m:LubdubMeta {key: 'format'}) RETURN m.format", nil)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	format, _ := rows[0].Values[0].(int64)
	return format, nil
}

// schemaItem is an index or a constraint, and what to settle for if the graph forbids it.
type schemaItem struct{ create, fallback string }

func schemaItems() []schemaItem {
	index := func(name, label string, fields ...string) string {
		return fmt.Sprintf("CREATE INDEX %s IF NOT EXISTS FOR (n:%s) ON (n.%s)", name, label, strings.Join(fields, ", n."))
	}
	unique := func(name, label, field string) string {
		return fmt.Sprintf("CREATE CONSTRAINT %s IF NOT EXISTS FOR (n:%s) REQUIRE n.%s IS UNIQUE", name, label, field)
	}
	items := []schemaItem{
		{create: unique("lubdub_lock_key", "LubdubLock", "key")},
	}
	for _, kind := range writableKinds() {
		n, name := nodeOf(kind), "lubdub_"+string(kind)+"_key"
		switch {
		case kind == seam.Agent: // a constraint would break programs that make duplicates
			items = append(items, schemaItem{create: index(name, n.label, n.key)})
		case n.shared(): // a plain index would keep their owner from adding a constraint later
			items = append(items, schemaItem{unique(name, n.label, n.key), index(name, n.label, n.key)})
		default:
			items = append(items, schemaItem{create: unique(name, n.label, n.key)})
		}
	}
	for _, i := range seam.Indexes() {
		name, label := "lubdub_"+i.Name, nodeOf(i.Kind).label
		if i.Unique {
			items = append(items, schemaItem{create: unique(name, label, i.Fields[0])})
		} else {
			items = append(items, schemaItem{create: index(name, label, i.Fields...)})
		}
	}
	return items
}

// createSchema can be interrupted, repeated, and run by many processes at once.
// The format is recorded last, so that it proves the rest.
func (s *store) createSchema(ctx context.Context) error {
	for _, item := range schemaItems()[s.defined:] {
		err := s.define(ctx, item.create)
		if item.fallback != "" && strings.Contains(serverCode(err), ".Schema.") {
			err = s.define(ctx, item.fallback)
		}
		if err != nil {
			return err
		}
		s.defined++
	}
	const await = "SHOW INDEXES YIELD name, state WHERE name STARTS WITH 'lubdub_' AND state = 'POPULATING' RETURN name"
	building, err := s.retry(ctx, repeatable, await, nil)
	if err != nil {
		return err
	}
	for _, row := range building {
		if _, err := s.retry(ctx, repeatable, "CALL db.awaitIndex($name, 3600)", params{"name": row.Values[0]}); err != nil {
			return err
		}
	}
	_, err = s.retry(ctx, repeatable, "MERGE (m:LubdubMeta {key: 'format'}) ON CREATE SET m.format = $format", params{"format": seam.Format})
	return err
}

// define repeats a definition that collided with another process's identical one.
func (s *store) define(ctx context.Context, cypher string) (err error) {
	for range 3 {
		_, err = s.retry(ctx, repeatable, cypher, nil)
		if !strings.Contains(serverCode(err), ".Schema.") {
			break
		}
	}
	return err
}

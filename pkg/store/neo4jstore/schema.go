package neo4jstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/neo4j/neo4j-go-driver/v5/neo4j"

	"github.com/lubdub-go/lubdub/internal/base/random"
	"github.com/lubdub-go/lubdub/internal/base/timing"
	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// node is how a kind of record lies in the graph.
type node struct {
	label, key string
	// stamps are the times that other programs write too, in any type.
	stamps []string
}

func nodeOf(kind driver.Kind) node {
	switch kind {
	case driver.Agent:
		return node{"Agent", "name", []string{driver.InfraHeartbeat, driver.LastHeartbeat}}
	case driver.Task:
		return node{"Task", "id", []string{"created_at", "claimed_at", "completed_at"}}
	case driver.LegacyBeat:
		return node{"AgentHeartbeat", "agent", []string{driver.LastSeen}}
	case driver.Failover:
		return node{"FailoverEvent", "id", nil}
	case driver.Notification:
		return node{"Notification", "id", []string{"created_at"}}
	default:
		return node{"Lubdub" + strings.ToUpper(string(kind[:1])) + string(kind[1:]), "key", nil}
	}
}

// shared reports whether other programs write the label too, so that its key may not be unique.
func (n node) shared() bool { return !strings.HasPrefix(n.label, "Lubdub") }

// header is what a graph says of lubdub's set-up. The format is 0 before that.
type header struct {
	format, schema int64
	setUpAt, now   time.Time
}

const headerStatement = "OPTIONAL MATCH (m:LubdubMeta {key: 'format'}) RETURN m.format, m.schema, m.set_up_at, datetime()"

func (s *store) readHeader(ctx context.Context) (h header, err error) {
	rows, err := s.retry(ctx, reads, headerStatement, nil)
	if err != nil {
		return h, err
	}
	row := rows[0].Values
	h.format, _ = row[0].(int64)
	h.schema, _ = row[1].(int64)
	h.setUpAt, h.now = toTime(row[2]), toTime(row[3])
	return h, nil
}

// recordSchema never lowers the number, which a later release may have raised.
var recordSchema = `
MERGE (m:LubdubMeta {key: 'format'}) ON CREATE SET m.format = $format, m.set_up_at = datetime()
` + lock("m") + `
WITH m WHERE coalesce(m.schema, 0) < $schema
SET m.schema = $schema`

// schemaItem is an index, or a constraint with its index.
type schemaItem struct {
	name, label string
	fields      []string
	unique      bool
	// optional means that a plain index will do where the graph forbids the constraint.
	optional bool
	since    int64
}

func schemaItems() []schemaItem {
	items := []schemaItem{{name: "lubdub_lock_key", label: "LubdubLock", fields: []string{"key"}, unique: true}}
	for _, kind := range writableKinds() {
		n := nodeOf(kind)
		// A constraint on Agent would break programs that make duplicates. On the other
		// shared labels, a plain index would keep their owner from adding a constraint later.
		items = append(items, schemaItem{
			name: "lubdub_" + string(kind) + "_key", label: n.label, fields: []string{n.key},
			unique: kind != driver.Agent, optional: n.shared(), since: kind.Since(),
		})
	}
	for _, i := range driver.Indexes() {
		items = append(items, schemaItem{
			name: "lubdub_" + i.Name, label: nodeOf(i.Kind).label, fields: i.Fields, unique: i.Unique, since: i.Since,
		})
	}
	return items
}

// createSchema adds what the schemas from first on have. It can be interrupted, repeated, and run by
// many processes at once. The numbers are recorded last, so that they prove the rest.
func (s *store) createSchema(ctx context.Context, first int64) error {
	if err := s.createNames(ctx); err != nil {
		return err
	}
	for _, item := range schemaItems() {
		if item.since < first {
			continue
		}
		define := s.createIndex
		if item.unique {
			define = s.createConstraint
		}
		if err := define(ctx, item); err != nil {
			return err
		}
		s.defined.Add(1)
	}
	const building = "SHOW INDEXES YIELD name, state WHERE name STARTS WITH 'lubdub_' AND state = 'POPULATING' RETURN name"
	rows, err := s.retry(ctx, repeatable, building, nil)
	if err != nil {
		return err
	}
	for _, row := range rows {
		if _, err := s.retry(ctx, repeatable, "CALL db.awaitIndex($name, 3600)", params{"name": row.Values[0]}); err != nil {
			return err
		}
	}
	_, err = s.retry(ctx, repeatable, recordSchema, params{"format": driver.Format, "schema": driver.Schema})
	if err == nil {
		s.schema.Store(driver.Schema)
	}
	return err
}

func schemaRefusal(err error) bool { return strings.Contains(serverCode(err), ".Schema.") }

func (s *store) createIndex(ctx context.Context, item schemaItem) error {
	cypher := fmt.Sprintf("CREATE INDEX %s IF NOT EXISTS FOR (n:%s) ON (n.%s)", item.name, item.label,
		strings.Join(item.fields, ", n."))
	_, err := s.retry(ctx, repeatable, cypher, nil)
	if schemaRefusal(err) { // it collided with another process's
		_, err = s.retry(ctx, repeatable, cypher, nil)
	}
	return err
}

func (s *store) createConstraint(ctx context.Context, item schemaItem) error {
	cypher := fmt.Sprintf("CREATE CONSTRAINT %s IF NOT EXISTS FOR (n:%s) REQUIRE n.%s IS UNIQUE", item.name,
		item.label, item.fields[0])
	for refusals := 0; ; {
		_, refusal := s.retry(ctx, repeatable, cypher, nil)
		if !schemaRefusal(refusal) {
			return refusal
		}
		switch unfinished, err := s.clearUnfinished(ctx, item.name); {
		case err != nil:
			return err
		case unfinished:
		case refusals == 0: // another process may have finished it since
			refusals++
		case item.optional:
			item.name += "_plain"
			return s.createIndex(ctx, item)
		default:
			return refusal
		}
	}
}

// clearUnfinished reports whether a constraint has its index and nothing more.
// A creation that was cut off leaves that behind, populating for ever, so the
// index is dropped unless somebody is still at work on it.
func (s *store) clearUnfinished(ctx context.Context, name string) (unfinished bool, err error) {
	finds := func(cypher string) bool {
		var rows []*neo4j.Record
		if err == nil {
			rows, err = s.retry(ctx, repeatable, cypher, params{"name": name})
		}
		return len(rows) > 0
	}
	const orphan = "SHOW INDEXES YIELD name, owningConstraint WHERE name = $name AND owningConstraint IS NULL RETURN name"
	const atWork = "SHOW TRANSACTIONS YIELD currentQuery " +
		"WHERE currentQuery STARTS WITH 'CREATE CONSTRAINT ' + $name + ' ' RETURN currentQuery"
	if !finds(orphan) {
		return false, err
	}
	timing.Sleep(ctx, random.Around(500*time.Millisecond))
	if !finds(atWork) && finds(orphan) {
		if finds("DROP INDEX " + name + " IF EXISTS"); schemaRefusal(err) { // it has its constraint after all
			err = nil
		}
	}
	return true, err
}

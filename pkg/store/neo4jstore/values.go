package neo4jstore

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// zoned is Cypher for a value, with a LocalDateTime placed in UTC. The driver
// would place it in the process's zone, where some times of day do not exist.
func zoned(value string) string {
	return fmt.Sprintf(
		"CASE WHEN %[1]s IS :: LOCAL DATETIME NOT NULL THEN datetime({datetime: %[1]s, timezone: 'UTC'}) ELSE %[1]s END", value)
}

// projection is Cypher for the properties of the node in a variable.
func projection(variable string, kind driver.Kind, omit []string) string {
	parts := []string{".*"}
	for _, field := range nodeOf(kind).stamps {
		parts = append(parts, field+": "+zoned(variable+"."+field))
	}
	for _, field := range omit {
		parts = append(parts, field+": null")
	}
	return variable + " {" + strings.Join(parts, ", ") + "}"
}

// selected is Cypher for the properties that sel asks for. A map made with .* keeps
// every property in the server's memory, even one that it goes on to replace.
func selected(variable string, sel driver.Select) string {
	if len(sel.Only) == 0 {
		return projection(variable, sel.Kind, sel.Omit)
	}
	n := nodeOf(sel.Kind)
	names := append([]string{n.key}, sel.Only...)
	if sel.View == driver.Heads { // what is tested again
		names = append(names, driver.Status, driver.QueueName, driver.Rank, driver.Order, driver.AssignedTo, driver.FiledTo)
	}
	for _, cond := range sel.Where {
		names = append(names, cond.Field)
	}
	slices.Sort(names)
	var parts []string
	for _, name := range slices.Compact(names) {
		value := variable + "." + name
		if slices.Contains(n.stamps, name) {
			value = zoned(value)
		}
		parts = append(parts, name+": "+value)
	}
	for _, name := range sel.Clip { // the start of a text shares its memory with the whole, until something is added
		parts = append(parts, fmt.Sprintf(`%[2]s: [text IN [%[1]s.%[2]s] |
      CASE WHEN text IS :: STRING NOT NULL AND size(text) > %[3]d THEN left(text, %[3]d) + '…' ELSE text END][0]`,
			variable, name, driver.ClipLength))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

func toRecord(kind driver.Kind, value any) driver.Record {
	props, _ := value.(map[string]any)
	key, _ := props[nodeOf(kind).key].(string)
	return driver.Record{Key: key, Props: props}
}

func toTime(value any) time.Time {
	t, _ := value.(time.Time)
	return t.UTC()
}

// toParam prepares a value for the driver, which cannot send the zone "Local".
func toParam(value any) any {
	if t, ok := value.(time.Time); ok {
		return t.UTC()
	}
	return value
}

func toParams(props driver.Props) params {
	out := make(params, len(props))
	for name, value := range props {
		out[name] = toParam(value)
	}
	return out
}

// deadlineParam puts a missing deadline out of reach.
func deadlineParam(deadline time.Time) time.Time {
	if deadline.IsZero() {
		return time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)
	}
	return deadline.UTC()
}

// lock is Cypher that takes a node's write lock and changes nothing. Neo4j is
// read-committed, so a test is worth something only after it.
//
// The first write to a node has to be this or another plain SET, on a variable
// that a MATCH or a MERGE bound. On a FOREACH's variable, or in a SET that reads
// what it sets, the server waits for the node while it holds the lock on the
// node's links, and so deadlocks with whoever has the node.
func lock(variable string) string {
	return fmt.Sprintf("SET %[1]s.lubdub_lock = true REMOVE %[1]s.lubdub_lock", variable)
}

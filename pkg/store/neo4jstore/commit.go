package neo4jstore

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// commitStatement locks every record in order, tests every fact, and only then
// writes. It is one text for every commit but an owner's, so the server has
// planned it long before a failure needs it: planning takes up to a second.
func commitStatement(schema int64) string {
	return `
FOREACH (key IN $p.locks | MERGE (l:LubdubLock {key: key}) ` + lock("l") + `)
WITH ` + findChanged(schema) + ` AS changes
CALL { WITH changes UNWIND changes AS x UNWIND x.nodes AS n MATCH (n) ` + lock("n") + ` }
WITH changes
CALL {
  UNWIND $p.sequence AS key
  MERGE (s:LubdubMeta {key: key}) ` + lock("s") + `
  RETURN collect(s)[0] AS sequence
}
WITH sequence, coalesce(sequence.seq, 0) AS last, ` + clock + ` AS now,
  [x IN changes | x {.*, broken: [n IN x.nodes | [f IN x.row.facts WHERE NOT ` + factHolds + ` | f[0]]]}] AS changes
WITH sequence, last, now, changes, now <= $p.deadline AND all(x IN changes WHERE
  CASE WHEN size(x.nodes) = 0 THEN x.row.absent
       WHEN x.row.twins THEN x.row.present AND none(name IN x.broken[0] WHERE all(names IN x.broken WHERE name IN names))
       ELSE x.row.present AND [] IN x.broken END) AS ok
CALL {
  WITH sequence, last, now, changes, ok
  UNWIND CASE WHEN ok THEN changes ELSE [] END AS x
  WITH sequence, last, now, x, x.row AS row
  CALL {
    WITH x, row
    WITH row WHERE row.label IS NOT NULL AND size(x.nodes) = 0
    CREATE (new:$(row.label)) SET new += row.identity
    RETURN collect(new) AS created
  }
  UNWIND created + [i IN range(0, size(x.nodes) - 1) WHERE row.twins OR x.broken[i] = [] | x.nodes[i]] AS n
  SET n += row.set
  FOREACH (name IN row.stamp | SET n[name] = now)
  FOREACH (number IN row.number | SET n.seq = last + number, sequence.seq = last + number)
  FOREACH (link IN CASE WHEN row.unlink THEN [(n)-[r:CLAIMED_BY|WORKS_ON]-(other)
    WHERE other:Agent AND NOT row.twins
      OR other:Task AND row.twins AND coalesce(other.status, '') <> 'in_progress' | r] END | DELETE link)
  FOREACH (holder IN [name IN row.link | COLLECT { MATCH (a:Agent {name: name}) USING INDEX SEEK a:Agent(name) RETURN a }[0]] |
    FOREACH (a IN CASE WHEN holder IS NOT NULL THEN [holder] END | CREATE (n)-[:CLAIMED_BY]->(a)-[:WORKS_ON]->(n)))
  FOREACH (_ IN row.delete | DETACH DELETE n)
}
RETURN now, ok`
}

// factHolds is Cypher that tests the fact f on the node n. A fact is [name, value],
// or for a time [name, null, seconds, nanoseconds], because two DateTimes of
// one instant are unequal if their zones differ.
var factHolds = `
  CASE WHEN size(f) = 2 THEN coalesce(n[f[0]] = f[1], n[f[0]] IS NULL AND f[1] IS NULL)
       ELSE any(t IN [` + zoned("n[f[0]]") + `] WHERE
         CASE WHEN t IS :: ZONED DATETIME NOT NULL THEN t.epochSeconds = f[2] AND t.nanosecond = f[3] ELSE false END)
  END`

// findChanged is Cypher for a list of each change with its nodes, in lock order.
func findChanged(schema int64) string {
	var lists []string
	for _, kind := range writableKinds() {
		n, hint := nodeOf(kind), indexHint(driver.Select{Kind: kind, Keys: []string{}}, schema)
		const list = "[row IN $p.%s | {row: row, nodes: COLLECT { MATCH (n:%s {%s: row.key})%s RETURN n }}]"
		lists = append(lists, fmt.Sprintf(list, kind, n.label, n.key, hint))
	}
	return strings.Join(lists, "\n   + ")
}

func writableKinds() []driver.Kind {
	return slices.DeleteFunc(driver.Kinds(), func(kind driver.Kind) bool { return kind == driver.LegacyBeat })
}

func (s *store) Commit(ctx context.Context, commit driver.Commit) (time.Time, error) {
	schema, err := s.storedSchema(ctx, once)
	if err != nil {
		return time.Time{}, err
	}
	cypher, args := ownerStatement, ownerParams(commit)
	if args == nil {
		cypher, args = commitStatement(schema), commitParams(commit, schema)
	}
	row, err := s.call(ctx, once, cypher, args)
	if err != nil {
		return time.Time{}, err
	}
	if row[1] != true {
		return toTime(row[0]), driver.ErrConflict
	}
	return toTime(row[0]), nil
}

func commitParams(commit driver.Commit, schema int64) params {
	changes := commit.InLockOrder()
	rows, appended := map[driver.Kind][]any{}, 0
	args := params{"deadline": deadlineParam(commit.Deadline), "locks": creationLocks(changes, schema), "sequence": []any{}}
	for _, change := range changes {
		row := changeParam(change)
		if change.Kind == driver.Event && change.Expect == driver.New {
			appended++
			row["number"], args["sequence"] = []any{appended}, []any{driver.SequenceKey}
		}
		rows[change.Kind] = append(rows[change.Kind], row)
	}
	for _, kind := range writableKinds() {
		args[string(kind)] = append([]any{}, rows[kind]...)
	}
	return args
}

func factsParam(facts driver.Props) []any {
	list := make([]any, 0, len(facts))
	for name, value := range facts {
		if t, ok := value.(time.Time); ok {
			list = append(list, []any{name, nil, t.Unix(), t.Nanosecond()})
		} else {
			list = append(list, []any{name, value})
		}
	}
	return list
}

func changeParam(change driver.Change) params {
	row := params{
		"key": change.Key, "facts": factsParam(change.Facts), "set": toParams(change.Set), "stamp": change.Stamp,
		"unlink": change.Unlink, "present": change.Expect.Allows(true), "absent": change.Expect.Allows(false),
		"twins": change.Kind == driver.Agent,
	}
	if n := nodeOf(change.Kind); change.Expect.Creates() {
		// Not in set: writing a unique key again would lock its index entry, out of order.
		row["label"], row["identity"] = n.label, params{n.key: change.Key}
	}
	if change.LinkTo != "" {
		row["link"] = []any{change.LinkTo}
	}
	if change.Delete {
		row["delete"] = []any{true}
	}
	return row
}

// creationLocks names the nodes of lubdub's own under which agents, tasks and kinds beyond
// the stored schema are created. Their graph may have no constraint that would stop a duplicate.
func creationLocks(changes []driver.Change, schema int64) []string {
	const taskStripes = 16
	locks := []string{}
	for _, change := range changes {
		switch {
		case !change.Expect.Creates():
		case change.Kind == driver.Agent:
			locks = append(locks, agentsLock)
		case change.Kind == driver.Task:
			locks = append(locks, fmt.Sprint("tasks/", crc32.ChecksumIEEE([]byte(change.Key))%taskStripes))
		case change.Kind.Since() > schema:
			locks = append(locks, string(change.Kind))
		}
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

const agentsLock = "agents"

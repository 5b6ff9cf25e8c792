package neo4jstore

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/lubdub-go/lubdub/internal/seam"
)

func (s *store) Commit(ctx context.Context, commit seam.Commit) (time.Time, error) {
	cypher, args := commitStatement(commit)
	row, err := s.call(ctx, once, cypher, args)
	if err != nil {
		return time.Time{}, err
	}
	if row[1] != true {
		return toTime(row[0]), seam.ErrConflict
	}
	return toTime(row[0]), nil
}

// group is the changes to one kind. Its flags say which clauses they need, so
// that a small commit is a small statement, and the server has few to plan.
type group struct {
	kind   seam.Kind
	rows   []any
	stamps []string

	guards, creates, deletes, unlinks, links bool
}

// commitStatement locks every record in order, tests every fact, and only then writes.
func commitStatement(commit seam.Commit) (string, params) {
	changes := commit.InLockOrder()
	groups, appended := groupChanges(changes)
	args := params{"deadline": deadlineParam(commit.Deadline)}
	var cypher strings.Builder
	line := func(format string, a ...any) { fmt.Fprintf(&cypher, format+"\n", a...) }

	if locks := creationLocks(changes); len(locks) > 0 {
		args["locks"] = locks
		line("FOREACH (key IN $locks | MERGE (l:LubdubLock {key: key}) %s)", lock("l"))
	}
	carried, tests := "", []string{"($deadline IS NULL OR now <= $deadline)"}
	for _, g := range groups {
		n := nodeOf(g.kind)
		args[string(g.kind)] = g.rows
		line("WITH %s[row IN $%s | {row: row, nodes: COLLECT { MATCH (n:%s {%s: row.key}) RETURN n }}] AS %[2]ss", carried, g.kind, n.label, n.key)
		line("FOREACH (x IN %ss | FOREACH (n IN x.nodes | %s))", g.kind, lock("n"))
		carried += string(g.kind) + "s, "
		tests = append(tests, fmt.Sprintf("all(x IN %ss WHERE %s)", g.kind, g.test()))
	}
	if appended > 0 {
		args["appended"] = appended
		line("MERGE (sequence:LubdubMeta {key: 'sequence'}) %s", lock("sequence"))
		line("WITH %ssequence", carried)
		line("WITH %ssequence, coalesce(sequence.seq, 0) AS last", carried)
		carried += "sequence, last, "
	}
	line("WITH %s%s AS now", carried, clock)
	line("WITH %snow, %s AS ok", carried, strings.Join(tests, "\n  AND "))
	line("FOREACH (_ IN CASE WHEN ok THEN [1] ELSE [] END |")
	for _, g := range groups {
		line("  FOREACH (x IN %ss |%s)", g.kind, g.writes())
	}
	if appended > 0 {
		line("  SET sequence.seq = last + $appended")
	}
	line(")\nRETURN now, ok")
	return cypher.String(), args
}

func groupChanges(sorted []seam.Change) (groups []*group, appended int) {
	for _, change := range sorted {
		if len(groups) == 0 || groups[len(groups)-1].kind != change.Kind {
			groups = append(groups, &group{kind: change.Kind})
		}
		row := groups[len(groups)-1].add(change)
		if change.Kind == seam.Event && change.Expect == seam.New {
			appended++
			row["number"] = appended
		}
	}
	return groups, appended
}

func (g *group) add(change seam.Change) params {
	facts := make([]any, 0, len(change.Facts))
	for name, value := range change.Facts {
		facts = append(facts, factParam(name, value))
	}
	row := params{
		"key": change.Key, "facts": facts, "set": toParams(change.Set), "stamp": change.Stamp,
		"present": change.Expect.Allows(true), "absent": change.Expect.Allows(false),
	}
	flag := func(name string, value any, on bool, needed *bool) {
		if on {
			row[name], *needed = value, true
		}
	}
	flag("create", true, change.Expect.Creates(), &g.creates)
	flag("delete", true, change.Delete, &g.deletes)
	flag("unlink", true, change.Unlink, &g.unlinks)
	flag("link", change.LinkTo, change.LinkTo != "", &g.links)
	g.guards = g.guards || len(facts) > 0
	for _, field := range change.Stamp {
		if !slices.Contains(g.stamps, field) {
			g.stamps = append(g.stamps, field)
		}
	}
	g.rows = append(g.rows, row)
	return row
}

// factParam is [name, value], or for a time [name, null, seconds, nanoseconds]:
// two DateTimes of one instant are unequal if their zones differ.
func factParam(name string, value any) []any {
	if t, ok := value.(time.Time); ok {
		return []any{name, nil, t.Unix(), t.Nanosecond()}
	}
	return []any{name, value}
}

// factHolds is Cypher for whether the fact f is true of the node n.
var factHolds = `any(v IN [n[f[0]]] WHERE CASE
      WHEN v IS :: ZONED DATETIME NOT NULL OR v IS :: LOCAL DATETIME NOT NULL
        THEN any(t IN [` + zoned("v") + `] WHERE coalesce(t.epochSeconds = f[2] AND t.nanosecond = f[3], false))
      WHEN v IS NULL THEN f[1] IS NULL AND size(f) = 2
      ELSE coalesce(v = f[1], false) END)`

var allFactsHold = "all(f IN x.row.facts WHERE " + factHolds + ")"

func (g *group) test() string {
	test := "CASE WHEN size(x.nodes) = 0 THEN x.row.absent ELSE x.row.present"
	switch {
	case !g.guards:
	case g.kind == seam.Agent:
		test += " AND all(f IN x.row.facts WHERE any(n IN x.nodes WHERE " + factHolds + "))"
	default:
		test += " AND any(n IN x.nodes WHERE " + allFactsHold + ")"
	}
	return test + " END"
}

// writes is the clauses that apply the change x.
func (g *group) writes() string {
	when := func(test, clauses string) string {
		return "\n    FOREACH (_ IN CASE WHEN " + test + " THEN [1] ELSE [] END | " + clauses + ")"
	}
	patch := "SET n += x.row.set"
	for _, field := range g.stamps {
		patch += when("'"+field+"' IN x.row.stamp", "SET n."+field+" = now")
	}
	if g.unlinks {
		links := "(n)-[r:CLAIMED_BY|WORKS_ON]-(:Agent)"
		if g.kind == seam.Agent {
			links = "(n)-[r:CLAIMED_BY|WORKS_ON]-(t:Task) WHERE coalesce(t.status, '') <> 'in_progress'"
		}
		patch += "\n    FOREACH (link IN CASE WHEN x.row.unlink THEN [" + links + " | r] ELSE [] END | DELETE link)"
	}
	if g.links {
		patch += "\n    FOREACH (holder IN COLLECT { MATCH (a:Agent {name: x.row.link}) RETURN a LIMIT 1 } | CREATE (n)-[:CLAIMED_BY]->(holder)-[:WORKS_ON]->(n))"
	}

	targets, existing := "x.nodes", patch
	if g.guards && g.kind != seam.Agent && nodeOf(g.kind).shared() {
		targets = "[n IN x.nodes WHERE size(x.nodes) = 1 OR " + allFactsHold + "]"
	}
	if g.deletes {
		existing += when("x.row.delete", "DETACH DELETE n")
	}
	clauses := "\n    FOREACH (n IN " + targets + " | " + existing + ")"
	if g.creates {
		n := nodeOf(g.kind)
		if g.kind == seam.Event {
			patch += " SET n.seq = last + x.row.number"
		}
		clauses += when("x.row.create AND size(x.nodes) = 0", fmt.Sprintf("CREATE (n:%s {%s: x.row.key}) %s", n.label, n.key, patch))
	}
	return clauses
}

// creationLocks names the nodes of lubdub's own under which agents and tasks are
// created. Their graph may have no constraint that would stop a duplicate.
func creationLocks(changes []seam.Change) []string {
	const taskStripes = 16
	var locks []string
	for _, change := range changes {
		switch {
		case !change.Expect.Creates():
		case change.Kind == seam.Agent:
			locks = append(locks, agentsLock)
		case change.Kind == seam.Task:
			locks = append(locks, fmt.Sprint("tasks/", crc32.ChecksumIEEE([]byte(change.Key))%taskStripes))
		}
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

const agentsLock = "agents"

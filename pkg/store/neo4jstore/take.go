package neo4jstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// isReady is Cypher that tests whether a task waits in queue, with a rank that
// passes a test. A task that another program has reassigned waits to be filed again.
func isReady(variable, rankTest string) string {
	return fmt.Sprintf(`%[1]s.status = 'pending' AND %[1]s.lubdub_queue = queue AND %[1]s.lubdub_rank %[2]s
      AND %[1]s.lubdub_order IS NOT NULL AND coalesce(%[1]s.assigned_to, '') = %[1]s.lubdub_filed_to`, variable, rankTest)
}

// seekReady is Cypher that binds a variable to each ready task of queue, in order.
// It takes a condition on each column of the index, and all four in ORDER BY,
// for the planner to sort nothing and read no more entries than a LIMIT needs.
func seekReady(variable, rankTest string) string {
	return fmt.Sprintf(`MATCH (%[1]s:Task) USING INDEX SEEK %[1]s:Task(status, lubdub_queue, lubdub_rank, lubdub_order)
    WHERE %[2]s
    WITH * ORDER BY %[1]s.status, %[1]s.lubdub_queue, %[1]s.lubdub_rank, %[1]s.lubdub_order`,
		variable, isReady(variable, rankTest))
}

// isCurrent tests that what the claimer read still holds, with m as the dispatch record.
func isCurrent(now string) string {
	return "coalesce(m.revision, '') = $p.revision AND " + now + " <= $p.deadline"
}

// takeStatement peeks at each queue without a lock, then locks only the best
// one, so that its claimers line up instead of racing for the same head. Under
// that lock it seeks the head again, locks it, and tests it once more, since
// other programs take tasks without asking the queue. The revision is read again
// too, since the wait for a lock can be long. It locks the agent before
// linking to it: a link takes a shared lock, which the commit has to upgrade.
func takeStatement(stamps []string) string {
	var stampTask strings.Builder
	for _, field := range stamps {
		stampTask.WriteString(", t." + field + " = now")
	}
	return `
OPTIONAL MATCH (m:LubdubMeta {key: 'dispatch'}) USING INDEX SEEK m:LubdubMeta(key)
WITH ` + isCurrent(clock) + ` AS current,
     COLLECT { MATCH (a:Agent {name: $p.agent}) USING INDEX SEEK a:Agent(name) RETURN a } AS agents
WITH CASE WHEN current THEN agents ELSE [] END AS agents
CALL {
  WITH agents
  UNWIND CASE WHEN size(agents) > 0 THEN $p.queues ELSE [] END AS queue
  CALL { WITH queue ` + seekReady("t", ">= 0") + ` LIMIT 1 RETURN t.lubdub_rank AS rank, t.lubdub_order AS position }
  RETURN min([rank, position, queue])[2] AS queue
}
CALL {
  WITH queue
  WITH queue WHERE queue IS NOT NULL
  MERGE (q:LubdubQueue {key: queue})
  ` + lock("q") + `
  RETURN collect(q) AS queues
}
OPTIONAL MATCH (replayed:Task {lubdub_claim_id: $p.claim}) USING INDEX SEEK replayed:Task(lubdub_claim_id)
CALL {
  WITH queue, queues, replayed
  WITH queue, queues WHERE queue IS NOT NULL AND replayed IS NULL
  CALL { WITH queue ` + seekReady("t", ">= 0") + ` LIMIT 1 RETURN t }
  ` + lock("t") + `
  WITH t, queue, queues, ` + clock + ` AS now
  OPTIONAL MATCH (m:LubdubMeta {key: 'dispatch'}) USING INDEX SEEK m:LubdubMeta(key)
  WITH t, queue, queues, now, m
  WHERE ` + isReady("t", ">= 0") + ` AND t.lubdub_solo IS NULL
    AND ` + isCurrent("now") + `
  SET t += $p.set, t.token = coalesce(toIntegerOrNull(t.token), 0) + 1, t.lubdub_claim_id = $p.claim` + stampTask.String() + `
  FOREACH (q IN queues | SET q.taken_at = now)
  RETURN collect(t) AS won
}
CALL { WITH agents UNWIND agents AS a MATCH (a) ` + lock("a") + ` SET a.last_heartbeat = ` + clock + ` }
FOREACH (t IN won | FOREACH (a IN agents[..1] | CREATE (t)-[:CLAIMED_BY]->(a)-[:WORKS_ON]->(t)))
WITH coalesce(replayed, won[0]) AS t, size(agents) > 0 AND queue IS NULL AS empty
RETURN ` + projection("t", driver.Task, nil) + `, empty`
}

func takeParams(take driver.Take) params {
	return params{
		"agent": take.Agent, "queues": take.Queues, "claim": take.ClaimID, "set": toParams(take.Set),
		"revision": take.Revision, "deadline": deadlineParam(take.Deadline),
	}
}

func (s *store) Take(ctx context.Context, take driver.Take) (driver.Taken, error) {
	row, err := s.call(ctx, repeatable, takeStatement(take.Stamp), takeParams(take))
	if err != nil {
		return driver.Taken{}, err
	}
	taken := driver.Taken{Outcome: driver.LookAgain}
	switch {
	case row[0] != nil:
		taken.Outcome, taken.Task = driver.Took, toRecord(driver.Task, row[0])
	case row[1] == true:
		taken.Outcome = driver.Empty
	}
	return taken, nil
}

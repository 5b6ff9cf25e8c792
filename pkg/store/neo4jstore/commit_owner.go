package neo4jstore

import (
	"slices"

	"github.com/lubdub-go/lubdub/internal/store/driver"
)

// ownerStatement is commitStatement cut down to what progress and completion
// need: a guarded change to one task, and its agent's heartbeat. It takes the
// same locks in the same order, and tests the same facts.
var ownerStatement = `
MATCH (t:Task {id: $p.task}) USING INDEX SEEK t:Task(id) ` + lock("t") + `
WITH collect(t) AS tasks
CALL { MATCH (a:Agent {name: $p.agent}) USING INDEX SEEK a:Agent(name) ` + lock("a") + ` RETURN collect(a) AS agents }
WITH agents, ` + clock + ` AS now,
  CASE WHEN size(agents) = 0 OR all(f IN $p.agent_facts WHERE any(n IN agents WHERE ` + factHolds + `))
    THEN [n IN tasks WHERE all(f IN $p.facts WHERE ` + factHolds + `)] ELSE [] END AS held
FOREACH (t IN held |
  SET t += $p.set
  FOREACH (name IN $p.stamp | SET t[name] = now)
  FOREACH (link IN CASE WHEN $p.unlink THEN [(t)-[r:CLAIMED_BY|WORKS_ON]-(:Agent) | r] END | DELETE link)
  FOREACH (a IN agents | SET a += $p.agent_set, a.last_heartbeat = now))
RETURN now, size(held) > 0`

// ownerParams returns nil for a commit that ownerStatement cannot make.
func ownerParams(commit driver.Commit) params {
	if len(commit.Changes) != 2 || !commit.Deadline.IsZero() {
		return nil
	}
	task, agent := commit.Changes[0], commit.Changes[1]
	plain := func(c driver.Change, kind driver.Kind, expect driver.Expect) bool {
		return c.Kind == kind && c.Expect == expect && !c.Delete && c.LinkTo == ""
	}
	if !plain(task, driver.Task, driver.Exists) || !plain(agent, driver.Agent, driver.IfExists) ||
		agent.Unlink || !slices.Equal(agent.Stamp, []string{driver.LastHeartbeat}) {
		return nil
	}
	return params{
		"task": task.Key, "facts": factsParam(task.Facts), "set": toParams(task.Set), "stamp": task.Stamp, "unlink": task.Unlink,
		"agent": agent.Key, "agent_facts": factsParam(agent.Facts), "agent_set": toParams(agent.Set),
	}
}

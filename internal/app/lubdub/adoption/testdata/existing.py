"""Stands in for a Python system that shares the graph and knows nothing of lubdub."""

import os
import runpy
import sys
from datetime import UTC, datetime

from neo4j import Driver, GraphDatabase

# Each verb takes up to two words, as $a and $b. The claim has the usual race on purpose.
VERBS = {
    "beat": "MERGE (n:Agent {name: $a}) SET n.infra_heartbeat = $now",
    "add": "CREATE (:Task {id: $a, assigned_to: $b, status: 'pending', created_at: $now})",
    "reassign": "MATCH (t:Task {id: $a}) SET t.assigned_to = $b",
    "reset": "MATCH (t:Task {id: $a}) SET t.status = 'pending' REMOVE t.claimed_by",
    "claim": """
        MATCH (t:Task {status: 'pending', assigned_to: $a})
        WITH t ORDER BY t.created_at LIMIT 1
        SET t += {status: 'in_progress', claimed_by: $a, claimed_at: $now}
        RETURN t.id""",
    "complete": """
        MATCH (t:Task {id: $a, status: 'in_progress'})
        SET t += {status: 'completed', completed_at: $now}
        RETURN t.id""",
}


def read(driver: Driver) -> None:
    """Print the agents with a past heartbeat. Any type but a zoned DateTime raises."""
    query = "MATCH (n:Agent) WHERE n.infra_heartbeat IS NOT NULL RETURN n ORDER BY n.name"
    for (agent,) in driver.execute_query(query).records:
        if agent["infra_heartbeat"].to_native() <= datetime.now(UTC):
            print(agent["name"])


def work(driver: Driver, agent: str, module: str) -> None:
    """Empty the queue with a module's claim and complete, and print each task won."""
    safe = runpy.run_path(module)
    while driver.execute_query("MATCH (t:Task {status: 'pending'}) RETURN 1 LIMIT 1").records:
        if won := safe["claim"](driver, agent):
            task, token = won
            print(task, flush=True)
            if safe["complete"](driver, agent, task, token - 1, "stale"):
                sys.exit(f"{task} took a stale token")
            if not safe["complete"](driver, agent, task, token, agent):
                sys.exit(f"{task} was taken away")


def fail(driver: Driver, agent: str, module: str) -> None:
    """Fail one task until it is parked, and check that no earlier token ends a later claim."""
    safe = runpy.run_path(module)
    stale: list[int] = []
    while won := safe["claim"](driver, agent):
        task, token = won
        if any(safe["fail"](driver, agent, task, old, "stale") for old in stale):
            sys.exit(f"{task} took a stale token")
        if not safe["fail"](driver, agent, task, token, f"failure {len(stale) + 1}"):
            sys.exit(f"{task} was taken away")
        stale.append(token)


def main(verb: str, a: str = "", b: str = "") -> None:
    """Run one verb."""
    auth = (os.environ["NEO4J_USER"], os.environ["NEO4J_PASSWORD"])
    uri = os.environ["NEO4J_URI"]
    with GraphDatabase.driver(uri, auth=auth, notifications_min_severity="OFF") as driver:
        if verb == "read":
            read(driver)
        elif verb == "work":
            work(driver, a, b)
        elif verb == "fail":
            fail(driver, a, b)
        else:
            now = datetime.now(UTC)
            for row in driver.execute_query(VERBS[verb], a=a, b=b, now=now).records:
                print(row[0])


if __name__ == "__main__":
    main(*sys.argv[1:])

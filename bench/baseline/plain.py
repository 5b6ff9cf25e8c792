#!/usr/bin/env python3
"""A two-tier heartbeat written directly on the Python driver, for lubdub to be measured beside.

Usage: plain.py sidecar | beat | check | claim AGENT | complete TASK_ID | statements

It reads NEO4J_URI, NEO4J_USER, NEO4J_PASSWORD and AGENTS (comma-separated).
`statements` prints the Cypher as JSON, so that the Go side runs the same text.
"""

import os
import sys
import time
from datetime import UTC, datetime
from typing import Any, NoReturn

from neo4j import Driver, GraphDatabase
from neo4j.time import DateTime

DEFAULT_AGENTS = "main,researcher,writer,developer,analyst,ops"
BEAT_SECONDS, PAUSE_SECONDS, FAILURES_BEFORE_PAUSE = 30, 60, 3
INFRA_LIMIT_SECONDS, FUNCTIONAL_LIMIT_SECONDS = 120, 90
STATES = ("healthy", "stuck", "dead")

STATEMENTS = {
    "beat": "UNWIND $names AS name MERGE (a:Agent {name: name}) SET a.infra_heartbeat = $now",
    "read": "MATCH (a:Agent) RETURN a.name, a.infra_heartbeat, a.last_heartbeat",
    # The status is tested before SET takes the lock, so several agents can win one task.
    "claim": """
        MATCH (t:Task {status: 'pending'}) WHERE t.assigned_to = $agent OR t.assigned_to IS NULL
        WITH t ORDER BY CASE t.priority
            WHEN 'critical' THEN 0 WHEN 'high' THEN 1 WHEN 'normal' THEN 2 WHEN 'low' THEN 3 ELSE 4
        END, t.created_at LIMIT 1
        SET t.status = 'in_progress', t.claimed_by = $agent, t.claimed_at = $now
        WITH t MATCH (a:Agent {name: $agent}) SET a.last_heartbeat = $now
        RETURN t.id""",
    "complete": """
        MATCH (t:Task {id: $id, status: 'in_progress'})
        SET t.status = 'completed', t.completed_at = $now
        WITH t MATCH (a:Agent {name: t.claimed_by}) SET a.last_heartbeat = $now
        RETURN t.id""",
}


def run(driver: Driver, statement: str, **parameters: object) -> list[list[Any]]:
    parameters["now"] = datetime.now(UTC)
    with driver.session() as session:
        return session.run(STATEMENTS[statement], parameters).values()


def beat(driver: Driver) -> None:
    run(driver, "beat", names=os.environ.get("AGENTS", DEFAULT_AGENTS).split(","))


def sidecar(driver: Driver) -> NoReturn:
    failures = 0
    while True:
        try:
            beat(driver)
            failures = 0
        except Exception as error:  # noqa: BLE001 - a sidecar outlives every failure
            print("beat failed:", error, flush=True)
            failures += 1
        time.sleep(PAUSE_SECONDS if failures == FAILURES_BEFORE_PAUSE else BEAT_SECONDS)
        failures %= FAILURES_BEFORE_PAUSE


def older(stamp: DateTime | None, seconds: int, now: datetime) -> bool:
    return stamp is None or (now - stamp.to_native()).total_seconds() > seconds


def check(driver: Driver) -> int:
    """Print each agent's state, and return the worst as an exit status."""
    now, status = datetime.now(UTC), 0
    for name, infra, functional in run(driver, "read"):
        state = 2 if older(infra, INFRA_LIMIT_SECONDS, now) else int(older(functional, FUNCTIONAL_LIMIT_SECONDS, now))
        print(name, STATES[state])
        status = max(status, state)
    return status


def main(arguments: list[str]) -> int | str | None:
    if arguments == ["statements"]:
        import json  # only here, so that the timed verbs do not pay for it

        print(json.dumps(STATEMENTS))
        return 0
    login = (os.environ.get("NEO4J_USER", "neo4j"), os.environ["NEO4J_PASSWORD"])
    with GraphDatabase.driver(os.environ["NEO4J_URI"], auth=login, notifications_min_severity="OFF") as driver:
        match arguments:
            case ["sidecar"]:
                sidecar(driver)
            case ["beat"]:
                beat(driver)
            case ["check"]:
                return check(driver)
            case ["claim", agent]:
                print(*(row[0] for row in run(driver, "claim", agent=agent)))
            case ["complete", task]:
                print(*(row[0] for row in run(driver, "complete", id=task)))
            case _:
                return __doc__
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

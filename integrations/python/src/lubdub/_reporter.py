"""Sends turns' reports to the sidecar from a thread, so that reporting never slows or breaks an agent."""

import atexit
import functools
import os
import threading
import time
from collections import deque
from typing import Any, Protocol

from ._errors import Error, Unavailable, log
from ._http import Server, offered_socket
from ._threads import aside

# A report, and when it happened.
Timed = tuple[float, dict[str, Any]]

MAX_QUEUED = 10_000
# How often an open turn asks whether it has to end.
TICK = 0.5


class OpenTurn(Protocol):
    agent: str
    id: str

    def _replay(self) -> list[Timed]: ...
    def _abort(self, reason: str, claim_lost: bool) -> None: ...


class Reporter:
    def __init__(self) -> None:
        self._server = Server()
        self._changed = threading.Condition()
        self._queue: deque[Timed] = deque(maxlen=MAX_QUEUED)
        self._open: dict[str, OpenTurn] = {}
        self._sending = False
        self._sidecar: str | None = None
        self._trouble = ""
        aside(self._run)
        atexit.register(self._flush)

    def send(self, turn: OpenTurn, report: Timed) -> None:
        with self._changed:
            self._queue.append(report)
            if report[1]["event"] == "end":
                self._open.pop(turn.id, None)
            else:
                self._open[turn.id] = turn
            self._changed.notify_all()

    def _flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._trouble or not (self._queue or self._sending), timeout=1)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._queue, timeout=TICK if self._open else None)
                batch, self._queue, self._sending = list(self._queue), deque(maxlen=MAX_QUEUED), True
            try:
                # One agent that the sidecar does not serve must not cost the others their reports.
                for agent in dict.fromkeys(report["agent"] for _, report in batch) or [None]:
                    self._post([timed for timed in batch if timed[1]["agent"] == agent])
            except Unavailable as error:
                self._warn(error)
                with self._changed:  # a report that is sent twice does no harm
                    self._queue = deque([*batch, *self._queue], maxlen=MAX_QUEUED)
                time.sleep(1)
            time.sleep(0.02)  # streamed text makes reports in bursts

    def _post(self, batch: list[Timed]) -> None:
        now = time.monotonic()
        reports = [{**report, "age_seconds": round(now - at, 3)} for at, report in batch]
        try:
            reply = self._server.post("activity", patience=0, reports=reports)
        except Unavailable:
            raise
        except (Error, TypeError) as error:  # TypeError: JSON cannot carry a value
            self._warn(error)
            for part in _second_tries(batch):
                self._post(part)
            return
        restarted, self._sidecar = self._sidecar not in (None, reply["sidecar"]), reply["sidecar"]
        with self._changed:
            turns = dict(self._open)
            if restarted:
                self._queue.extendleft(reversed([timed for turn in turns.values() for timed in turn._replay()]))
        for abort in reply["abort"]:
            if turn := turns.get(abort["turn"]):
                turn._abort(abort["reason"], abort.get("claim_lost", False))

    def _warn(self, error: Exception) -> None:
        if self._trouble != str(error):
            log.warning("a turn's reports did not get through: %s", error)
        self._trouble = str(error)


def _second_tries(refused: list[Timed]) -> list[list[Timed]]:
    """A batch is refused whole, and a turn whose end is lost looks hung. So the bad report is found, and sent bare."""
    if half := len(refused) // 2:
        return [refused[:half], refused[half:]]
    for at, report in refused:
        bare = {key: value for key, value in report.items() if key in ("agent", "turn", "event", "call", "outcome")}
        if bare["event"] == "refused":  # with no reason it would mean a rate limit
            bare["event"] = "output"
        if bare != report:
            return [[(at, bare)]]
    return []


@functools.cache
def reporter() -> Reporter | None:
    """Returns this process's Reporter, or None if it has no sidecar."""
    return Reporter() if offered_socket() else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=reporter.cache_clear)  # the thread stays with the parent

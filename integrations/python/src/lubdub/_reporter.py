"""Sends turns' reports to the sidecar from a thread, so that reporting never slows or breaks an agent."""

import atexit
import functools
import os
import time
from typing import Any, Protocol

from ._errors import Error, Unavailable, log
from ._http import Server, offered_socket
from ._threads import Sender, aside
from ._values import MAX_TEXT

# A report, and when it happened.
Timed = tuple[float, dict[str, Any]]

# The bytes of reports that may wait for the sidecar, before the queue sheds what it can.
MAX_QUEUED = 32 << 20
# How often an open turn sends its signs of life, and asks whether it has to end.
TICK = 0.25
_MAX_REQUEST = 1 << 20
_BARE = {"agent", "turn", "event", "call", "outcome"}


class OpenTurn(Protocol):
    agent: str
    id: str
    _nudge: str | None

    def _replay(self) -> list[Timed]: ...
    def _note_rest(self) -> None: ...
    def _is_awake(self) -> bool: ...
    def _abort(self, abort: dict[str, Any]) -> None: ...


class Reporter(Sender):
    def __init__(self) -> None:
        super().__init__()
        self._server = Server()
        self._queue: list[Timed] = []
        self._size, self._limit = 0, MAX_QUEUED
        self._outputs: dict[str, int] = {}  # where each turn's latest report is in the queue, if that is an output
        self._open: dict[str, OpenTurn] = {}
        self._sidecar: str | None = None
        self._trouble = ""
        self._listed_at = 0.0
        aside(self._run)
        atexit.register(self.flush, 1)

    def send(self, turn: OpenTurn, timed: Timed) -> None:
        at, report = timed
        with self._changed:
            earlier = self._outputs.pop(turn.id, None)
            if report["event"] != "output":
                self._add([timed])
                self._wake()
            elif earlier is None:
                self._add([timed])
                self._outputs[turn.id] = len(self._queue) - 1
            else:  # streamed text comes in many small parts
                text = self._queue[earlier][1].get("text", "") + report.get("text", "")
                self._queue[earlier] = at, report | ({"text": text[-MAX_TEXT // 4 :]} if text else {})
                self._outputs[turn.id] = earlier
            if report["event"] == "end":
                self._open.pop(turn.id, None)
            elif report["event"] == "start":
                self._open[turn.id] = turn

    def _add(self, reports: list[Timed]) -> None:
        self._size += sum(map(_size, reports))
        if self._size > self._limit:
            self._queue, self._outputs = _shed(self._queue), {}
            self._size = sum(map(_size, self._queue + reports))
            self._limit = max(MAX_QUEUED, 2 * self._size)
        self._queue += reports

    def _put_back(self, reports: list[Timed]) -> None:
        """Puts reports before those that are queued. One that is sent twice does no harm."""
        with self._changed:
            self._queue, self._outputs = reports + self._queue, {}
            self._size += sum(map(_size, reports))
            self._wake()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queued > self._answered, timeout=TICK if self._open else None)
                batch, self._queue, self._outputs, self._size, queued = self._queue, [], {}, 0, self._queued
            parts = _requests(batch)
            try:
                while parts:
                    self._post(parts[0])
                    del parts[0]
                self._sent(queued)
            except Unavailable as error:
                self._warn(error)
                self._put_back([timed for part in parts for timed in part])
                self._sent(None)
                time.sleep(1)

    def _tick(self) -> list[str] | None:
        """Once a tick, lists the turns. A wait that is no longer listed has lost its waiter."""
        if time.monotonic() - self._listed_at < TICK:
            return None
        self._listed_at, turns = time.monotonic(), self._open.copy().values()
        for turn in turns:
            turn._note_rest()
        return [turn.id for turn in turns if turn._is_awake()]

    def _post(self, batch: list[Timed]) -> None:
        now = time.monotonic()
        reports = [{**report, "age_seconds": round(now - at, 3)} for at, report in batch]
        try:
            reply = self._server.post("activity", patience=0, reports=reports, open=self._tick())
        except Unavailable:
            raise
        except (Error, TypeError) as error:  # TypeError: JSON cannot carry a value
            self._warn(error)
            for part in _second_tries(batch):
                self._post(part)
            return
        restarted, self._sidecar = self._sidecar not in (None, reply["sidecar"]), reply["sidecar"]
        turns = self._open.copy()
        if restarted:
            self._put_back([timed for turn in turns.values() for timed in turn._replay()])
        for nudge in reply.get("nudge", ()):
            if turn := turns.get(nudge["turn"]):
                turn._nudge = nudge["text"]
        for abort in reply["abort"]:
            if turn := turns.get(abort["turn"]):
                turn._abort(abort)

    def _warn(self, error: Exception) -> None:
        if self._trouble != str(error):
            log.warning("a turn's reports did not get through: %s", error)
        self._trouble = str(error)


def _size(timed: Timed) -> int:
    return 200 + len(timed[1].get("text", "")) + len(str(timed[1].get("arguments", "")))


def _shed(queue: list[Timed]) -> list[Timed]:
    """Drops each turn's signs of life but its last, then texts and calls that are over. Every end and usage stays."""
    last = {report["turn"]: i for i, (_, report) in enumerate(queue)}
    queue = [timed for i, timed in enumerate(queue) if timed[1]["event"] != "output" or last[timed[1]["turn"]] == i]
    if sum(map(_size, queue)) < MAX_QUEUED / 2:
        return queue
    over = {(report["turn"], report["call"]) for _, report in queue if report["event"] == "result"}
    return [
        (at, {key: value for key, value in report.items() if key not in ("text", "arguments")})
        for at, report in queue
        if report["event"] == "result" or (report["turn"], report.get("call")) not in over
    ]


def _requests(batch: list[Timed]) -> list[list[Timed]]:
    """Splits by size, and by agent: one that the sidecar does not serve must not cost the others their reports."""
    parts: dict[tuple[str, int], list[Timed]] = {}
    size = 0
    for timed in batch:
        size += _size(timed)
        parts.setdefault((timed[1]["agent"], size // _MAX_REQUEST), []).append(timed)
    return list(parts.values()) or [[]]


def _second_tries(refused: list[Timed]) -> list[list[Timed]]:
    """A batch is refused whole, and a turn whose end is lost looks hung. So the bad report is found, and sent bare."""
    if half := len(refused) // 2:
        return [refused[:half], refused[half:]]
    for at, report in refused:
        for needed in (_BARE | {"usage", "model", "tool", "task", "token", "pid"}, _BARE):
            bare = {key: value for key, value in report.items() if key in needed}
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

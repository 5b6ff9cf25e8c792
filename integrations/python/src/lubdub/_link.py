"""A process's line to its host. Threads send the reports and keep the long poll, so that neither slows or breaks an agent."""

import atexit
import functools
import os
import time
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from ._errors import ClaimLost, Error, Unavailable, log
from ._http import LONG_POLL, Server, offered_socket
from ._threads import Sender, aside
from ._values import MAX_TEXT

if TYPE_CHECKING:
    from ._claim import Claim
    from ._turn import Turn

# A report, and when it happened.
Timed = tuple[float, dict[str, Any]]

# The bytes of reports that may wait for the sidecar, before the queue sheds what it can.
MAX_QUEUED = 32 << 20
# How long streamed text is gathered, and new work waits for its first poll.
TICK = 0.25
_MAX_REQUEST = 1 << 19  # characters, each of which JSON may spell in 12 bytes


class Link(Sender):
    """All turns share one queue of reports, and one long poll brings the stops for all turns and claims."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self.server = server
        self._queue: list[Timed] = []
        self._size, self._limit = 0, MAX_QUEUED
        self._outputs: dict[str, int] = {}  # where each turn's latest report is in the queue, if that is an output
        self._open: dict[str, Turn] = {}
        self.claims: set[Claim] = set()  # add to it by `watch`
        self._sidecar: str | None = None
        self._trouble = ""
        aside(self._run)
        aside(self._tick)
        atexit.register(self.flush, 1)

    def watch(self, claim: "Claim") -> None:
        with self._changed:
            self.claims.add(claim)
            self._changed.notify_all()

    def send(self, turn: "Turn", timed: Timed) -> None:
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
                self._changed.wait_for(lambda: self._queued > self._answered)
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

    def _post(self, batch: list[Timed]) -> None:
        now = time.monotonic()
        reports = [{**report, "age_seconds": round(now - at, 3)} for at, report in batch]
        waiting = [report["turn"] for report in reports if report["event"] == "wait"]  # which may freeze before the next poll
        try:
            self._heed(self.server.post("activity", patience=0, reports=reports, open=waiting, mend=True))
        except Unavailable:
            raise
        except Error as error:
            self._warn(error)

    def _tick(self) -> None:
        """Keeps a poll open while there is work. A new claim needs a new one; the old one ends with any claim that it has."""
        poll: Future[None] | None = None
        polled: set[Claim] = set()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._open or self.claims)
            time.sleep(TICK)
            for turn in self._open.copy().values():
                turn._note_rest()
            with self._changed:
                if self._queue:
                    self._wake()
            claims = {claim for claim in self.claims.copy() if claim._goes_on()}
            if (claims or self._open) and (not poll or poll.done() or claims - polled):
                poll, polled = aside(functools.partial(self._poll, claims)), claims

    def _poll(self, claims: "set[Claim]") -> None:
        by_key = {(claim.id, claim.token): claim for claim in claims}
        held = [{"task": task, "token": token} for task, token in by_key]
        awake = [turn.id for turn in self._open.copy().values() if turn._is_awake()]  # a wait that is left out has frozen
        try:
            reply = self.server.post("activity", patience=0, claims=held, open=awake or None, wait_seconds=LONG_POLL)
        except Error as error:
            self._warn(error)
            time.sleep(1)
            return
        for lost in reply.get("lost", ()):
            by_key[lost["task"], lost["token"]]._cancel(ClaimLost(lost["reason"]))
        if self.server.socket:
            self._heed(reply)

    def _heed(self, reply: dict[str, Any]) -> None:
        restarted, self._sidecar = self._sidecar not in (None, reply["sidecar"]), reply["sidecar"]
        turns = self._open.copy()
        if mistake := reply.get("mended"):
            self._warn(mistake)
        if restarted:
            self._put_back([timed for turn in turns.values() for timed in turn._replay()])
        for nudge in reply.get("nudge", ()):
            if turn := turns.get(nudge["turn"]):
                turn._nudge = nudge["text"]
        for abort in reply["abort"]:
            if turn := turns.get(abort["turn"]):
                turn._abort(abort)

    def _warn(self, trouble: object) -> None:
        if self._trouble != str(trouble):
            log.warning("trouble with reports or stops: %s", trouble)
        self._trouble = str(trouble)


def _size(timed: Timed) -> int:
    return 200 + len(timed[1].get("text", "")) + len(str(timed[1].get("arguments", "")))


def _shed(queue: list[Timed]) -> list[Timed]:
    """Drops texts, calls that are over, and each turn's signs of life but its last. Every end and usage stays."""
    last = {report["turn"]: report for _, report in queue}
    over = {(report["turn"], report["call"]) for _, report in queue if report["event"] == "result"}
    return [
        (at, {key: value for key, value in report.items() if key not in ("text", "arguments")})
        for at, report in queue
        if report["event"] == "result" or (report["turn"], report.get("call")) not in over
        if report["event"] != "output" or last[report["turn"]] is report
    ]


def _requests(batch: list[Timed]) -> list[list[Timed]]:
    parts: dict[int, list[Timed]] = {}
    size = 0
    for timed in batch:
        size += _size(timed)
        parts.setdefault(size // _MAX_REQUEST, []).append(timed)
    return list(parts.values())


@functools.cache
def sidecar() -> Link | None:
    """Returns this process's Link to its sidecar, if it has one."""
    return Link(Server()) if offered_socket() else None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=sidecar.cache_clear)  # the threads stay with the parent

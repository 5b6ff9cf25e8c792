"""Work that an agent gets from elsewhere than lubdub's queue."""

import asyncio
import contextlib
import hashlib
import itertools
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._claim import current_claim
from ._errors import Aborted, Cancelled, ClaimLost, describe
from ._reporter import Timed, reporter
from ._threads import Interrupter
from ._vendors import refusal_in

current_turn: ContextVar["Turn | None"] = ContextVar("lubdub_turn", default=None)


def digest(value: object) -> str | None:
    """Only this leaves the process, never arguments or results."""
    return None if value is None else hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:16]


@dataclass
class Call:
    """Set `result` so that a tool call with a new result counts as no repeat, and `tokens` to have them counted."""

    result: object = None
    tokens: int = 0


class Turn:
    """One reply, job or prompt. Inside a handler of the same agent it also speaks for the claim.

    When it is aborted, an asyncio task that is inside its `with` is cancelled. Plain code gets Aborted from
    its next `model`, `tool`, `wait`, `output` or `check`. With no sidecar, a turn does nothing.
    """

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.id = uuid.uuid4().hex[:16]
        self.aborted = threading.Event()
        claim, parent = current_claim.get(), current_turn.get()
        self._claim = claim if claim and claim.agent == agent else None
        self._about = {"pid": os.getpid(), "parent": parent and parent.id}
        if self._claim and not (parent and parent._claim):
            self._about |= {"task": self._claim.id, "token": self._claim.token}
        self._cause: Cancelled | None = None
        self._interrupter: Interrupter | None = None
        self._numbers = itertools.count()
        # What a sidecar that has restarted has to be told again: the start, the open calls, the last sign of life.
        self._standing: dict[str, Timed] = {}
        self._alive_at = 0.0
        self._refused: BaseException | None = None
        self._ended = False

    def __enter__(self) -> "Turn":  # noqa: PYI034 - Self is new in Python 3.11
        self._interrupter = Interrupter()
        self._mark = current_turn.set(self)
        self._start()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        current_turn.reset(self._mark)
        self._end(error)
        if self._interrupter and self._interrupter.disarm() and isinstance(error, asyncio.CancelledError):
            self.check()

    def check(self) -> None:
        """Raises Cancelled if the turn, or the claim that it serves, has to stop. It is no sign of life."""
        if self._cause:
            raise self._cause
        if self._claim:
            self._claim.check()

    def output(self) -> None:
        """A sign of life, such as streamed text."""
        self.check()
        if time.monotonic() - self._alive_at > 0.1:
            self._send("output")

    def model(self, name: str | None = None) -> contextlib.AbstractContextManager[Call]:
        """A model call, which may be silent for the policy's model_expect. A vendor's refusal is reported."""
        return self._call("model", model=name)

    def tool(self, name: str, arguments: object, expect: float | None = None) -> contextlib.AbstractContextManager[Call]:
        """A tool call, which may be silent for the policy's tool_expect, or for `expect` seconds."""
        return self._call("tool", tool=name, digest=digest([arguments]), expect_seconds=expect)

    def wait(self, what: str) -> contextlib.AbstractContextManager[Call]:
        """A wait for a person or for other work, which may take any time."""
        return self._call("wait", **{"for": what})

    @contextlib.contextmanager
    def _call(self, event: str, **about: Any) -> Iterator[Call]:
        number, call = self._begin(event, **about), Call()
        try:
            yield call
        except BaseException as error:
            self._finish(number, call, error)
            raise
        self._finish(number, call, None)

    def _start(self) -> None:
        self._standing["start"] = self._send("start", **self._about)

    def _begin(self, event: str, **about: Any) -> str:
        self.check()
        number = str(next(self._numbers))
        self._standing[number] = self._send(event, call=number, **about)
        return number

    def _finish(self, number: str, call: Call, error: BaseException | None) -> None:
        _, began = self._standing.pop(number)
        self._send(
            "result", call=number, digest=digest(error or call.result), tokens=call.tokens, outcome="error" if error else "ok"
        )
        if began["event"] == "model":
            self._note_refusal(error, began.get("model"))

    def _note_refusal(self, error: BaseException | None, model: str | None) -> None:
        if (refusal := refusal_in(error)) and error is not self._refused:
            self._refused = error
            # A rate limit is one model's, and credit is the whole account's.
            model = refusal.model or (model if refusal.reason == "rate_limit" else None)
            self._send("refused", reason=refusal.reason, model=model, retry_after_seconds=refusal.retry_after)

    def _end(self, error: BaseException | None) -> None:
        self._note_refusal(error, None)
        if error is None:
            self._send("end", outcome="ok")
        elif isinstance(error, Exception) and not isinstance(error, Cancelled):
            self._send("end", outcome="error", error=describe(error))
        else:
            self._send("end", outcome="aborted")
        self._ended = True

    def _send(self, event: str, **about: Any) -> Timed:
        self._alive_at = time.monotonic()
        report = {"agent": self.agent, "turn": self.id, "event": event} | {key: value for key, value in about.items() if value}
        if not self._ended and (sink := reporter()):
            sink.send(self, (self._alive_at, report))
        return self._alive_at, report

    def _replay(self) -> list[Timed]:
        return [*self._standing.copy().values(), (self._alive_at, {"agent": self.agent, "turn": self.id, "event": "output"})]

    def _abort(self, reason: str, claim_lost: bool) -> None:
        if self._cause:
            return
        self._cause = ClaimLost(reason) if claim_lost else Aborted(f"the turn was aborted: {reason}")
        self.aborted.set()
        if self._claim:
            self._claim._cancel(self._cause)
        elif self._interrupter:
            self._interrupter.fire()


def turn(agent: str) -> Turn:
    """`with lubdub.turn("writer"):` shows the agent as working, and lets lubdub catch a hang or a loop."""
    return Turn(agent)

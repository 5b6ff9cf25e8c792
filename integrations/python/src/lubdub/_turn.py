"""One reply, job or prompt, with the calls that it makes."""

import asyncio
import contextlib
import itertools
import os
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ._cancel import Interrupter, StopEvent
from ._claim import current_claim
from ._errors import Aborted, Cancelled, ClaimLost, Looped, describe
from ._generators import Generator, generator_at
from ._helpers import claim_in_hand, helped
from ._link import Timed, sidecar
from ._renewal import Held, Renewal, renewals
from ._threads import current_task
from ._values import as_arguments, as_text, is_plain
from ._vendors import refusal_in, usage_in

# How long a turn waits for the sidecar's answer. That takes about a millisecond, and half a second if the store is slow.
PATIENCE = 1.0

_current: ContextVar["Turn | None"] = ContextVar("lubdub_turn", default=None)
_UNKNOWN = object()
_COPIED = ("arguments", "usage")  # into what JSON can carry


@dataclass
class Call:
    """Set a tool's `result`, or a loop cannot be told from progress. Set a model's `usage` to what its vendor returned."""

    result: object = _UNKNOWN
    tokens: int = 0
    usage: object = None


class Turn:
    """One reply, job or prompt. Inside a handler of the same agent it also speaks for the claim.

    When it is aborted, an asyncio task that is inside its `with` is cancelled. Plain code gets Aborted from
    its next `model`, `tool`, `wait`, `output` or `check`. With no sidecar, a turn only renews the claim.
    """

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.id = uuid.uuid4().hex[:16]
        self.aborted = StopEvent()
        self._pid = os.getpid()
        self._parent = open_turn()
        claim = claim_in_hand()
        self._works_for = claim if claim and claim.agent == agent else None
        # Only the handler's own turn ends with the claim, and ends it. One in another thread or process lends it life.
        self._claim = self._works_for if claim and claim is current_claim.get() and claim._pid == self._pid else None
        self._helps: list[Held] = []
        self._renewals: list[Renewal] = []
        self._cause: Cancelled | None = None
        self._nudge: str | None = None
        self._interrupter: Interrupter | None = None
        self._generator: Generator | None = None
        self._rest: tuple[str, float] | None = None  # the wait for that generator's reader, and when it was reported
        self._waiter: asyncio.Task[object] | None = None  # of its latest wait
        self._loop_answered = threading.Event()
        self._numbers = itertools.count()
        # What a sidecar that has restarted has to be told again: the start, the open calls, the last sign of life.
        self._standing: dict[str, Timed] = {}
        self._alive_at = 0.0
        self._refused: BaseException | None = None
        self._ended = False
        self._serve([self._claim._held] if self._claim else helped(agent, later=self._serve))

    def __enter__(self) -> "Turn":  # noqa: PYI034 - Self is new in Python 3.11
        self._generator = generator_at(sys._getframe(1))
        self._interrupter = Interrupter(self._generator)
        self._start()
        _current.set(self)  # and never reset: a generator can end in another context than the one in which it began
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        self._end(error)
        if self._interrupter and self._interrupter.disarm() and isinstance(error, asyncio.CancelledError):
            self.check()

    def check(self) -> None:
        """Raises Cancelled if the turn, or the claim that it serves, has to stop. It is no sign of life."""
        if self._claim:
            self._claim.check()
        if self._cause:
            self.aborted.seen = True
            raise self._cause

    def output(self, text: str | None = None) -> None:
        """A sign of life. Pass streamed text, so that a model which repeats itself is caught."""
        self.check()
        self._send("output", text=as_text(text) if text else None)

    def nudge(self) -> str | None:
        """Returns, once, a text for the model when the turn repeats itself. Append it to the latest tool result."""
        self._await_reply()
        nudge, self._nudge = self._nudge, None
        return nudge

    def model(self, name: str | None = None) -> contextlib.AbstractContextManager[Call]:
        """A model call, which may be silent for the policy's model_expect. A vendor's refusal is reported."""
        return self._call("model", model=name)

    def tool(self, name: str, arguments: object, expect: float | None = None) -> contextlib.AbstractContextManager[Call]:
        """A tool call, which may be silent for the policy's tool_expect, or for `expect` seconds."""
        return self._call("tool", tool=name, arguments=as_arguments(arguments), expect_seconds=expect)

    def wait(self, what: str) -> contextlib.AbstractContextManager[Call]:
        """A wait for a person or for other work, which may take any time."""
        self._waiter = current_task()
        self._loop_answered.set()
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

    def _serve(self, claims: list[Held]) -> None:
        """A sidecar passes a turn's life on to one claim. Otherwise the turn renews them itself."""
        if not claims or self._ended:
            return
        self._helps, self._renewals = claims, [] if sidecar() and len(claims) == 1 else renewals(claims)
        if standing := self._standing.copy():  # it has learnt of them late
            for renewal, (_, report) in itertools.product(self._renewals, standing.values()):
                renewal.send(report)
            self._send("output")

    def _start(self) -> None:
        self._standing["start"] = self._send("start", pid=self._pid, parent=self._parent and self._parent.id)

    def _begin(self, event: str, **about: Any) -> str:
        if event == "model":  # no money is spent before the sidecar has had its say on the start and the last usage
            self._await_reply()
        self.check()
        number = str(next(self._numbers))
        self._standing[number] = self._send(event, call=number, **about)
        return number

    def _finish(self, number: str, call: Call, error: BaseException | None, **about: Any) -> None:
        _, began = self._standing.pop(number)
        about = {"outcome": _outcome(error), "tokens": call.tokens or None, "usage": usage_in(call.usage) or None} | about
        if began["event"] == "tool" and (error or call.result is not _UNKNOWN):
            about["text"] = describe(error) if error else as_text(call.result)
        self._send("result", call=number, **{"model": began.get("model")} | about)
        if began["event"] == "model":
            self._note_refusal(error, began.get("model"))

    def _note_refusal(self, error: BaseException | None, model: str | None) -> None:
        if error is not self._refused and (refusal := refusal_in(error)):
            self._refused = error
            self._send("refused", **{"model": model} | refusal)

    def _end(self, error: BaseException | None) -> None:
        if self._claim and self.aborted.seen and self._claim._cause is self._cause:
            self._claim.cancelled.seen = True
        self._note_refusal(error, None)
        outcome = "aborted" if self.aborted.seen else _outcome(error)
        self._send("end", outcome=outcome, error=describe(error) if error and outcome == "error" else None)
        self._ended, self._generator = True, None
        self._await_reply()  # a child process ends with no time to send

    def _send(self, event: str, **about: Any) -> Timed:
        self._alive_at = time.monotonic()
        if len(self._helps) == 1 and not self._is_inside_claims_turn():
            about |= {"task": self._helps[0].task, "token": self._helps[0].token, "helper": None if self._claim else True}
        report = {"agent": self.agent, "turn": self.id, "event": event}
        report |= {key: value for key, value in about.items() if is_plain(value) or key in _COPIED and value is not None}
        if self._ended and "usage" not in report:  # a call may outlast its turn, and its money is spent all the same
            return self._alive_at, report
        if link := sidecar():
            link.send(self, (self._alive_at, report))
        for renewal in self._renewals:
            renewal.send(report)
        return self._alive_at, report

    def _is_inside_claims_turn(self) -> bool:
        parent = self._parent
        return bool(parent and parent._claim and not parent._ended and parent._helps == self._helps)

    def _await_reply(self) -> None:
        if link := sidecar():
            link.flush(PATIENCE)

    def _replay(self) -> list[Timed]:
        return [*self._standing.copy().values(), (self._alive_at, {"agent": self.agent, "turn": self.id, "event": "output"})]

    def _note_rest(self) -> None:
        """A generator that stands at a `yield` waits for its reader. Inside a handler, that reader is the work itself."""
        generator, rest = self._generator, self._rest
        resting = generator and (rest or time.monotonic() - self._alive_at > 1) and generator.is_resting()
        if resting and self._cause:  # it would never notice, and an aborted turn that stays open means a restart
            self._send("end", outcome="aborted")
            self._ended = True
        elif rest and not (resting and self._alive_at == rest[1]):
            self._rest = None
            self._finish(rest[0], Call(), None)
        elif resting and not rest and not self._helps:
            number = str(next(self._numbers))
            self._standing[number] = self._send("wait", call=number, **{"for": "its reader"})
            self._rest = number, self._alive_at

    def _is_awake(self) -> bool:
        """Reports false while other code blocks the event loop in which the turn waits."""
        waiter = self._waiter
        if not waiter or waiter.done() or asyncio.current_task(waiter.get_loop()) is waiter:  # the wait itself may block
            return True
        if answered := self._loop_answered.is_set():
            self._loop_answered.clear()
            with contextlib.suppress(RuntimeError):  # the loop has closed
                waiter.get_loop().call_soon_threadsafe(self._loop_answered.set)
        return answered

    def _abort(self, abort: dict[str, Any]) -> None:
        if self._cause:
            return
        reason, kind = abort["reason"], Looped if abort.get("loop") else Aborted
        self._cause = ClaimLost(reason) if abort.get("claim_lost") else kind(f"the turn was aborted: {reason}")
        self.aborted.set()
        # A sub-agent that loops stops at its next call, and its parent may do without it.
        if self._claim and not (isinstance(self._cause, Looped) and self._is_inside_claims_turn()):
            self._claim._cancel(self._cause)
        if self._interrupter and not (self._claim and self._claim._interrupter):
            self._interrupter.fire()


def turn(agent: str) -> Turn:
    """`with lubdub.turn("writer"):` shows the agent as working, and lets lubdub catch a hang or a loop."""
    return Turn(agent)


def _outcome(error: BaseException | None) -> str:
    if error is None:
        return "ok"
    return "error" if isinstance(error, Exception) and not isinstance(error, Cancelled) else "aborted"


def open_turn() -> Turn | None:
    """Returns the innermost turn of this context that has not ended."""
    turn = _current.get()
    while turn and turn._ended:
        turn = turn._parent
    return turn

"""An agent's hold on a task."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from ._errors import Cancelled, ClaimLost, Error, Failure, ShuttingDown, TimedOut, Unavailable, describe, log
from ._http import LONG_POLL, Server
from ._threads import aside
from ._vendors import refusal_in

current_claim: ContextVar["Claim | None"] = ContextVar("lubdub_claim", default=None)


class Claim:
    """A task that a handler has been given. `checkpoint` is what its last owner saved."""

    def __init__(self, server: Server, reply: dict[str, Any]) -> None:
        task = reply["task"]
        self.id: str = task["id"]
        self.agent: str = task["claimed_by"]
        self.token: int = task["token"]
        self.description: str = task["description"]
        self.checkpoint: str = task.get("checkpoint", "")
        self.attempts: int = task["attempts"]
        self.model: str | None = reply.get("model")
        self.cancelled = threading.Event()

        self._server = server
        self._timeout: float | None = reply.get("timeout_seconds")
        self._cause: Cancelled | None = None
        self._on_cancel: Callable[[], None] = lambda: None
        self._ended = threading.Event()

    def progress(self, step: str | None = None, checkpoint: str | None = None, expect: float | None = None) -> None:
        """Shows that the work goes on, and raises Cancelled if it should not. `expect` declares seconds of silence.

        An outage is logged, and does not hold the work up.
        """
        try:
            self._post("progress", patience=0, step=step, checkpoint=checkpoint, expect_seconds=expect)
        except Unavailable as error:
            log.warning("progress on %s was not recorded: %s", self.id, error)
        except ClaimLost as lost:
            self._cancel(lost)
        self.check()

    def check(self) -> None:
        """Raises Cancelled after a timeout, a lost claim, an aborted turn or a shutdown. It makes no call."""
        if self._cause:
            raise self._cause

    def _post(self, verb: str, **body: Any) -> None:
        self._server.post("tasks", self.id, verb, token=self.token, **body)

    def _cancel(self, cause: Cancelled) -> None:
        if not self._cause and not self._ended.is_set():
            self._cause = cause
            self.cancelled.set()
            self._on_cancel()

    @contextlib.contextmanager
    def _handled(self) -> Iterator[None]:
        """Watches the claim and its timeout while a handler runs."""
        aside(self._watch)
        if timeout := self._timeout:
            aside(lambda: self._time(timeout))
        mark = current_claim.set(self)
        try:
            yield
        finally:
            self._ended.set()
            current_claim.reset(mark)

    def _watch(self) -> None:
        while not self._ended.wait(0.2):  # a quick task needs no watch
            try:
                self._post("watch", patience=0, wait_seconds=LONG_POLL)
            except ClaimLost as lost:
                self._cancel(lost)
                return
            except Error:
                self._ended.wait(1)

    def _time(self, timeout: float) -> None:
        left = timeout
        while left > 0:
            before = time.monotonic()
            if self._ended.wait(min(left, 1)):
                return
            left -= min(time.monotonic() - before, 2)  # any longer, and the process was frozen
        self._cancel(TimedOut(f"it ran past its timeout of {timeout:g}s"))

    def _deliver(self, outcome: object) -> None:
        """Stores what a handler returned or raised, and holds it for as long as the store is away."""
        try:
            if isinstance(self._cause, TimedOut):
                self._post("fail", error=str(self._cause), timed_out=True)
            elif not isinstance(outcome, BaseException):
                self._complete(outcome)
            elif isinstance(self._cause, ShuttingDown | ClaimLost):
                self._post("hand-back")
            else:
                self._fail(self._cause or outcome)
        except ClaimLost as lost:
            log.warning("the outcome of %s is dropped: %s", self.id, lost)

    def _complete(self, result: object) -> None:
        try:
            if not isinstance(result, str | None):
                raise Error(f"the handler returned {type(result).__name__}, not text; encode it, for example as JSON")
            self._post("complete", result=result, model=self.model)
        except Error as refused:  # running it again would only repeat its effects
            self._fail(Failure(str(refused), permanent=True))

    def _fail(self, error: BaseException) -> None:
        failure = error if isinstance(error, Failure) else refusal_in(error) or Failure(describe(error))
        log.warning("task %s failed: %s", self.id, failure, exc_info=None if failure.reason or failure is error else error)
        try:
            self._post(
                "fail",
                error=describe(failure),
                permanent=failure.permanent,
                reason=failure.reason,
                model=failure.model or self.model,
                retry_after_seconds=failure.retry_after,
            )
        except Error as refused:  # an unknown reason must not leave the task held
            self._post("fail", error=describe(Failure(f"{refused}\n{failure}")))

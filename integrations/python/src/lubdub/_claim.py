"""An agent's hold on a task."""

import contextlib
import os
import threading
import time
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ._cancel import Interrupter, StopEvent
from ._errors import Cancelled, ClaimLost, Error, Failure, Looped, NotFound, ShuttingDown, TimedOut, describe, log
from ._link import Link
from ._progress import Progress
from ._renewal import Held
from ._secrets import mask, mask_error
from ._threads import current_task
from ._vendors import refusal_in

current_claim: ContextVar["Claim | None"] = ContextVar("lubdub_claim", default=None)


class Claim:
    """A task that a handler has been given. `checkpoint` is what its last owner saved, and `last_error` why that failed."""

    def __init__(self, link: Link, reply: dict[str, Any]) -> None:
        task = reply["task"]
        self.id: str = task["id"]
        self.agent: str = task["claimed_by"]
        self.token: int = task["token"]
        self.description: str = task["description"]
        self.checkpoint: str = task.get("checkpoint", "")
        self.attempts: int = task["attempts"]
        self.last_error: str = task.get("error_message", "")
        self.model: str | None = reply.get("model")
        self.cancelled = StopEvent()

        self._link, self._held = link, Held(link.server, self.agent, self.id, self.token)
        self._timeout: float | None = reply.get("timeout_seconds")
        self._ran, self._timed_at = 0.0, time.monotonic()
        self._cause: Cancelled | None = None
        self._interrupter: Interrupter | None = None
        self._ended = threading.Event()
        self._pid = os.getpid()
        self._senders: dict[int, Progress] = {}  # by pid, since a child process has none of its parent's threads
        self._unfinished: dict[object, str] = {}  # why what the handler returns is no success

    def progress(self, step: str | None = None, checkpoint: str | None = None, expect: float | None = None) -> None:
        """Shows that the work goes on, and raises Cancelled if it should not. `expect` declares seconds of silence.

        It waits a moment for the store, and in an event loop only for a checkpoint. In an outage it is stored later.
        """
        sender = self._progress()
        sender.send(step and mask(step), checkpoint, expect)
        if not current_task():
            sender.flush(2)
        elif checkpoint is not None:
            sender.flush(0.25)
        self.check()
        sender.raise_refusal()

    def check(self) -> None:
        """Raises Cancelled after a timeout, a lost claim, an aborted turn or a shutdown. It makes no call."""
        if self._cause:
            self.cancelled.seen = True
            raise self._cause

    def _progress(self) -> Progress:
        return self._senders.get(os.getpid()) or self._senders.setdefault(os.getpid(), Progress(self._post_progress))

    def _post_progress(self, report: dict[str, Any]) -> None:
        try:
            self._post("progress", patience=0, **report)
        except ClaimLost as lost:
            self._cancel(lost)

    def _post(self, verb: str, **body: Any) -> None:
        try:
            self._link.server.post("tasks", self.id, verb, token=self.token, **body)
        except NotFound as gone:  # as after a restore
            raise ClaimLost(str(gone)) from None

    def _cancel(self, cause: Cancelled) -> None:
        if not self._cause and not self._ended.is_set():
            self._cause = cause
            self.cancelled.set()
            if self._interrupter:
                self._interrupter.fire()

    @contextlib.contextmanager
    def _handled(self) -> Iterator[None]:
        """Watches the claim and its timeout while a handler runs."""
        self._link.watch(self)
        mark = current_claim.set(self)
        try:
            yield
        finally:
            self._ended.set()
            self._link.claims.discard(self)
            current_claim.reset(mark)

    def _goes_on(self) -> bool:
        """Times the work here, so that a timeout holds while the host is away. It reports whether nothing has stopped it."""
        before, self._timed_at = self._timed_at, time.monotonic()
        self._ran += min(self._timed_at - before, 2)  # any longer, and the process was frozen
        if self._timeout and self._ran > self._timeout:
            self._cancel(TimedOut(f"it ran past its timeout of {self._timeout:g}s"))
        return not self._cause

    def _deliver(self, outcome: object) -> None:
        """Stores what a handler returned or raised, and holds it for as long as the store is away."""
        if self._cause and self.cancelled.seen and not isinstance(outcome, BaseException):
            outcome = self._cause
        elif self._unfinished and not isinstance(outcome, BaseException):  # another attempt would repeat its effects
            outcome = Failure("; ".join(self._unfinished.values()), permanent=True)
        try:
            if isinstance(outcome, BaseException) and (checkpoint := self._progress().unsent_checkpoint()) is not None:
                with contextlib.suppress(Error):  # it must not cost the outcome
                    self._post("progress", checkpoint=checkpoint)
            if isinstance(self._cause, TimedOut):
                self._post("fail", error=str(self._cause), timed_out=True)
            elif not isinstance(outcome, BaseException):
                self._complete(outcome)
            elif isinstance(self._cause, ShuttingDown | ClaimLost):
                self._post("hand-back", stopping=True)
            else:
                self._fail(self._cause or outcome)
        except (ClaimLost, Error) as refused:
            log.warning("the outcome of %s is dropped: %s", self.id, refused)

    def _complete(self, result: object) -> None:
        try:
            if not isinstance(result, str | None):
                raise Error(f"the handler returned {type(result).__name__}, not text; encode it, for example as JSON")
            self._post("complete", result=result and mask(result), model=self.model)
        except Error as refused:  # running it again would only repeat its effects
            self._fail(Failure(str(refused), permanent=True))

    def _fail(self, error: BaseException) -> None:
        said = refusal_in(error)
        if isinstance(error, Failure):
            said |= {"permanent": error.permanent, "retry_after_seconds": error.retry_after}
        said = {"error": describe(error), "model": self.model} | said
        expected = len(said) > 2 or isinstance(error, Cancelled)
        story = said["error"] if expected else mask_error("".join(traceback.format_exception(error)))
        log.warning("task %s failed: %s", self.id, story)
        try:
            self._post("fail", looped=isinstance(error, Looped), **said)
        except Error as refused:  # an unknown reason must not leave the task held
            self._post("fail", error=describe(Failure(f"{refused}\n{said['error']}")))

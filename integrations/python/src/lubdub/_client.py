"""Adds tasks, and waits for them."""

import contextlib
import contextvars
import math
import os
import threading
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ._errors import TaskFailed, Unavailable
from ._helpers import helped
from ._http import Server
from ._threads import awaiting
from ._turn import Turn, open_turn

# How long a call is repeated while it gets no answer.
PATIENCE = 30.0


@dataclass(frozen=True)
class Task:
    """A task as it stood when it was read. `raw` has all of its JSON."""

    id: str
    status: str
    result: str
    error: str
    raw: dict[str, Any]


def _task(raw: dict[str, Any]) -> Task:
    return Task(raw["id"], raw["status"], raw.get("results", ""), raw.get("error_message", ""), raw)


class Client:
    """Calls the sidecar, or else the monitor at `url` or LUBDUB_URL."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._server = Server(url, token)

    def add(
        self,
        description: str,
        *,
        to: str | None = None,
        id: str | None = None,
        priority: str | None = None,
        project: str | None = None,
        timeout: float | None = None,
        delay: float | None = None,
    ) -> Task:
        """Queues a task for an agent, or for any. A known id adds nothing. Times are in seconds."""
        reply = self._server.post(
            "tasks",
            patience=PATIENCE,
            description=description,
            to=to,
            id=uuid.uuid4().hex[:16] if id is None else id,  # so that a repeat adds no second task
            priority=priority,
            project=project,
            timeout_seconds=timeout,
            delay_seconds=delay,
        )
        return _task(reply["task"])

    def task(self, id: str) -> Task:
        return _task(self._server.get("tasks", id, patience=PATIENCE))

    def wait(self, id: str, timeout: float = math.inf) -> str:
        """Returns a task's result, or raises TaskFailed or TimeoutError. In a handler or a turn, it counts as a wait."""
        return self._wait(id, timeout, threading.Event())

    async def wait_async(self, id: str, timeout: float = math.inf) -> str:
        """`wait` for asyncio."""
        # All of it runs in a thread, so the wait ends with the task even if the event loop has frozen.
        context, abandoned = contextvars.copy_context(), threading.Event()
        try:
            return await awaiting(lambda: context.run(self._wait, id, timeout, abandoned))
        finally:
            abandoned.set()

    def _wait(self, id: str, timeout: float, abandoned: threading.Event) -> str:
        deadline = time.monotonic() + timeout
        with _waiting_for(id) as turn:
            while (result := self._look(id, deadline)) is None and not abandoned.is_set():
                if turn:
                    turn.check()
            return result or ""

    def _look(self, id: str, deadline: float) -> str | None:
        wait = min(max(deadline - time.monotonic(), 0), _LOOK)
        try:
            task = _task(self._server.get("tasks", id, patience=0, wait_seconds=round(wait, 3)))
            if task.status == "completed":
                return task.result
            if task.status not in ("pending", "in_progress"):
                raise TaskFailed(f"task {id} is {task.status}: {task.error}".rstrip(": "))
        except Unavailable:
            time.sleep(min(wait, 1))
        if time.monotonic() >= deadline:
            raise TimeoutError(f"task {id} has not ended in time; it is still queued or running")
        return None


# Short, so that a plain handler that is cancelled soon stops waiting.
_LOOK = 1.0


@contextlib.contextmanager
def _waiting_for(id: str) -> Iterator[Turn | None]:
    """Stops the silence clock of the work in hand. A handler with no turn gets one for the wait."""
    with contextlib.ExitStack() as stack:
        turn = open_turn()
        if not (turn and turn._pid == os.getpid()) and (claims := helped(None)):
            turn = stack.enter_context(Turn(claims[0].agent))
        if turn:
            stack.enter_context(turn.wait(f"task {id}"))
        yield turn

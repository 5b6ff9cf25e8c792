"""Blocking calls that a program can walk away from."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def aside(call: Callable[[], T]) -> Future[T]:
    """Runs a call in a thread of its own. Unlike an executor's, it does not hold up the program's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:  # noqa: BLE001 - whoever asks for the result gets it
            future.set_exception(error)

    threading.Thread(target=run, name="lubdub", daemon=True).start()
    return future


async def awaiting(call: Callable[[], T]) -> T:
    return await asyncio.wrap_future(aside(call))


class Interrupter:
    """Cancels, from any thread, the asyncio task that made it. In plain code it does nothing."""

    def __init__(self) -> None:
        self._task: asyncio.Task[object] | None = None
        self._fired = False
        with contextlib.suppress(RuntimeError):
            self._task = asyncio.current_task()

    def fire(self) -> None:
        if task := self._task:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._task and not self._fired:
            self._fired = self._task.cancel()

    def disarm(self) -> bool:
        """Called from the task. It reports whether this, and nothing else, has cancelled it."""
        task, self._task = self._task, None
        uncancel = getattr(task, "uncancel", lambda: 0)  # new in Python 3.11
        return self._fired and uncancel() == 0

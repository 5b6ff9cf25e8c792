"""Blocking calls that a program can walk away from."""

import asyncio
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


def current_task() -> "asyncio.Task[object] | None":
    try:
        return asyncio.current_task()
    except RuntimeError:  # this thread runs no event loop
        return None


class Sender:
    """The state of a thread that sends for others. They can wait for it briefly, and only once in an outage."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._queued = self._answered = 0
        self._stalled = False

    def flush(self, patience: float) -> None:
        """Waits until all that is queued has been answered."""
        with self._changed:
            goal = self._queued
            if not self._changed.wait_for(lambda: self._stalled or self._answered >= goal, patience):
                self._stalled = True

    def _wake(self) -> None:
        """The caller holds the lock, and has queued something that is to go at once."""
        self._queued += 1
        self._changed.notify_all()

    def _sent(self, queued: int | None) -> None:
        """Takes the count at which sending began, or None if there was no answer."""
        with self._changed:
            self._answered, self._stalled = queued or self._answered, queued is None
            self._changed.notify_all()

"""How work is told to stop."""

import contextlib
import threading

from ._generators import Generator
from ._threads import current_task


class StopEvent(threading.Event):
    """An event that knows whether the work has seen it set. What such work returns is unfinished."""

    seen = False

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        if is_set := super().wait(timeout):
            self.seen = True
        return is_set


class Interrupter:
    """Cancels, from any thread, the asyncio task that made it, or that runs a generator. In plain code it does nothing."""

    def __init__(self, generator: Generator | None = None) -> None:
        self._task, self._generator = current_task(), generator
        self.fired = False

    def fire(self) -> None:
        if task := self._task:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._task and self._generator:
            self._task = self._generator.runner()
        if self._task and not self.fired:
            self.fired = self._task.cancel()

    def disarm(self) -> bool:
        """Called from the task. It reports whether this, and nothing else, has cancelled it."""
        task, self._task, self._generator = self._task, None, None
        uncancel = getattr(task, "uncancel", lambda: 0)  # new in Python 3.11
        return self.fired and uncancel() == 0

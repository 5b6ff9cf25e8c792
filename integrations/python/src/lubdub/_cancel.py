"""How work is told to stop."""

import asyncio
import contextlib
import gc
import inspect
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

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
    """Cancels, from any thread, the asyncio task that runs a block of code. In plain code it does nothing.

    `frame` is the block's. If that is a generator's, any task may be running it, or none while it rests at a `yield`.
    """

    def __init__(self, frame: FrameType | None = None) -> None:
        # A context manager is a generator too, but there the block is its user's.
        while frame and (_is_contextlib(frame) or _is_contextlib(frame.f_back)):
            frame = frame.f_back
        kind = frame.f_code.co_flags if frame else 0
        self._generator = frame if kind & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR) else None
        self._task = None if kind & inspect.CO_GENERATOR else current_task()
        self.fired = False

    def fire(self, if_resting: Callable[[], None] = lambda: None) -> None:
        """Calls `if_resting` if the block is in a generator that nobody runs."""
        task, generator = self._task, self._generator
        if task:
            with contextlib.suppress(RuntimeError):  # its loop has closed
                task.get_loop().call_soon_threadsafe(self._cancel, if_resting)
        elif generator and not generator.f_back:
            if_resting()

    def _cancel(self, if_resting: Callable[[], None]) -> None:
        if not self._task or self.fired:
            return
        if generator := self._generator:
            self._task = next((task for task in asyncio.all_tasks() if _awaits(task.get_coro(), generator)), None)
        if self._task:
            self.fired = self._task.cancel()
        else:
            if_resting()

    def disarm(self) -> bool:
        """Called as the block ends. It reports whether this, and nothing else, has cancelled it."""
        task, self._task, self._generator = self._task, None, None
        uncancel = getattr(task, "uncancel", lambda: 0)  # new in Python 3.11
        return self.fired and uncancel() == 0


def _is_contextlib(frame: FrameType | None) -> bool:
    return frame is not None and frame.f_globals is vars(contextlib)


def _awaits(step: Any, generator: FrameType) -> bool:
    """Follows a coroutine's awaits. What `anext` returns names its generator only to the garbage collector."""
    while step is not None:
        if inspect.iscoroutine(step):
            step = step.cr_await
        elif not inspect.isasyncgen(step):
            step = next(filter(inspect.isasyncgen, gc.get_referents(step)), None)
        elif step.ag_frame is generator:
            return True
        else:
            step = step.ag_await
    return False

"""Looks at the generator that a turn is in. A web server whose reader has left may neither resume nor close it."""

import asyncio
import contextlib
import gc
import inspect
from types import FrameType
from typing import Any

from ._threads import current_task


class Generator:
    """Knows a generator by its frame, and so does not keep it from being collected."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame
        self._task = current_task() if frame.f_code.co_flags & inspect.CO_ASYNC_GENERATOR else None
        self._yields_at: int | None = None

    def runner(self) -> "asyncio.Task[object] | None":
        """Returns the task that awaits its next item, which may be another each time."""
        task = self._task
        if task and not _awaits(task.get_coro(), self._frame):
            task = next((other for other in asyncio.all_tasks(task.get_loop()) if _awaits(other.get_coro(), self._frame)), None)
            self._task = task or self._task
        return task

    def is_resting(self) -> bool:
        """Reports whether it stands at a `yield`."""
        at = self._frame.f_lasti
        if self._frame.f_back or at != self._yields_at and self.runner():
            return False
        if not self._frame.f_back and self._frame.f_lasti == at:  # it has not moved meanwhile, in another thread
            self._yields_at = at
        return self._yields_at == at


def generator_at(frame: FrameType | None, *, or_above: bool = False) -> Generator | None:
    """Returns the generator whose frame this is. A context manager is one too, but there its user's frame counts."""
    while frame:
        if not any(other and other.f_globals is vars(contextlib) for other in (frame, frame.f_back)):
            if frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
                return Generator(frame)
            if not or_above:
                break
        frame = frame.f_back
    return None


def _awaits(step: Any, frame: FrameType) -> bool:
    """Follows a coroutine's awaits."""
    while step is not None and not asyncio.isfuture(step):
        if inspect.isasyncgen(step):
            if step.ag_frame is frame:
                return True
            step = step.ag_await
        elif inspect.iscoroutine(step):
            step = step.cr_await
        elif inspect.isgenerator(step):
            step = step.gi_yieldfrom
        else:  # a wrapper, such as the one that `anext` returns, names what it wraps only to the garbage collector
            step = next(filter(_is_step, gc.get_referents(step)), None)
    return False


def _is_step(value: object) -> bool:
    return hasattr(type(value), "send") or inspect.isasyncgen(value)

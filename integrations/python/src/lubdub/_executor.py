"""Finds the threads that a cancelled handler leaves running."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ._claim import Claim, current_claim


class Executor(ThreadPoolExecutor):
    """asyncio's default executor, which also knows whose calls it has."""

    def __init__(self) -> None:
        super().__init__()
        self._owners: dict[Future[Any], Claim] = {}

    def submit(self, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        future = super().submit(call, *arguments, **keywords)
        if claim := current_claim.get():
            self._owners[future] = claim
            future.add_done_callback(self._owners.pop)
        return future

    def is_stuck_on(self, claim: Claim) -> bool:
        """Reports whether a call of the claim's still runs, or earlier handlers have left no thread for it."""
        owners = self._owners.copy().values()
        return claim in owners or sum(owner._ended.is_set() for owner in owners) >= self._max_workers


def loop_executor() -> Executor:
    """Returns the running loop's Executor. One that the program has set itself stays, and its calls are not seen."""
    loop = asyncio.get_running_loop()
    before = getattr(loop, "_default_executor", None)
    if isinstance(before, Executor):
        return before
    executor = Executor()
    if getattr(before, "_thread_name_prefix", "asyncio") == "asyncio":
        loop.set_default_executor(executor)
    return executor

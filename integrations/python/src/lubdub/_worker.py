"""Claims tasks, and runs a handler on each."""

import asyncio
import contextlib
import inspect
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

from ._cancel import Interrupter
from ._claim import Claim
from ._errors import ClaimLost, Error, ShuttingDown, Unavailable, log
from ._helpers import announce, is_stuck_on, name_of
from ._http import LONG_POLL, Server
from ._instance import Instance
from ._link import Link, sidecar
from ._threads import aside, awaiting

Handler = Callable[[Claim], str | None]
AsyncHandler = Callable[[Claim], Awaitable[str | None]]

# How long a stopping worker waits for the store, once its handlers have ended.
DELIVERY_GRACE = 5.0
# The exit status of a worker that has given up: EX_TEMPFAIL, which `heartbeat-writer --restart-hung` restarts.
GAVE_UP = 75


def work(
    agent: str,
    handler: Handler | AsyncHandler,
    *,
    concurrency: int = 1,
    tier: str | None = None,
    drain: float = 20,
    url: str | None = None,
) -> None:
    """Works as an agent until SIGTERM or SIGINT, and then gives its tasks `drain` seconds to finish.

    What the handler returns is the task's result, and what it raises fails the task. A plain
    function runs in this thread, one task at a time. An `async def` runs up to `concurrency` at once.
    With a tier, `claim.model` is the first of the agent's models there that is not cooling.
    If a cancelled async handler, or a thread of its own, does not end, the process exits with status 75.
    """
    worker = _Worker(agent, tier, drain, url)
    with worker.instance.reporting_its_exit(), _on_signals(worker.stop):
        if inspect.iscoroutinefunction(handler):
            asyncio.run(worker.run_async(handler, concurrency))
        elif concurrency != 1:
            raise Error("only an async handler runs tasks side by side\nMake it `async def`, or start more processes.")
        else:
            worker.run(handler)


async def work_async(
    agent: str,
    handler: AsyncHandler,
    *,
    concurrency: int = 1,
    tier: str | None = None,
    drain: float = 20,
    url: str | None = None,
) -> None:
    """`work` for a program with an event loop of its own. Cancel it to stop."""
    worker = _Worker(agent, tier, drain, url)
    with worker.instance.reporting_its_exit():
        await worker.run_async(handler, concurrency)


@contextlib.contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """A second signal gets the handler that was there before."""
    signals = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in signals}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        aside(stop)  # the interrupted code may hold a lock that stop needs

    for number in signals:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()


class _Worker:
    def __init__(self, agent: str, tier: str | None, drain: float, url: str | None) -> None:
        self._agent, self._tier, self._drain = agent, tier, drain
        self._link = url is None and sidecar() or Link(Server(url))
        self.instance = Instance(self._link.server, agent)
        announce(url)
        self._stopping: Future[None] = Future()
        self._stopping.set_running_or_notify_cancel()
        self._drained: Future[None] = Future()
        self._drained.set_running_or_notify_cancel()
        self._held: set[Claim] = set()
        self._leaked: set[Claim] = set()  # cancelled, and still running long after
        self._once = threading.Lock()

    def stop(self) -> None:
        if self._once.acquire(blocking=False):
            self._stopping.set_result(None)
            aside(self._end_drain)

    def _end_drain(self) -> None:
        time.sleep(self._drain)
        for claim in list(self._held):
            claim._cancel(ShuttingDown("the worker is stopping"))
        time.sleep(DELIVERY_GRACE)
        self._drained.set_result(None)

    def _poll(self) -> Claim | None:
        """One long poll. The loop that runs the handlers asks for each, so a hung one stops polling.

        If the reply is lost, the repeat has the same claim id and finds the same task.
        """
        claim_id = name_of(os.getpid()) + uuid.uuid4().hex
        request = {"claim_id": claim_id, "instance": self.instance.id, "tier": self._tier, "wait_seconds": LONG_POLL}
        warned = False
        while not self._stopping.done():
            try:
                self.instance.arrive()
                reply = self._link.server.post("agents", self._agent, "claim", patience=0, **request)
                return Claim(self._link, reply) if reply["task"] else None
            except ClaimLost:  # it had landed, and has since been released
                break
            except Unavailable as error:
                if not warned:
                    log.warning("%s; trying again", error)
                warned = True
                wait([self._stopping], timeout=1)
        return None

    def _next(self) -> Claim | None:
        polling = aside(self._poll)
        _first_of(polling, self._stopping)
        if not self._stopping.done():
            return polling.result()
        polling.add_done_callback(_hand_back)
        return None

    def _deliver(self, claim: Claim, outcome: object) -> None:
        self._held.discard(claim)
        delivering = aside(lambda: claim._deliver(outcome))
        _first_of(delivering, self._drained)
        if delivering.done():
            delivering.result()
        else:
            log.warning("stopped before the outcome of %s was stored: it will run again", claim.id)

    def run(self, handler: Callable[[Claim], object]) -> None:
        while not self._stopping.done():
            if claim := self._next():
                self._held.add(claim)
                try:
                    with claim._handled():
                        outcome = handler(claim)
                        if inspect.iscoroutine(outcome):  # as from a lambda around an async function
                            outcome = asyncio.run(_interruptibly(claim, outcome))
                except Exception as error:  # noqa: BLE001 - it fails the task
                    outcome = error
                self._deliver(claim, outcome)

    async def run_async(self, handler: AsyncHandler, concurrency: int) -> None:
        if concurrency < 1:
            raise Error(f"the concurrency is {concurrency}\nUse 1 or more.")
        jobs: set[asyncio.Task[None]] = set()
        stopping, drained = asyncio.wrap_future(self._stopping), asyncio.wrap_future(self._drained)
        polling: Future[Claim | None] | None = None
        try:
            while not self._stopping.done():
                if self._leaked and len(self._leaked) == len(jobs):
                    self._give_up()
                if not polling and not self._leaked and len(jobs) < concurrency:
                    polling = aside(self._poll)
                    polled = asyncio.wrap_future(polling)
                await asyncio.wait([*jobs, polled if polling else stopping, stopping], timeout=1, return_when=FIRST_COMPLETED)
                if polling and polled.done():
                    claim, polling = polled.result(), None
                    if claim:
                        self._held.add(claim)
                        jobs.add(asyncio.create_task(self._supervise(handler, claim)))
                for job in [job for job in jobs if job.done()]:
                    jobs.remove(job)
                    job.result()
        finally:
            self.stop()
            if polling:
                aside(lambda: _hand_back(polling))
            finished: asyncio.Future[Any] = asyncio.gather(*jobs, return_exceptions=True)
            await asyncio.wait([finished, drained], return_when=FIRST_COMPLETED)

    async def _supervise(self, handler: AsyncHandler, claim: Claim) -> None:
        """Runs a handler. If that is stopped, it holds the task's place until all that the handler began has ended."""
        handling = asyncio.create_task(self._handle(handler, claim))
        while not handling.done() and not claim._cause:
            await asyncio.wait([handling], timeout=1)
        deadline = time.monotonic() + max(self._drain, DELIVERY_GRACE)
        while claim._cause and (is_stuck_on(claim) or not claim._ended.is_set()):
            if time.monotonic() > deadline and claim not in self._leaked:
                log.warning("the work on %s was cancelled and still runs, so no more tasks are claimed", claim.id)
                if not claim._ended.is_set():
                    await awaiting(lambda: self._deliver(claim, claim._cause))
                self._leaked.add(claim)
            await asyncio.sleep(0.1)
        self._leaked.discard(claim)
        await handling

    async def _handle(self, handler: AsyncHandler, claim: Claim) -> None:
        try:
            with claim._handled():
                outcome: object = await _interruptibly(claim, handler(claim))
        except Exception as error:  # noqa: BLE001 - it fails the task
            outcome = error
        except asyncio.CancelledError as error:  # not by lubdub, and the task must not stay held
            outcome = error
        await awaiting(lambda: self._deliver(claim, outcome))

    def _give_up(self) -> None:
        """Ends the process at once, since a normal exit would wait for the leaked threads."""
        why = f"gave up: its work on {', '.join(sorted(claim.id for claim in self._leaked))} could not be cancelled"
        log.error("the worker %s; it exits with status %d, to be restarted", why, GAVE_UP)
        self.instance.report_exit(why)
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(GAVE_UP)


async def _interruptibly(claim: Claim, handling: Awaitable[object]) -> object:
    interrupter = claim._interrupter = Interrupter()
    try:
        return await handling
    except asyncio.CancelledError:
        claim.check()
        raise
    finally:
        claim.cancelled.seen |= interrupter.fired
        interrupter.disarm()


def _first_of(*futures: Future[Any]) -> None:
    wait(futures, return_when=FIRST_COMPLETED)


def _hand_back(polling: Future[Claim | None]) -> None:
    """Returns a task that arrived as the worker stopped. If the process ends first, its exit does that."""
    with contextlib.suppress(Error, ClaimLost):
        if claim := polling.result():
            claim._post("hand-back", patience=0)

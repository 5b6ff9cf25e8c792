"""Finds the claims that a thread or a child process works for. Neither inherits its handler's context."""

import asyncio
import functools
import os
import socket
import sys
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from ._claim import Claim, current_claim
from ._errors import Error, log
from ._http import Server, offered_socket
from ._renewal import Held
from ._threads import aside

# A worker's pid and URL, for the programs that it starts.
_WORKER = "LUBDUB_WORKER"

# The claim for which a thread was started, or was given its present call.
_threads: "weakref.WeakKeyDictionary[threading.Thread, Claim | None]" = weakref.WeakKeyDictionary()
# The calls that asyncio's own executors have.
_calls: dict[Future[Any], tuple[ThreadPoolExecutor, Claim]] = {}
# A child process's latest question for its worker's claims, by pid.
_asking: dict[int, Future[list[Held]]] = {}


def name_of(pid: int) -> str:
    """Begins the ids of a worker's claims, so that its children can ask for them."""
    return f"{socket.gethostname()[:48]}/{pid}/"


def announce(url: str | None) -> None:
    """Lets the threads and processes that handlers start find this worker."""
    os.environ[_WORKER] = f"{os.getpid()} {url or ''}"
    _follow_threads()


@functools.cache
def _follow_threads() -> None:
    """Python offers no hook for this, so two of its methods are wrapped."""
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_for_claim(thread: threading.Thread) -> None:
        _threads[thread] = claim_in_hand()
        start(thread)

    def submit_for_claim(pool: ThreadPoolExecutor, call: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        claim = claim_in_hand()

        def run() -> Any:
            _threads[threading.current_thread()] = claim
            return call(*arguments, **keywords)

        if type(pool).__module__ == "concurrent.futures.interpreter":  # it pickles its calls
            return submit(pool, call, *arguments, **keywords)
        future = submit(pool, run)
        if claim and pool._thread_name_prefix == "asyncio":
            _calls[future] = pool, claim
            future.add_done_callback(_calls.pop)
        return future

    threading.Thread.start = start_for_claim  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_for_claim  # type: ignore[method-assign, assignment]


def is_stuck_on(claim: Claim) -> bool:
    """Reports whether the running loop's executor has a call of the claim's, or earlier handlers have left it no thread."""
    own = getattr(asyncio.get_running_loop(), "_default_executor", None)
    calls = _calls.copy().values()
    left = [pool for pool, owner in calls if owner._ended.is_set() and pool is own]
    return any(owner is claim for _, owner in calls) or bool(left) and len(left) >= left[0]._max_workers


def claim_in_hand() -> Claim | None:
    """Returns the claim of this context's handler, or of the one that started this thread. It may have ended."""
    return current_claim.get() or _threads.get(threading.current_thread())


def helped(agent: str | None, later: Callable[[list[Held]], None] = lambda _: None) -> list[Held]:
    """Returns the claims of an agent, or of any, that this code may be working for. There is one if it can tell.

    A child process waits a moment for its host's answer, and only once in an outage. A late one goes to `later`.
    """
    claim = claim_in_hand()

    def among(claims: list[Held]) -> list[Held]:
        found = [held for held in claims if agent in (None, held.agent)]
        return [held for held in found if claim and (held.task, held.token) == (claim.id, claim.token)] or found

    if claim and claim._pid == os.getpid():  # a thread can outlive its claim, and serve later handlers
        return among([other._held for other in claim._link.claims.copy()])
    pid, _, url = os.environ.get(_WORKER, "").partition(" ")
    if not pid and (module := sys.modules.get("multiprocessing")) and (parent := module.parent_process()):
        pid = str(parent.pid)  # its pool may be older than the worker
    if not pid.isdecimal() or int(pid) == os.getpid() or not (url or offered_socket() or os.environ.get("LUBDUB_URL")):
        return []
    if not (asking := _asking.get(os.getpid())) or asking.done():
        asking = _asking[os.getpid()] = aside(lambda: _claims_of(int(pid), url or None))
        wait([asking], timeout=1)
    if asking.done():
        return among(asking.result())
    asking.add_done_callback(lambda answered: later(among(answered.result())))
    return []


def _claims_of(worker: int, url: str | None) -> list[Held]:
    try:
        server = _server(url)
        return [Held(server, **held) for held in server.get("claims", prefix=name_of(worker))]
    except Error as error:
        log.warning("this process cannot learn which task it works for, so it is no sign of life for that: %s", error)
        return []


_server = functools.cache(Server)

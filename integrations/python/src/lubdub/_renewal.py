"""Where no sidecar passes a turn's life on to its claim, the turn renews that itself. No text leaves the process."""

import collections
import os
import threading
import time
import weakref
from typing import Any, NamedTuple

from ._errors import ClaimLost, Error
from ._http import Server
from ._threads import aside


class Held(NamedTuple):
    """A claim, as any process can know it."""

    server: Server
    agent: str
    task: str
    token: int


class Renewal:
    """Takes the reports of a claim's turns, and sends progress at most twice a second.

    A turn that may be another claim's lends only life, so the step clock still ends a claim that hangs.
    """

    def __init__(self, held: Held, is_sure: bool) -> None:
        self._held, self._is_sure = held, is_sure
        self._lock = threading.RLock()
        self._calls: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}  # open, by turn and id
        self._recent: collections.deque[object] = collections.deque(maxlen=64)
        self._alive = threading.Event()
        self._steps = 0
        self._stepped = self._after_tool = self._running = False

    def send(self, report: dict[str, Any]) -> None:
        event, key = report["event"], (report["turn"], report.get("call", ""))
        with self._lock:
            if event in ("model", "tool", "wait"):
                self._calls[key] = time.monotonic(), report
            elif event == "result" and (begun := self._calls.pop(key, None)) and self._is_step(begun[1], report):
                self._steps, self._stepped = self._steps + 1, True
            elif event == "end":
                self._calls = {other: call for other, call in self._calls.items() if other[0] != report["turn"]}
            self._stepped |= event == "start"
            self._alive.set()
            if not self._running:
                self._running = True
                aside(self._run)

    def _is_step(self, call: dict[str, Any], result: dict[str, Any]) -> bool:
        """A repeated call is no step, nor is the model's answer to one. So the step clock ends a plain loop."""
        after_tool, self._after_tool = self._after_tool, call["event"] == "tool"
        if "arguments" not in call or "text" not in result:
            return call["event"] == "wait" or result["outcome"] == "ok" and not (after_tool and call["event"] == "model")
        exchange = call.get("tool"), call["arguments"], result["text"]
        is_new = exchange not in self._recent
        self._recent.append(exchange)
        return is_new

    def _run(self) -> None:
        while True:
            with self._lock:
                calls, alive, stepped, self._stepped = list(self._calls.values()), self._alive.is_set(), self._stepped, False
                self._alive.clear()
                self._running = bool(alive or calls)
                if not self._running:
                    return
            try:
                limits = self._held.server.get("agents", self._held.agent, "limits")
                self._renew([call for began, call in calls if _is_allowed(began, call, limits)], alive, stepped)
                self._alive.wait(limits["renew_wait_seconds"] if calls else 0)
            except (ClaimLost, Error):  # the worker hears of that by itself
                self._calls = {}
            time.sleep(0.5)

    def _renew(self, calls: list[dict[str, Any]], alive: bool, stepped: bool) -> None:
        server, _, task, token = self._held
        if alive or calls:
            # `waited` is a step that leaves the handler's own step, and a silence that it has declared, as they are.
            stepped = self._is_sure and (stepped or any("expect_seconds" in call for call in calls))
            doing = f"working, at step {self._steps}" if self._is_sure else "perhaps working, in a helper that knows no task"
            server.post("tasks", task, "progress", token=token, doing=doing, waited=stepped)
        if self._is_sure and any(call["event"] == "wait" for call in calls):
            server.post("tasks", task, "progress", token=token, waiting_for="an answer")


def _is_allowed(began: float, call: dict[str, Any], limits: dict[str, float]) -> bool:
    """Reports whether a call may still be silent. A wait may take any time."""
    allowance = call.get("expect_seconds") or limits.get(f"{call['event']}_expect_seconds")
    return allowance is None or time.monotonic() < began + allowance


_renewals: "weakref.WeakValueDictionary[object, Renewal]" = weakref.WeakValueDictionary()


def renewals(claims: list[Held]) -> list[Renewal]:
    """The turns of one process share them."""
    is_sure = len(claims) == 1
    return [_renewals.setdefault((os.getpid(), held, is_sure), Renewal(held, is_sure)) for held in claims]

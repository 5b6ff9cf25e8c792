"""With no sidecar nobody judges turns. Their life renews the claim that they work for, and no text leaves the process."""

import collections
import re
import threading
import time
from typing import Any

from ._claim import Claim
from ._errors import Error
from ._threads import aside

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Renewal:
    """Takes the reports of a claim's turns, and sends progress at most twice a second."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._lock = threading.RLock()
        self._calls: dict[tuple[str, str], dict[str, Any]] = {}  # open, by turn and id
        self._recent: collections.deque[int] = collections.deque(maxlen=64)
        self._after_tool = False
        self._steps = self._told = 0
        self._alive = self._running = False
        self._allowances: dict[str, float] = {}

    def send(self, report: dict[str, Any]) -> None:
        event, key = report["event"], (report["turn"], report.get("call", ""))
        with self._lock:
            if event in ("model", "tool", "wait"):
                self._calls[key] = report
            elif event == "result" and (begun := self._calls.pop(key, None)):
                self._steps += self._is_step(begun, report)
            elif event == "end":
                self._calls = {other: call for other, call in self._calls.items() if other[0] != report["turn"]}
            self._alive = True
            if not self._running:
                self._running = True
                aside(self._run)

    def _is_step(self, call: dict[str, Any], result: dict[str, Any]) -> bool:
        """A repeated call is no step, nor is the model's answer to one. So the step clock ends a plain loop."""
        after_tool, self._after_tool = self._after_tool, call["event"] == "tool"
        if "arguments" not in call or "text" not in result:
            return result["outcome"] == "ok" and not (after_tool and call["event"] == "model")
        mark = hash((call["tool"], str(call["arguments"]), result["text"]))
        is_new = mark not in self._recent
        self._recent.append(mark)
        return is_new

    def _run(self) -> None:
        while True:
            with self._lock:
                calls = list(self._calls.values())
                waiting = any(call["event"] == "wait" for call in calls)
                if self._claim._ended.is_set() or not (self._alive or waiting):
                    self._running = False
                    return
                self._alive, self._steps = False, self._steps + waiting  # a wait may take any time
                steps = self._steps
            allowance = max([0, self._claim._silent_until - time.monotonic(), *map(self._allowance, calls)])
            step = f"{'waiting' if waiting else 'working'}, at step {steps}"
            self._claim._progress().send(step if steps != self._told else None, None, allowance or None)
            self._told = steps
            time.sleep(0.5)

    def _allowance(self, call: dict[str, Any]) -> float:
        """How long a call may be silent."""
        if not self._allowances:
            try:
                policy = self._claim._server.get("policy", patience=0)
            except Error:
                self._alive = True  # so that it is tried again
                return 0
            settings = policy["policy"] | (policy.get("agents") or {}).get(self._claim.agent, {})
            self._allowances = {kind: _seconds(settings[f"{kind}_expect"]) for kind in ("model", "tool")}
        return float(call.get("expect_seconds") or self._allowances.get(call["event"], 0))


def _seconds(duration: str) -> float:
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+)(ms|[smhd])", duration))

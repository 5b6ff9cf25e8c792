"""Stores a claim's progress from a thread, so that an outage never holds the work up."""

import time
from collections.abc import Callable
from typing import Any

from ._errors import Error, Unavailable, log
from ._threads import Sender, aside


class Progress(Sender):
    """Keeps only the latest report, with the latest step and checkpoint, until it is stored."""

    def __init__(self, post: Callable[[dict[str, Any]], None]) -> None:
        super().__init__()
        self._post = post
        self._pending: dict[str, Any] | None = None
        self._refusal: Error | None = None
        self._running = False

    def send(self, step: str | None, checkpoint: str | None, expect: float | None) -> None:
        with self._changed:
            self._pending = _merged(self._pending, {"step": step, "checkpoint": checkpoint, "expect_seconds": expect})
            self._wake()
            if not self._running:
                self._running = True
                aside(self._run)

    def raise_refusal(self) -> None:
        """Raises, once, the error of a report that was refused as wrong."""
        refusal, self._refusal = self._refusal, None
        if refusal:
            raise refusal

    def unsent_checkpoint(self) -> str | None:
        with self._changed:
            return (self._pending or {}).get("checkpoint")

    def _run(self) -> None:
        warned = False
        while True:
            with self._changed:
                report, queued = self._pending, self._queued
                if report is None:
                    self._running = False
                    return
            try:
                self._post(report)
            except Unavailable as error:
                if not warned:
                    log.warning("progress is not recorded yet: %s", error)
                warned = True
                self._sent(None)
                time.sleep(1)
                continue
            except (Error, TypeError) as error:  # TypeError: JSON cannot carry a value
                log.warning("progress was refused: %s", error)
                self._refusal = Error(str(error))
            with self._changed:
                later = self._pending or {}
                self._pending = None if later is report else _without(later, report)
                self._sent(queued)


def _merged(earlier: dict[str, Any] | None, later: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in (earlier or {}).items() if key != "expect_seconds"}  # a report ends a silence
    return kept | {key: value for key, value in later.items() if value is not None}


def _without(later: dict[str, Any], sent: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in later.items() if key == "expect_seconds" or value is not sent.get(key)}

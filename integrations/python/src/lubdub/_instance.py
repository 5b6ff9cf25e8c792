"""The infra heartbeat of a worker that has no sidecar."""

import contextlib
import os
import socket
import threading
import uuid
from collections.abc import Iterator

from ._errors import Error, log
from ._http import Server
from ._threads import aside


def beat(server: Server, instance: str, agent: str, patience: float) -> float:
    """Returns the seconds until the next beat."""
    about = {"agents": [agent], "host": socket.gethostname(), "pid": os.getpid(), "release": os.environ.get("LUBDUB_RELEASE")}
    return float(server.post("instances", instance, "beat", patience=patience, **about)["beat_interval_seconds"])


class Instance:
    """This process, as a monitor knows it. Under a sidecar it has no id, and does nothing."""

    def __init__(self, server: Server, agent: str) -> None:
        self.id = None if server.socket else uuid.uuid4().hex
        self._server, self._agent = server, agent
        self._arrived = False
        self._lock = threading.Lock()
        self._leaving = threading.Event()

    def arrive(self) -> None:
        """Beats for the first time, so that claims belong to a known instance."""
        with self._lock:
            if (instance := self.id) and not self._arrived:
                interval = beat(self._server, instance, self._agent, patience=0)
                self._arrived = True
                aside(lambda: self._keep_beating(instance, interval))

    def _keep_beating(self, instance: str, interval: float) -> None:
        # Only this heartbeat comes from a timer. A functional one would make a hung handler look healthy.
        while not self._leaving.wait(interval):
            try:
                interval = beat(self._server, instance, self._agent, patience=0)
            except Error as error:
                log.warning("an infra heartbeat was not stored: %s", error)
                interval = min(interval, 5)

    @contextlib.contextmanager
    def reporting_its_exit(self) -> Iterator[None]:
        crash = None
        try:
            yield
        except Exception as error:
            crash = f"ended with {type(error).__name__}"
            raise
        finally:
            self.report_exit(crash)

    def report_exit(self, crash: str | None) -> None:
        """The report releases at once whatever it still holds."""
        self._leaving.set()
        try:
            if self.id and self._arrived:
                self._server.post("instances", self.id, "exit", patience=5, planned=not crash, detail=crash or "stopped working")
        except Error as error:
            log.warning("the exit was not reported, so its tasks wait for the infra threshold: %s", error)

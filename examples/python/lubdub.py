"""A client of lubdub's HTTP API for agents. It needs only Python 3.11: copy it into your project."""

import http.client
import json
import logging
import math
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NoReturn, Self
from urllib.parse import quote, urlsplit

log = logging.getLogger("lubdub")

CALL_TIMEOUT = 15.0
LONG_POLL = 20.0


class Error(Exception):
    """The monitor refused a call. Repeating it will not help."""


class ClaimLost(Error):
    """The task was released, cancelled or timed out. Stop working on it."""


class Unavailable(Exception):
    """The monitor or its store did not answer. The call may or may not have been done."""


@dataclass
class Failure(Exception):
    """Raise it in a handler to say more than that the task failed."""

    error: str
    permanent: bool = False
    reason: str | None = None  # starts a cooldown, such as "rate_limit"
    model: str | None = None
    retry_after_seconds: float | None = None


class Client:
    """Calls one monitor. It uses no proxy and follows no redirect, so the token goes nowhere else."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self._url = urlsplit(url)
        if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.username:
            raise ValueError("the monitor's URL must look like http://HOST:PORT")
        self._headers = {"Content-Type": "application/json"}
        if token:
            self._headers["Authorization"] = f"Bearer {token.strip()}"

    def post(self, *path: str, body: dict[str, Any], patience: float = math.inf) -> Any:
        """Repeats a call for `patience` seconds while it gets no answer. All of an agent's calls are safe to repeat."""
        deadline, pause = time.monotonic() + patience, 0.25
        while True:
            try:
                return self._post_once(path, {key: value for key, value in body.items() if value is not None})
            except Unavailable as error:
                if time.monotonic() + pause > deadline:
                    raise
                log.warning("%s; trying again", error)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 10)

    def _post_once(self, path: tuple[str, ...], body: dict[str, Any]) -> Any:
        target = self._url.path.rstrip("/") + "/api/v1/" + "/".join(quote(part, safe="") for part in path)
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        try:
            with closing(connect(self._url.netloc, timeout=CALL_TIMEOUT + body.get("wait_seconds", 0))) as connection:
                connection.request("POST", target, json.dumps(body), self._headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"no answer from {self._url.netloc}: {error}") from error

        if response.status == 204:
            return None
        refusal = Unavailable if response.status in (429, 502, 503, 504) else Error
        try:
            reply = json.loads(content)
        except ValueError:
            raise refusal(f"{self._url.netloc} answered {response.status}, and not in JSON") from None
        if response.status == 200:
            return reply
        raise (ClaimLost if reply.get("code") == "claim_lost" else refusal)(reply.get("message", response.reason))


class Claim:
    """An agent's hold on a task. Each call is a functional heartbeat, and may raise ClaimLost."""

    def __init__(self, client: Client, task: dict[str, Any]) -> None:
        self._client = client
        self._token: int = task["token"]
        self.id: str = task["id"]
        self.description: str = task["description"]
        self.checkpoint: str = task.get("checkpoint", "")

    def progress(
        self, step: str | None = None, checkpoint: str | None = None, expect_seconds: float | None = None
    ) -> None:
        """Shows that the work goes on. An outage is logged, and does not hold the work up."""
        try:
            self._post("progress", patience=0, step=step, checkpoint=checkpoint, expect_seconds=expect_seconds)
        except Unavailable as error:
            log.warning("progress on %s was not recorded: %s", self.id, error)

    def complete(self, result: str) -> None:
        self._post("complete", result=result)

    def fail(self, failure: Failure) -> None:
        self._post("fail", **vars(failure))

    def _post(self, verb: str, patience: float = math.inf, **body: Any) -> None:
        self._client.post("tasks", self.id, verb, body={"token": self._token, **body}, patience=patience)


class Agent:
    """One process of an agent. Within `with`, a thread writes its infra heartbeat; leaving reports its exit."""

    def __init__(self, client: Client, name: str) -> None:
        self._client = client
        self._name = name
        self._instance = uuid.uuid4().hex
        self._leaving = threading.Event()

    def __enter__(self) -> Self:
        # The first beat comes before any claim, so that claims belong to a known instance.
        interval = self._beat(patience=math.inf)
        threading.Thread(target=self._keep_beating, args=(interval,), daemon=True).start()
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        """Releases this process's tasks at once. After a planned exit, that uses none of their attempts."""
        self._leaving.set()
        planned = (
            error is None or isinstance(error, KeyboardInterrupt) or (isinstance(error, SystemExit) and not error.code)
        )
        detail = "was stopped" if planned else f"ended with {type(error).__name__}"
        try:
            self._client.post(
                "instances", self._instance, "exit", body={"planned": planned, "detail": detail}, patience=5
            )
        except (Error, Unavailable) as failure:
            log.warning("the exit was not reported, so its tasks wait for the infra threshold: %s", failure)

    def _beat(self, patience: float) -> float:
        body = {
            "agents": [self._name],
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "release": os.environ.get("LUBDUB_RELEASE"),
        }
        return float(
            self._client.post("instances", self._instance, "beat", body=body, patience=patience)[
                "beat_interval_seconds"
            ]
        )

    def _keep_beating(self, interval: float) -> None:
        # Only the infra heartbeat comes from a timer. A functional one would make a hung handler look healthy.
        while not self._leaving.wait(interval):
            try:
                interval = self._beat(patience=0)
            except (Error, Unavailable) as error:
                log.warning("an infra heartbeat was not stored: %s", error)
                interval = min(interval, 5)

    def claim(self, wait_seconds: float = LONG_POLL) -> Claim | None:
        """Waits for a task. If the reply is lost, the repeat carries the same claim id and finds the same task."""
        body = {"claim_id": uuid.uuid4().hex, "instance": self._instance, "wait_seconds": wait_seconds}
        task = self._client.post("agents", self._name, "claim", body=body)["task"]
        return Claim(self._client, task) if task else None

    def work(self, handler: Callable[[Claim], str]) -> NoReturn:
        """Completes each task with what the handler returns, or fails it with what the handler raises."""
        while True:
            if claim := self.claim():
                try:
                    _handle(claim, handler)
                except ClaimLost as error:
                    log.warning("%s", error)


def _handle(claim: Claim, handler: Callable[[Claim], str]) -> None:
    try:
        claim.complete(handler(claim))
    except ClaimLost:
        raise
    except Failure as failure:
        claim.fail(failure)
    except Exception as error:
        log.exception("task %s failed", claim.id)
        claim.fail(Failure(f"{type(error).__name__}: {error}"))

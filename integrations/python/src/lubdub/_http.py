"""Calls to a sidecar's socket, or to a monitor."""

import http.client
import json
import math
import os
import random
import socket
import time
from contextlib import closing
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from ._errors import ClaimLost, Error, NotFound, Unavailable, log

CALL_TIMEOUT = 15.0
LONG_POLL = 20.0

_BY_CODE: dict[str, type[Exception]] = {"claim_lost": ClaimLost, "not_found": NotFound}


def offered_socket() -> str | None:
    """Returns the sidecar's socket, unless the environment has since been pointed at another store."""
    store = parse_qs(os.environ.get("LUBDUB_SOCKET_STORE", ""), keep_blank_values=True)
    for name in ("LUBDUB_DB", "NEO4J_URI", "NEO4J_DATABASE"):
        if store and os.environ.get(name) and [os.environ[name]] != store.get(name):
            return None
    return os.environ.get("LUBDUB_SOCKET", "").strip() or None


class _SocketConnection(http.client.HTTPConnection):
    def __init__(self, path: str, timeout: float) -> None:
        super().__init__("sidecar", timeout=timeout)
        self._path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(self.timeout)
        self.sock.connect(self._path)


class Server:
    """A sidecar or a monitor. It uses no proxy and follows no redirect, so the token goes nowhere else."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self.socket = None if url is not None else offered_socket()
        self._headers = {"Content-Type": "application/json"}
        self._url = urlsplit("")
        if self.socket:
            self._name = f"the sidecar at {self.socket}"
            return
        url = os.environ.get("LUBDUB_URL") if url is None else url
        if url is None:
            raise Error("there is no sidecar and no monitor\nRun this under heartbeat-writer, or set LUBDUB_URL.")
        self._url = urlsplit(url.strip())
        if self._url.scheme not in ("http", "https") or not self._url.hostname or self._url.username:
            raise Error("the monitor's URL is not an http or https URL\nWrite it like http://127.0.0.1:8000.")
        self._name = f"the monitor at {self._url.netloc}"
        token = (token or os.environ.get("LUBDUB_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise Error("the token has a character that a header cannot carry\nCheck LUBDUB_TOKEN.")
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, *path: str, patience: float = math.inf, **body: Any) -> Any:
        """Repeats a call for `patience` seconds while it gets no answer. Keys that are None are left out."""
        content = json.dumps({key: value for key, value in body.items() if value is not None})
        return self._repeat("POST", self._target(path), content, body.get("wait_seconds", 0), patience)

    def get(self, *path: str, patience: float = math.inf, **query: Any) -> Any:
        target = self._target(path) + (f"?{urlencode(query)}" if query else "")
        return self._repeat("GET", target, None, query.get("wait_seconds", 0), patience)

    def _target(self, path: tuple[str, ...]) -> str:
        return self._url.path.rstrip("/") + "/api/v1/" + "/".join(quote(part, safe="") for part in path)

    def _repeat(self, method: str, target: str, content: str | None, wait: float, patience: float) -> Any:
        deadline, pause = time.monotonic() + patience, 0.25
        while True:
            try:
                return self._call(method, target, content, CALL_TIMEOUT + wait)
            except Unavailable as error:
                if time.monotonic() + pause > deadline:
                    raise
                if pause == 0.25:
                    log.warning("%s; trying again", error)
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 5)

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        if self.socket:
            return _SocketConnection(self.socket, timeout)
        kind = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        return kind(self._url.netloc, timeout=timeout)

    def _call(self, method: str, target: str, content: str | None, timeout: float) -> Any:
        if content and len(content) > 8 << 20:  # the server would hang up, which looks like an outage
            raise Error("the request is over the limit of 8 MiB\nStore the text elsewhere and pass a reference.")
        try:
            with closing(self._connect(timeout)) as connection:
                connection.request(method, target, content, self._headers)
                response = connection.getresponse()
                answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(f"no answer from {self._name}: {error}") from None

        if response.status == 204:
            return None
        refusal = Unavailable if response.status == 429 or response.status >= 500 else Error
        try:
            reply = json.loads(answer)
        except ValueError:
            raise refusal(f"{self._name} answered {response.status}, and not in JSON") from None
        if response.status == 200:
            return reply
        raise _BY_CODE.get(reply.get("code"), refusal)(reply.get("message", response.reason))

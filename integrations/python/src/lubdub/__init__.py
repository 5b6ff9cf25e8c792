"""Workers, tasks and turns for agents that lubdub watches.

Everything goes through the sidecar's socket (LUBDUB_SOCKET). With no sidecar, tasks go through
a monitor (LUBDUB_URL and LUBDUB_TOKEN), and turns only renew their claim.
"""

import importlib
from types import ModuleType

from ._claim import Claim
from ._client import Client, Task
from ._errors import Aborted, Cancelled, ClaimLost, Error, Failure, TaskFailed, Unavailable
from ._turn import Call, Turn, turn
from ._worker import work, work_async

__all__ = [
    "Aborted",
    "Call",
    "Cancelled",
    "Claim",
    "ClaimLost",
    "Client",
    "Error",
    "Failure",
    "Task",
    "TaskFailed",
    "Turn",
    "Unavailable",
    "turn",
    "work",
    "work_async",
]


def __getattr__(name: str) -> ModuleType:
    """Imports lubdub.langchain at its first use, since LangChain need not be installed."""
    if name != "langchain":
        raise AttributeError(f"module 'lubdub' has no attribute {name!r}")
    return importlib.import_module(".langchain", __name__)

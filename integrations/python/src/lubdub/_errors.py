"""What the package raises."""

import logging

from ._secrets import mask_error

log = logging.getLogger("lubdub")


class Error(Exception):
    """lubdub refused a call. Repeating it will not help."""


class Unavailable(Error):
    """The sidecar, the monitor or the store did not answer. The call may or may not have been done."""


class NotFound(Error):
    """There is no such task or instance."""


class TaskFailed(Error):
    """An awaited task has failed for good, or was cancelled."""


class Cancelled(Exception):
    """The work has to stop. Its text says why."""


class ClaimLost(Cancelled):
    """The task was released or cancelled, and nothing more can be stored for it."""


class Aborted(Cancelled):
    """The turn hung, looped or spent its budget, or an operator ended it."""


class Looped(Aborted):
    """The turn repeated itself."""


class TimedOut(Cancelled):
    """The task ran past its timeout."""


class ShuttingDown(Cancelled):
    """The worker is stopping, and its drain period is over."""


class Failure(Exception):
    """Raise it in a handler to say more than that the task failed.

    A reason, such as "rate_limit", starts a cooldown. With no reason, retry_after delays this task alone.
    """

    def __init__(
        self,
        error: str,
        *,
        permanent: bool = False,
        reason: str | None = None,
        model: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(error)
        self.permanent, self.reason, self.model, self.retry_after = permanent, reason, model, retry_after


def describe(error: BaseException) -> str:
    """Returns an error as text that lubdub takes, with no secrets."""
    text = str(error) if isinstance(error, Failure | Cancelled) else f"{type(error).__name__}: {error}"
    return mask_error(text[:100_000])[:16_000].encode(errors="replace").decode()

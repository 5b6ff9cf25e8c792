"""Reads a vendor's refusal out of the errors of the openai and anthropic clients, without importing them."""

import math
import time
from typing import Any

from ._errors import Failure, describe

# The first whose words are in the reply gives the reason.
_REASONS = {
    "credit_exhaustion_org_level_disabled": ("account_deactivated", "organization has been disabled"),
    "billing_cycle_exhausted": ("billing_hard_limit_reached", "specified api usage limits"),
    "credit_exhaustion_out_of_credits": ("insufficient_quota", "billing_error", "credit balance is too low"),
    "rate_limit": ("rate_limit", "usage_limit_reached", "overloaded_error"),
}


def refusal_in(error: BaseException | None) -> Failure | None:
    """Looks at an error, its causes, and the members of a group."""
    if error is None or isinstance(error, Failure):
        return error if error and error.reason else None
    if any(kind.__module__.partition(".")[0] in ("openai", "anthropic") for kind in type(error).__mro__):
        reason = _reason(error)
        return Failure(describe(error), reason=reason, retry_after=_retry_after(error)) if reason else None
    nested = [*getattr(error, "exceptions", ()), error.__cause__]
    return next(filter(None, (refusal_in(other) for other in nested if other is not error)), None)


def _reason(error: BaseException) -> str | None:
    said = str(getattr(error, "body", "")).lower()
    status = getattr(error, "status_code", None)
    for reason, words in _REASONS.items():
        # A bad request may quote the prompt, which may well speak of rate limits.
        if any(word in said for word in words) and not (reason == "rate_limit" and status == 400):
            return reason
    return {402: "credit_exhaustion_out_of_credits", 429: "rate_limit"}.get(status or 0)


def _retry_after(error: BaseException) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    body = getattr(error, "body", None)
    resets_at = body.get("resets_at") if isinstance(body, dict) else None
    times = (
        _number(headers.get("retry-after-ms")) / 1000,
        _number(headers.get("retry-after")),
        _number(resets_at) - time.time(),
    )
    return next((seconds for seconds in times if 0 < seconds < 366 * 86400), None)


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan

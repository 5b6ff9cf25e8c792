"""Reads the errors and the usage of the vendors' clients, without importing them. The host decides what they mean."""

import json
import math
import time
from collections.abc import Mapping
from typing import Any

from ._errors import Failure, describe
from ._secrets import mask_error

# LangChain, LiteLLM and the agent frameworks raise these clients' errors, or give them as a cause.
_CLIENTS = ("openai.", "anthropic.", "google.genai.")


def refusal_in(error: BaseException | None, depth: int = 0) -> dict[str, Any]:
    """Returns a report's fields for a vendor's error, which may be a cause or a member of a group. Other errors have none."""
    if error is None or depth > 20:  # causes can form a ring
        return {}
    if isinstance(error, Failure):
        said = {"reason": error.reason, "model": error.model, "retry_after_seconds": error.retry_after}
        return {key: value for key, value in said.items() if value} | {"error": describe(error)} if error.reason else {}
    if any(f"{kind.__module__}.".startswith(_CLIENTS) for kind in type(error).__mro__):
        return _vendors_words(error)
    nested = [*getattr(error, "exceptions", ()), error.__cause__]
    return next(filter(None, (refusal_in(other, depth + 1) for other in nested)), {})


def _vendors_words(error: BaseException) -> dict[str, Any]:
    status, body = _read(error, "status_code") or _read(error, "code"), _read(error, "body")
    if not isinstance(status, int) and not body:  # the vendor was never reached
        return {}
    # An exception's text may have only the message, and one status stands for several kinds of refusal.
    said = _read(body, "error") or body
    codes = {key: code for key in ("type", "code") if isinstance(code := _read(said, key), str)}
    headers = _read(error, "response", "headers")
    delays = (
        _number(headers, "retry-after-ms") / 1000,
        _number(headers, "retry-after"),
        _number(body, "resets_at") - time.time(),
    )
    return {
        "status": status if isinstance(status, int) else None,
        "error": describe(error)[:2000] + (f" {mask_error(json.dumps(codes))}" if codes else ""),
        "retry_after_seconds": next((seconds for seconds in delays if 0 < seconds < 366 * 86400), None),
    }


def usage_in(usage: object) -> dict[str, float]:
    """Reads OpenAI's, Anthropic's and LangChain's usage, or lubdub's own fields."""

    def count(*path: str) -> int:
        return int(number) if 0 < (number := _number(usage, *path)) < math.inf else 0

    # OpenAI and LangChain count cached tokens as input too. LangChain's names may begin with a service tier.
    cached = count("prompt_tokens_details", "cached_tokens") + count("input_tokens_details", "cached_tokens")
    written = count("prompt_tokens_details", "cache_write_tokens") + count("input_tokens_details", "cache_write_tokens")
    details = {name: count("input_token_details", name) for name in _read(usage, "input_token_details") or ()}
    cached += sum(tokens for name, tokens in details.items() if name.endswith("cache_read"))
    written += max(
        sum(tokens for name, tokens in details.items() if name.endswith("cache_creation")),
        sum(tokens for name, tokens in details.items() if name.startswith("ephemeral_")),
    )
    counts = {
        "input": count("input") + max(count("prompt_tokens") + count("input_tokens") - cached - written, 0),
        "cached": count("cached") + count("cache_read_input_tokens") + cached,
        "cache_write": count("cache_write") + count("cache_creation_input_tokens") + written,
        "output": count("output") + count("completion_tokens") + count("output_tokens"),
        "cost_usd": _number(usage, "cost_usd"),
    }
    return {kind: amount for kind, amount in counts.items() if 0 < amount < math.inf}


def _read(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def _number(value: object, *path: str) -> float:
    try:
        return float(_read(value, *path))
    except (TypeError, ValueError):
        return math.nan

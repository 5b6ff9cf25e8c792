"""Takes secrets out of text before it leaves the process. No host can: it does not know this process's environment."""

import os
import re

# Masking a shorter value would mangle ordinary words.
_SHORTEST = 16

_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)([^\s/]+)(?=@)")
# A key from a vault or a file is in no variable, so an error is also searched for what looks like one.
_LIKELY_KEYS = (
    _URL_PASSWORD,
    re.compile(r"(?i)((?:key|token|secret|password)\\?['\"]?\s?[=:]\s?b?\\?['\"]?|bearer )([\w.~+/%-]{16,})"),
    re.compile(r"\b()((?:sk-|AIza|gsk_|xai-|hf_)[\w-]{16,})"),
)


def mask(text: str) -> str:
    """Puts a variable's name in place of its value, if the name says that it is secret, and of a password in its URL."""
    names: dict[str, str] = {}
    for name, value in os.environ.copy().items():
        if name.upper().endswith(("KEY", "TOKEN", "SECRET", "PASSWORD")):
            names[value.strip().strip("'\"")] = name
        elif "://" in value:
            names |= {password: name for _, password in _URL_PASSWORD.findall(value)}
    for value in sorted(names, key=len, reverse=True):  # one may hold another
        if len(value) >= _SHORTEST:
            text = text.replace(value, f"[{names[value]}]")
    return text


def mask_error(text: str) -> str:
    """`mask` for text that only people read, where masking too much is a fair price."""
    text = mask(text)
    for pattern in _LIKELY_KEYS:
        text = pattern.sub(r"\1[masked]", text)
    return text

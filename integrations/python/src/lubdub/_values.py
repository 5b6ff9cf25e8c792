"""Turns arguments and results into what a report carries. The host compares them, so different ones must stay different."""

import dataclasses
import datetime
import decimal
import enum
import hashlib
import json
import math
import pathlib
import types
import uuid

MAX_TEXT = 64 << 10

# The host overlooks ids and numbers when it compares, so the hash is spelt in other letters.
_LETTERS = str.maketrans("0123456789abcdef", "ghijklmnopqrstuv")


def cut(text: str) -> str:
    """Returns at most MAX_TEXT bytes of UTF-8, with a hash in place of the rest."""
    data = text.encode(errors="backslashreplace")
    if len(data) <= MAX_TEXT:
        return data.decode()
    kept = MAX_TEXT - 17
    return f"{data[:kept].decode(errors='ignore')} {hashlib.sha256(data[kept - 3 :]).hexdigest()[:16].translate(_LETTERS)}"


def is_plain(value: object) -> bool:
    return isinstance(value, str | int) or isinstance(value, float) and math.isfinite(value)


def as_text(value: object) -> str | None:
    """Returns None for a value that cannot be read in full."""
    text = value if isinstance(value, str) else _as_json(value)
    return None if text is None else cut(text)


def as_arguments(value: object) -> object:
    """Returns a copy that JSON can carry, or None for a value that cannot be read in full."""
    if (text := _as_json({} if value is None else value)) is None:
        return None
    return json.loads(text, parse_constant=str) if (short := cut(text)) == text else short


def _as_json(value: object) -> str | None:
    try:
        return json.dumps(value, default=_content, ensure_ascii=False)
    except Exception:  # noqa: BLE001 - no object may break the work that it is part of
        return None


def _content(value: object) -> object:
    """Reads only types that show all that they hold. A repr may not, as in <Response [200]>."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, set | frozenset):
        return sorted(value, key=_as_json)  # type: ignore[arg-type]
    if isinstance(value, enum.Enum | datetime.date | datetime.timedelta | decimal.Decimal | pathlib.PurePath | uuid.UUID):
        return str(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, types.SimpleNamespace) or hasattr(value, "model_fields_set"):  # the second is Pydantic's
        return vars(value) | (getattr(value, "model_extra", None) or {})
    raise TypeError

"""Reads the fields of records, whose shapes drift between releases."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from runspan._core.events.usage import Amount
from runspan._core.lines import Record

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)
_EARLIEST_MS, _LATEST_MS = 10**11, 2**62 // 10**6


def inner(value: Any, *path: str) -> Record:
    """The object at `path`, or an empty one."""
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Record]:
    """The dicts in a list, or none if the value is no list."""
    return [item for item in value if type(item) is dict] if type(value) is list else []


def word(value: Any) -> str | None:
    """The value if it is a text that is not empty, or else None."""
    if type(value) is not str or not value:
        return None
    return value if value.isascii() else value.encode(errors="replace").decode()


def count(value: Any) -> int | None:
    """The value as a count of 0 or more, or None if it is none."""
    value = value if type(value) is int else _whole(value)
    return value if value is not None and 0 <= value < 2**48 else None


def _whole(value: Any) -> int | None:
    if type(value) in (int, float, str):  # Another program may have rewritten the file.
        with suppress(ValueError):
            return msgspec.convert(value, int, strict=False)
    return None


def amount(value: Any) -> float | None:
    """A cost or a duration, which may be given as text."""
    with suppress(ValueError):
        return msgspec.convert(value, Amount, strict=False)
    return None


def exit_code(value: Any) -> int | None:
    code = _whole(value)
    return code if code is not None and abs(code) < 2**32 else None


def counts_in(fields: Any) -> Record:
    """The object's counts, at any depth, for a reader of `wire`, which trusts their types."""
    found: Record = {}
    for name, value in inner(fields).items():
        if type(value) is int and 0 <= value < 2**48:
            found[name] = value
        elif name.endswith("tokens"):
            found[name] = count(value)
        elif type(value) is dict:
            found[name] = counts_in(value)
        elif type(value) is list:
            found[name] = [counts_in(item) for item in value]
    return found


def text_of(content: Any) -> Any:
    """A list of blocks as one text. Anything else is unchanged."""
    if type(content) is not list:
        return content
    blocks = objects(content)
    return "\n".join(word(b.get("text")) or f"[{b.get('type') or 'part'}]" for b in blocks)


def starts_with(text: Any, *openings: str) -> bool:
    return type(text) is str and text.startswith(openings)


def time_of(record: Record, field: str = "timestamp") -> int | None:
    """Nanoseconds since 1970. The field has a date and time, or else milliseconds."""
    if (stamp := record.get(field)) is None:
        return None
    if type(stamp) in (int, float):
        return int(stamp * 1000) * 1000 if _EARLIEST_MS < stamp < _LATEST_MS else None
    try:
        moment = msgspec.convert(stamp, datetime)
    except ValueError:
        return None
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=timezone.utc)
    ns = (moment - _EPOCH) // _MICROSECOND * 1000
    return ns if 0 < ns < 2**62 else None

"""Reads the fields of records, whose shapes drift between releases."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime, timedelta, timezone
from typing import Any

import msgspec

from runspan.lines import Record

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)


def inner(value: Any, *path: str) -> Record:
    """The object at `path`, or an empty one."""
    for key in path:
        value = value.get(key) if type(value) is dict else None
    return value if type(value) is dict else {}


def objects(value: Any) -> list[Record]:
    return [item for item in value if type(item) is dict] if type(value) is list else []


def word(value: Any) -> str | None:
    return value if type(value) is str and value else None


def count(value: Any) -> int | None:
    if type(value) in (float, str):  # another program has rewritten the file
        with suppress(ValueError):
            value = msgspec.convert(value, int, strict=False)
    return value if type(value) is int and 0 <= value < 2**48 else None


def text_of(content: Any) -> Any:
    """A list of blocks as one text. Anything else is unchanged."""
    if type(content) is not list:
        return content
    return "\n".join(word(b.get("text")) or f"[{b.get('type')}]" for b in objects(content))


def time_of(record: Record) -> int | None:
    """Nanoseconds since 1970."""
    if (stamp := record.get("timestamp")) is None:
        return None
    try:
        moment = msgspec.convert(stamp, datetime)
    except ValueError:
        return None
    ns = (moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH) // _MICROSECOND * 1000
    return ns if 0 < ns < 2**62 else None

"""Remembers how messages left the gate, since an agent resends its history on every turn."""

from __future__ import annotations

import marshal
from datetime import datetime
from typing import Any, Generic, TypeVar

from runspan.privacy.copying import MAX_DEPTH, Copier, TooLargeError
from runspan.wire.stored import fields_of, list_of

T = TypeVar("T")

_MOST_OBJECTS = 1024
_LARGEST_LEAF = 2**20


class Memo(Generic[T]):
    """Holds what one chat used, and what the chat before it did, each by its `fingerprint`."""

    def __init__(self) -> None:
        self._before: dict[int, T] = {}
        self._now: dict[int, T] = {}

    def next_chat(self) -> None:
        self._before, self._now = self._now, {}

    def get(self, key: int | None) -> T | None:
        if key is None or key not in self._before:
            return None
        found = self._now[key] = self._before[key]
        return found

    def put(self, key: int | None, result: T) -> None:
        if key is not None:
            self._now[key] = result


def fingerprint(value: Any) -> int | None:
    """A hash of all that the value has stored, so that an edit in place shows as a difference.

    It is None for a value that is too large to read on every turn.
    """
    try:
        return hash(_contents(value, [_MOST_OBJECTS], depth=0))
    except TooLargeError:
        return None


def _contents(value: Any, room: list[int], depth: int) -> Any:
    kind = type(value)
    if kind is str:
        return value
    room[0] -= 1
    if room[0] < 0 or depth > MAX_DEPTH:
        raise TooLargeError
    if kind is datetime:  # To hash one that has a zone would run that zone's code.
        return value.replace(tzinfo=None), id(value.tzinfo)
    fields: Any = fields_of(value)
    try:
        return kind, marshal.dumps(value if fields is None else fields)
    except ValueError:  # It takes the built-in types alone.
        parts = list_of(value) if fields is None else [*fields, *fields.values()]
    if parts is None:
        return kind, marshal.dumps(Copier(_LARGEST_LEAF).copy(value))
    return kind, *[
        part if part is None or type(part) is str else _contents(part, room, depth + 1)
        for part in parts
    ]

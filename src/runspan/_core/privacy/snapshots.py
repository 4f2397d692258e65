"""Tells quickly whether a message has been edited, without running any of its code."""

from __future__ import annotations

import marshal
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from operator import is_
from typing import Any

from runspan._core.copying import Copier, TooLargeError
from runspan._core.wire.stored import fields_of, list_of

_MOST_PARTS = 16_384
_LARGEST_LEAF = 2**20
_OF_FIXED_VALUES = ("datetime", "decimal")  # Modules whose values cannot be edited.


def plain_bytes(value: Any) -> bytes | None:
    """The whole value as bytes, if it is made of built-in types alone."""
    try:
        return marshal.dumps(value)
    except ValueError:
        return None


class Snapshot:
    """A record of all that a value holds, which can tell later whether it was edited.

    It raises `TooLargeError` if the value has too many parts.

    Plain data is compared as bytes. Any other object or list is unedited if it still holds the very
    same objects, and each of those is unedited.
    """

    def __init__(self, value: Any) -> None:
        self._holders: list[Any] = []
        self._plain: list[Any] = []
        self._leaves: list[Any] = []  # such as a set or an array, which are compared by a copy
        self._held = [value]
        outline = tuple(map(self._take, self._held))  # The list grows as its holders are opened.
        self._bytes = self._as_bytes(list(map(_parts_of, self._holders)))
        self.hash = hash((outline, self._bytes))

    def _take(self, part: Any) -> object:
        """Records one part, and returns what represents that part in the hash."""
        kind = type(part)
        if part is None or kind is str:
            return part
        if kind is datetime:  # To hash one that has a zone would run that zone's code.
            return part.date(), part.time(), id(part.tzinfo)
        if kind.__module__ in _OF_FIXED_VALUES:
            return kind, str(Copier(_LARGEST_LEAF).copy(part))
        if plain_bytes(part) is not None:
            self._plain.append(part)
        elif (inner := _parts_of(part)) is None:
            self._leaves.append(part)
        elif len(self._held) + len(inner) > _MOST_PARTS:
            raise TooLargeError
        else:
            self._holders.append(part)
            self._held += inner
            return kind, len(inner)
        return kind

    def _as_bytes(self, parts: list[Any]) -> bytes | None:
        copies = self._leaves and Copier(_LARGEST_LEAF).copy(self._leaves)
        return plain_bytes([list(map(len, parts)), self._plain, copies])

    def is_current(self) -> bool:
        """Whether the value is still as it was when the snapshot was taken."""
        parts: list[Any] = list(map(_parts_of, self._holders))
        if None in parts or self._as_bytes(parts) != self._bytes:
            return False
        return all(map(is_, chain(self._held[:1], *parts), self._held))


def _parts_of(holder: Any) -> Sequence[Any] | None:
    """The items of a list or the keys and values of a record, or None for anything else."""
    fields = fields_of(holder)
    return list_of(holder) if fields is None else [*fields, *fields.values()]

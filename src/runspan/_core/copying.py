"""Copies any value into plain JSON data, without changing, consuming or printing it."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from runspan._core import media
from runspan._core.faults import raise_if_signalled
from runspan._core.texts import encode, parse_json, well_formed
from runspan._core.wire import frameworks
from runspan._core.wire.stored import (
    COLLECTIONS,
    Fields,
    declared,
    fields_of,
    items_of,
    own_attributes,
    text_of,
)

MAX_DEPTH = 64
NOT_CLONEABLE = "[not cloneable]"
CONTEXT = "[a framework's context]"
CONVERSATION = "[conversation withheld]"

_SAMPLES = 512
_SCALARS = (int, float, bool, type(None))
_BINARY = (bytes, bytearray, memoryview)


class TooLargeError(Exception):
    """The copy passed its budget."""


def type_of(value: object) -> str:
    """The JSON type that a value would have, found without reading it."""
    kind = type(value)
    if issubclass(kind, str):
        return "string"
    if value is None:
        return "null"
    if kind is bool:
        return "boolean"
    if issubclass(kind, int | float):
        return "number"
    return "array" if issubclass(kind, COLLECTIONS) and not declared(kind, "_fields") else "object"


class Copier:
    """Makes one copy, and raises `TooLargeError` once it has read `budget` characters.

    If `is_conversation` is given, each mapping for which it returns True is replaced by a marker.
    `skipped` becomes True if any part could not be copied.
    """

    def __init__(
        self,
        budget: int,
        keep_vectors: bool = False,
        is_conversation: Callable[[Fields], bool] | None = None,
    ) -> None:
        self.skipped = False
        self._left = budget
        self._keep_vectors = keep_vectors
        self._is_conversation = is_conversation
        self._path: set[int] = set()

    def copy(self, value: Any) -> Any:
        """The value as plain JSON data. A cycle or a part that is too deep becomes a marker."""
        kind = type(value)
        if kind is str or issubclass(kind, str):
            return self._text(value if kind is str else str.__str__(value))
        self._left -= 2
        if self._left < 0:
            raise TooLargeError
        if value is None or kind is bool:
            return value
        if issubclass(kind, int):
            return int.__int__(value) if int.bit_length(value) < 4096 else NOT_CLONEABLE
        if issubclass(kind, float):
            return float.__float__(value) if math.isfinite(float.__float__(value)) else None
        if id(value) in self._path:
            return "[cycle]"
        if len(self._path) >= MAX_DEPTH:
            return "[too deep]"
        self._path.add(id(value))
        try:
            return self._mapping(value) if kind is dict else self._composite(value, kind)
        except TooLargeError:
            raise
        except Exception as error:
            raise_if_signalled(error)
            return self._skip()
        finally:
            self._path.discard(id(value))

    def _text(self, text: str) -> str:
        """Copies a text without the media in it.

        Media never counts towards the budget, because its data never leaves.
        """
        if len(text) >= media.SHORTEST:
            text = media.out_of_text(text)
            if media.may_be_in_json(text) and (parsed := parse_json(text)) is not None:
                copy = Copier(self._left, keep_vectors=True).copy(parsed)
                text = text if copy == parsed else encode(copy)
        self._left -= len(text) + 2
        if self._left < 0:
            raise TooLargeError
        return text if text.isascii() else well_formed(text)

    def _composite(self, value: Any, kind: type) -> Any:
        """Copies any value that is neither a scalar nor an exact `dict`."""
        if kind is list or kind is tuple:
            return [self.copy(item) for item in value]
        if carrier := frameworks.carrier(value):
            if carrier == "context":
                return CONTEXT
            if self._is_conversation is not None:
                return CONVERSATION
            if carrier == "result":
                return self.copy(frameworks.answer_in(value))
        if (simple := _simplifier(kind)) is not None:
            return self.copy(simple(value))
        if kind.__module__ == "numpy":
            if value.size > self._left:
                raise TooLargeError
            return self.copy(value.tolist())
        if (fields := fields_of(value)) is not None:
            return self._mapping(fields)
        if issubclass(kind, COLLECTIONS):
            return [self.copy(item) for item in items_of(value)]
        return self._skip()

    def _skip(self) -> str:
        self.skipped = True
        return NOT_CLONEABLE

    def _mapping(self, fields: Fields) -> Any:
        if self._is_conversation is not None and self._is_conversation(fields):
            return CONVERSATION
        copy = {}
        for key, item in fields.items():
            name = self.copy(key)
            if name in ("embedding", "embeddings") and not self._keep_vectors:
                item = _summarised(item, several=name == "embeddings")
            elif type(name) is str and name in media.DATA_KEYS:
                item = media.out_of_field(item, fields)
            copy[name if type(name) is str else encode(name)] = self.copy(item)
        return copy


@lru_cache(maxsize=1024)
def _simplifier(kind: type) -> Callable[[Any], Any] | None:
    """For a type whose values stand for a text or a number, the way to get that."""
    if issubclass(kind, _BINARY):
        return lambda value: f"[{memoryview(value).nbytes} bytes]"
    if declared(kind, "get_secret_value") is not None:
        return lambda value: "REDACTED"
    if issubclass(kind, enum.Enum):
        return lambda value: own_attributes(value)["_value_"]
    package = kind.__module__.partition(".")[0]
    if package == "pathlib":
        return str
    if package == "urllib" and declared(kind, "geturl"):
        return lambda value: value.geturl()
    return msgspec.to_builtins if package in ("datetime", "decimal", "uuid") else None


def _summarised(value: Any, several: bool) -> Any:
    """An embedding as its length and norm. With `several`, a list of those."""
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if type(value) not in (list, tuple) or not value:
        return value
    if all(type(number) in (int, float) for number in value):
        return {"dims": len(value), "norm": round(math.hypot(*value), 4)}
    return [_summarised(vector, False) for vector in value] if several else value


def raw_size(value: Any, seen: dict[int, int] | None = None, depth: int = 0) -> int:
    """The length of a text, or the estimated length of any other value's JSON.

    It makes no copy, so it is safe for a value that is too large to copy.
    """
    kind = type(value)
    if kind is str or kind in _BINARY:
        return len(value)
    if kind in _SCALARS:
        return len(str(value)) if kind is not int or value.bit_length() < 4096 else 1
    seen = {} if seen is None else seen
    if id(value) in seen or depth > MAX_DEPTH:
        return seen.get(id(value), 0)
    seen[id(value)] = size = 0
    with suppress(RuntimeError):  # Another thread changed it, or it is nested too deeply.
        if (text := text_of(value)) is not None:
            return len(text)
        fields = fields_of(value)
        if fields is None and not issubclass(kind, COLLECTIONS):
            return 0
        parts = list(items_of(value)) if fields is None else [*fields, *fields.values()]
        # A long list is measured by evenly spread samples, which bounds the time that it takes.
        step = max(len(parts) // _SAMPLES, 1) | 1
        sizes = [raw_size(part, seen, depth + 1) + _punctuation(part) for part in parts[::step]]
        size = 1 + sum(sizes) * len(parts) // max(len(sizes), 1)
    seen[id(value)] = size
    return size


def _punctuation(part: Any) -> int:
    """How many characters JSON adds to a part: a separator, and two quotes for a text."""
    return 3 if type(part) is str else 1

"""Copies any value into plain JSON data, without changing, consuming or printing it."""

from __future__ import annotations

import enum
import math
import os
import re
from collections import deque
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from types import SimpleNamespace
from typing import Any

import msgspec

MAX_DEPTH = 64
NOT_CLONEABLE = "[not cloneable]"

_SEQUENCES = (list, tuple, set, frozenset, deque)
_BINARY = (bytes, bytearray, memoryview)
_encoder = msgspec.json.Encoder()
_decoder = msgspec.json.Decoder()
_measurer = msgspec.json.Encoder(enc_hook=lambda value: fields_of(value))
_SURROGATE = re.compile("[\ud800-\udfff]")


class TooLargeError(Exception):
    """The copy passed its budget."""


def encode(data: Any) -> str:
    return _encoder.encode(data).decode()


def parse_json(text: str) -> Any:
    """The object or array that `text` spells, or None."""
    if not text[:64].lstrip().startswith(("{", "[")):
        return None
    try:
        return _decoder.decode(text)
    except (ValueError, RecursionError):
        return None


def well_formed(text: str) -> str:
    """An exact `str` that encodes as UTF-8: each lone surrogate becomes U+FFFD."""
    if type(text) is not str:
        text = str.__str__(text)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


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
    return "array" if issubclass(kind, _SEQUENCES) else "object"


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """A mapping's items, or the fields that a class declares. Other objects stay closed."""
    kind: Any = type(value)
    if kind is dict or issubclass(kind, Mapping):
        return value  # type: ignore[no-any-return]
    if (declared := getattr(kind, "__pydantic_fields__", None)) is not None:
        kept = {k: v for k, v in vars(value).items() if k in declared and not declared[k].exclude}
        return {**kept, **(value.__pydantic_extra__ or {})}
    if kind is SimpleNamespace:
        return dict(vars(value))
    return {n: found for n in _names(kind) if (found := getattr(value, n, ...)) is not ...} or None


@lru_cache(maxsize=512)
def _names(kind: type) -> list[str]:
    names = (
        getattr(kind, "__dataclass_fields__", None)
        or getattr(kind, "__struct_fields__", None)
        or [field.name for field in getattr(kind, "__attrs_attrs__", ())]
        or [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
    )
    return [name for name in names if name[0] != "_"]


class Copier:
    """Makes one copy. It raises `TooLargeError` once it has read `budget` characters."""

    def __init__(self, budget: int, keep_vectors: bool = False) -> None:
        self.skipped = False
        self._left = budget
        self._keep_vectors = keep_vectors
        self._path: set[int] = set()

    def copy(self, value: Any) -> Any:
        kind = type(value)
        self._left -= len(value) + 2 if issubclass(kind, str) else 2
        if self._left < 0:
            raise TooLargeError
        if issubclass(kind, str):
            return well_formed(value)
        if value is None or kind is bool:
            return value
        if issubclass(kind, int):
            return int.__int__(value) if int.bit_length(value) < 4096 else NOT_CLONEABLE
        if issubclass(kind, float):
            return float.__float__(value) if math.isfinite(value) else None
        if id(value) in self._path:
            return "[cycle]"
        if len(self._path) >= MAX_DEPTH:
            return "[too deep]"
        self._path.add(id(value))
        try:
            return self._composite(value, kind)
        except TooLargeError:
            raise
        except Exception:
            self.skipped = True
            return NOT_CLONEABLE
        finally:
            self._path.discard(id(value))

    def _composite(self, value: Any, kind: type) -> Any:
        if kind is dict:
            return self._mapping(value)
        if issubclass(kind, _SEQUENCES):
            return [self.copy(item) for item in value]
        if issubclass(kind, _BINARY):
            return f"[{len(value)} bytes]"
        if hasattr(kind, "get_secret_value"):
            return "REDACTED"
        if issubclass(kind, enum.Enum):
            return self.copy(value.value)
        if issubclass(kind, os.PathLike):
            return self.copy(os.fspath(value))
        if kind.__module__ in ("datetime", "decimal", "uuid"):
            return msgspec.to_builtins(value)
        if kind.__module__ == "numpy":
            if value.size > self._left:
                raise TooLargeError
            return self.copy(value.tolist())
        if (fields := fields_of(value)) is None:
            raise TypeError
        return self._mapping(fields)

    def _mapping(self, fields: Mapping[Any, Any]) -> dict[str, Any]:
        copy = {}
        for key, item in fields.items():
            name = self.copy(key)
            if name in ("embedding", "embeddings") and not self._keep_vectors:
                item = _summarised(item, several=name == "embeddings")
            copy[name if isinstance(name, str) else encode(name)] = self.copy(item)
        return copy


def _summarised(value: Any, several: bool) -> Any:
    if type(value).__module__ == "numpy":
        value = value.tolist()
    if not isinstance(value, list | tuple) or not value:
        return value
    if all(type(number) in (int, float) for number in value):
        return {"dims": len(value), "norm": round(math.hypot(*value), 4)}
    return [_summarised(vector, False) for vector in value] if several else value


def raw_size(value: Any, seen: dict[int, int] | None = None, depth: int = 0) -> int:
    """A text's length, or about that of any other value's JSON. It never holds a whole copy."""
    if isinstance(value, (str, *_BINARY)):
        return len(value)
    seen = {} if seen is None else seen
    if id(value) in seen or depth > MAX_DEPTH:
        return seen.get(id(value), 0)
    seen[id(value)] = size = 0
    try:
        fields = None if isinstance(value, _SEQUENCES) else fields_of(value)
        if fields is None and not isinstance(value, _SEQUENCES):
            size = len(_measurer.encode(value))
        elif len(value if fields is None else fields) > 64:
            items = iter(value if fields is None else fields.items())
            while batch := list(islice(items, 16)):
                size += len(_measurer.encode(batch if fields is None else dict(batch))) - 1
        else:
            parts = value if fields is None else (*fields, *fields.values())
            size = 1 + sum(raw_size(p, seen, depth + 1) + 1 + 2 * isinstance(p, str) for p in parts)
    except Exception:  # What was measured so far is a lower bound.
        pass
    seen[id(value)] = size
    return size
